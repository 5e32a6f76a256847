"""Numbers that apply depends on, and that must therefore be the same on every node."""

from collections.abc import Mapping

from raftcast.core.limits import DEFAULT_SETTINGS, MAX_NUMBER
from raftcast.core.sql import Sql

# Pruning is measured in rows, never in time, so that every node prunes exactly the same.
# Documents and rooms each do this much per step of log time, which takes about 50 ms.
CATCH_UP_WORK = 10_000
_PAGE_BYTES = 4096


def pruning_work(rows: int, size: int) -> int:
    return 2 + rows + size // _PAGE_BYTES


class Settings:
    def __init__(self, db: Sql) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value INTEGER)")
        self.values = DEFAULT_SETTINGS | dict(db.execute("SELECT * FROM settings").fetchall())

    def bound(self, name: str) -> int:
        """A setting of 0 means no bound."""
        return self.values[name] or MAX_NUMBER

    def update(self, changes: Mapping[str, int]) -> None:
        self._db.executemany("REPLACE INTO settings VALUES (?, ?)", sorted(changes.items()))
        self.values.update(changes)
