"""Leases, and the locks that rest on them."""
