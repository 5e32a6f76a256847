"""A node: the wiring, gRPC, HTTP and metrics."""
