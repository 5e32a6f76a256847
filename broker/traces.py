"""Counts the messages of each trace, over all rooms. This stops loops that branch."""

import sqlite3

from raftcast.core import limits
from raftcast.state.expiry import delete_expired

_SCHEMA = """
CREATE TABLE IF NOT EXISTS traces (
    id INTEGER PRIMARY KEY,  -- Rises with expires_ms.
    trace TEXT NOT NULL UNIQUE,
    messages INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
)
"""


class Traces:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def messages(self, trace: str, log_time_ms: int) -> int:
        query = "SELECT messages FROM traces WHERE trace = ? AND expires_ms > ?"
        rows = self._db.execute(query, (trace, log_time_ms)).fetchall()
        return int(rows[0][0]) if rows else 0

    def record(self, trace: str, messages: int, log_time_ms: int) -> None:
        if messages == 1:
            row = trace, log_time_ms + limits.TRACE_WINDOW_MS
            self._db.execute("REPLACE INTO traces VALUES (NULL, ?, 1, ?)", row)
        else:
            self._db.execute("UPDATE traces SET messages = ? WHERE trace = ?", (messages, trace))

    def expire(self, log_time_ms: int) -> None:
        delete_expired(self._db, "traces", log_time_ms)
