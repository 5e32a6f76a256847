"""Cursors, pacing, keepalives and slow consumers, for any kind of subscription."""
