"""Versioned documents: their rules, tables and subscriptions."""
