"""Numbers that apply depends on, and that must therefore be the same on every node."""

import sqlite3
from collections.abc import Mapping

from raftcast.core.limits import DEFAULT_SETTINGS


class Settings:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value INTEGER)")
        self.values = DEFAULT_SETTINGS | dict(db.execute("SELECT * FROM settings").fetchall())

    def update(self, changes: Mapping[str, int]) -> None:
        self._db.executemany("REPLACE INTO settings VALUES (?, ?)", sorted(changes.items()))
        self.values.update(changes)
