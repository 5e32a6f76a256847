"""Errors, limits, names and JSON values, shared by the node and the SDK."""
