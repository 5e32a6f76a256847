"""Remembers the results of keyed commands, so that a retry takes effect once."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable

from raftcast.cluster.expiry import delete_expired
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


def fingerprint(parts: Iterable[str | bytes]) -> bytes:
    """A digest of a write's content. Protobuf's own encoding of a map is not repeatable."""
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        encoded = part.encode() if isinstance(part, str) else part
        digest.update(len(encoded).to_bytes(4) + encoded)
    return digest.digest()


class IdempotencyKeys:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def once(
        self,
        author: str,
        digest: bytes,
        log_time_ms: int,
        scope: str,
        key: str,
        act: Callable[[], bytes | None],
        on_repeat: bytes = b"",
    ) -> bytes:
        """Return the key's first result followed by `on_repeat`, or else `act`.

        A refusal raises, and is not remembered.
        """
        if not key:
            return act() or b""
        rows = self._db.execute(
            "SELECT fingerprint, result FROM idempotency_keys "
            "WHERE scope = ? AND author = ? AND key = ? AND expires_ms > ?",
            (scope, author, key, log_time_ms),
        ).fetchall()
        if rows:
            if rows[0][0] != digest:
                raise Conflict(f"idempotency key {quoted(key)} was used for other content")
            return bytes(rows[0][1]) + on_repeat
        result = act() or b""
        self._db.execute(
            "REPLACE INTO idempotency_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (scope, author, key, digest, result, log_time_ms + IDEMPOTENCY_TTL_MS),
        )
        return result

    def expire(self, log_time_ms: int) -> None:
        delete_expired(self._db, "idempotency_keys", log_time_ms)
