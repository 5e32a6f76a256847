"""The locks that are held. Of the leases that name a lock, the oldest holds it.

So waiters get it in order, and a holder's fence, which is its lease's id, is above the last one's.
"""

from collections.abc import Callable
from typing import NamedTuple

from raftcast.core.sql import Sql
from raftcast.state.paging import ListRequest, list_page

_SCHEMA = """
CREATE TABLE IF NOT EXISTS locks (
    id INTEGER PRIMARY KEY,  -- The lease that made the row, so that no page token is used again.
    name TEXT NOT NULL UNIQUE,
    lease INTEGER NOT NULL,
    holder TEXT NOT NULL,
    since_ms INTEGER NOT NULL,  -- Wall time.
    waiters INTEGER NOT NULL
)
"""
_COLUMNS = "lease, holder, since_ms, waiters"


class HeldLock(NamedTuple):
    name: str
    lease: int
    holder: str
    since_ms: int
    waiters: int


class Locks:
    def __init__(self, db: Sql) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def find(self, name: str) -> HeldLock | None:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM locks WHERE name = ?", (name,)).fetchall()
        return HeldLock(name, *rows[0]) if rows else None

    def listed(
        self, request: ListRequest, may_see: Callable[[str], bool]
    ) -> tuple[list[HeldLock], str]:
        rows, token = list_page(self._db, "locks", _COLUMNS, request, may_see)
        return [HeldLock(*row) for row in rows], token

    def join(self, name: str, lease_id: int, holder: str, unix_ms: int) -> None:
        self._db.execute(
            "INSERT INTO locks VALUES (?1, ?2, ?1, ?3, ?4, 0) "
            "ON CONFLICT (name) DO UPDATE SET waiters = waiters + 1",
            (lease_id, name, holder, unix_ms),
        )

    def remove_waiter(self, name: str) -> None:
        self._db.execute("UPDATE locks SET waiters = waiters - 1 WHERE name = ?", (name,))

    def hand_to(self, name: str, lease_id: int, holder: str, unix_ms: int) -> None:
        self._db.execute(
            f"UPDATE locks SET ({_COLUMNS}) = (?, ?, ?, waiters - 1) WHERE name = ?",
            (lease_id, holder, unix_ms, name),
        )

    def free(self, name: str) -> None:
        self._db.execute("DELETE FROM locks WHERE name = ?", (name,))
