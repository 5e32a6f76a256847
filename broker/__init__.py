"""Rooms: their rules, tables and subscriptions."""
