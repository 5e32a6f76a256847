"""Counts the messages of each trace, over all rooms. This stops loops that branch.

Most messages start a trace and get no reply. From format 2 those add no row: a node marks the ids
that it makes, and such a trace counts as one message until it has a row.
"""

from raftcast.core import limits
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.sql import Sql
from raftcast.state.expiry import delete_expired
from raftcast.state.operation import Context

NODE_MADE_PREFIX = "7ace"  # Hexadecimal, like the rest of the id.

_SCHEMA = """
CREATE TABLE IF NOT EXISTS traces (
    id INTEGER PRIMARY KEY,  -- Rises with expires_ms.
    trace TEXT NOT NULL UNIQUE,
    messages INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
)
"""


class Traces:
    def __init__(self, db: Sql) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def messages(self, trace: str, context: Context) -> int:
        query = "SELECT messages FROM traces WHERE trace = ? AND expires_ms > ?"
        for (count,) in self._db.execute(query, (trace, context.log_time_ms)).fetchall():
            return int(count)
        return int(context.format > FIRST_FORMAT and trace.startswith(NODE_MADE_PREFIX))

    def record(self, trace: str, messages: int, log_time_ms: int) -> None:
        update = "UPDATE traces SET messages = ? WHERE trace = ? AND expires_ms > ?"
        self._db.execute(update, (messages, trace, log_time_ms))
        if not self._db.changes():
            row = trace, messages, log_time_ms + limits.TRACE_WINDOW_MS
            self._db.execute("REPLACE INTO traces VALUES (NULL, ?, ?, ?)", row)

    def expire(self, log_time_ms: int) -> None:
        delete_expired(self._db, "traces", log_time_ms)
