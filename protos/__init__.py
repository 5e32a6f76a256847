"""Protocol definitions and the code that `make protos` generates from them."""
