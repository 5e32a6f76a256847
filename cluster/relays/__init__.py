"""Relays: members that hold all the data and serve every call, but never vote."""
