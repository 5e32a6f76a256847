"""A node's data folder: its journal, its state database and its identity."""
