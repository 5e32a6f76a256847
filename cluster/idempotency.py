"""Remembers the results of keyed commands, so that a retry takes effect once."""

import sqlite3
from collections.abc import Callable

from raftcast.core.errors import Conflict
from raftcast.core.limits import IDEMPOTENCY_TTL_MS
from raftcast.core.names import quoted

_SCHEMA = """
CREATE TABLE IF NOT EXISTS idempotency_keys (
    id INTEGER PRIMARY KEY,  -- Rises with expires_ms.
    scope TEXT NOT NULL,
    author TEXT NOT NULL,
    key TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    result BLOB NOT NULL,
    expires_ms INTEGER NOT NULL,
    UNIQUE (scope, author, key)
)
"""

# For each step of log time: well above the number of commands that a node can apply in one.
_EXPIRY_ROWS = 20_000


class IdempotencyKeys:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def once(
        self,
        scope: str,
        author: str,
        key: str,
        fingerprint: bytes,
        log_time_ms: int,
        act: Callable[[], bytes],
    ) -> bytes:
        """Return the key's first result, or `act`. A refusal raises, and is not remembered."""
        if not key:
            return act()
        rows = self._db.execute(
            "SELECT fingerprint, result FROM idempotency_keys "
            "WHERE scope = ? AND author = ? AND key = ? AND expires_ms > ?",
            (scope, author, key, log_time_ms),
        ).fetchall()
        if rows:
            if rows[0][0] != fingerprint:
                raise Conflict(f"idempotency key {quoted(key)} was used for other content")
            return bytes(rows[0][1])
        result = act()
        self._db.execute(
            "REPLACE INTO idempotency_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (scope, author, key, fingerprint, result, log_time_ms + IDEMPOTENCY_TTL_MS),
        )
        return result

    def expire(self, log_time_ms: int) -> None:
        oldest = self._db.execute(
            "SELECT id, expires_ms FROM idempotency_keys ORDER BY id LIMIT 1"
        ).fetchall()
        if oldest and oldest[0][1] <= log_time_ms:
            self._db.execute(
                "DELETE FROM idempotency_keys WHERE id < ? AND expires_ms <= ?",
                (oldest[0][0] + _EXPIRY_ROWS, log_time_ms),
            )
