"""Remembers the results of keyed commands, so that a retry takes effect once."""

import hashlib
import sqlite3
from collections.abc import Iterable

from raftcast.core.errors import Conflict
from raftcast.core.limits import IDEMPOTENCY_TTL_MS
from raftcast.core.names import quoted
from raftcast.state.expiry import delete_expired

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
Key = tuple[str, str, str]  # The scope, the author, and the key that the author gave.
_Remembered = tuple[bytes, bytes, int]  # The fingerprint, the result, and when it expires.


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
        self._unsaved: dict[Key, _Remembered] = {}

    def find(self, key: Key, digest: bytes, log_time_ms: int) -> bytes | None:
        """The answer that the key's first use had."""
        first = self._unsaved.get(key) or self._stored(key, log_time_ms)
        if first and first[0] != digest:
            raise Conflict(f"idempotency key {quoted(key[2])} was used for other content")
        return first[1] if first else None

    def remember(self, key: Key, digest: bytes, answer: bytes, log_time_ms: int) -> None:
        self._unsaved[key] = digest, answer, log_time_ms + IDEMPOTENCY_TTL_MS

    def flush(self) -> None:
        """Store an entry's keys, all at once."""
        if self._unsaved:
            self._db.executemany(
                "REPLACE INTO idempotency_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [owner + outcome for owner, outcome in self._unsaved.items()],
            )
            self._unsaved = {}

    def expire(self, log_time_ms: int) -> None:
        delete_expired(self._db, "idempotency_keys", log_time_ms)

    def _stored(self, key: Key, log_time_ms: int) -> _Remembered | None:
        rows = self._db.execute(
            "SELECT fingerprint, result, expires_ms FROM idempotency_keys "
            "WHERE scope = ? AND author = ? AND key = ? AND expires_ms > ?",
            (*key, log_time_ms),
        ).fetchall()
        return rows[0] if rows else None
