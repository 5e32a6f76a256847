"""Identities, their tokens and what they are granted."""
