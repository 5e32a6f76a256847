"""Remembers the answers of keyed commands, so that a retry takes effect once.

A key that a user gave has a row for ten minutes. One that the SDK made up (core/serials.py) is
usually confirmed before the next flush, and so never gets a row. One that is not confirmed, because
its call timed out, is kept like any other.
"""

import hashlib
import sqlite3
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

from raftcast.core.errors import Conflict
from raftcast.core.limits import IDEMPOTENCY_TTL_MS
from raftcast.core.names import quoted
from raftcast.core.serials import FIRST_SERIAL_FORMAT, client_id_in, serial_key
from raftcast.protos.log_pb2 import Command
from raftcast.state.expiry import delete_expired

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS idempotency_keys (
        id INTEGER PRIMARY KEY,  -- Rises with expires_ms.
        scope TEXT NOT NULL,  -- For a serial this is empty, and the scope follows the key.
        author TEXT NOT NULL,
        key TEXT NOT NULL,
        fingerprint BLOB NOT NULL,
        result BLOB NOT NULL,
        expires_ms INTEGER NOT NULL,
        UNIQUE (scope, author, key)
    )""",
    """CREATE TABLE IF NOT EXISTS clients (
        id INTEGER PRIMARY KEY,  -- Rises with expires_ms.
        author TEXT NOT NULL,
        client TEXT NOT NULL,
        confirmed_below TEXT NOT NULL,  -- Both are keys.
        highest TEXT NOT NULL,
        expires_ms INTEGER NOT NULL,
        UNIQUE (author, client)
    )""",
)
_UNSAVED_ROWS = 2000

_Remembered = tuple[bytes, bytes, int]  # The fingerprint, the answer, and when it expires.


def fingerprint(parts: Iterable[str | bytes]) -> bytes:
    """A digest of a write's content. Protobuf's own encoding of a map is not repeatable."""
    pieces: list[bytes] = []
    for part in parts:
        encoded = part.encode() if isinstance(part, str) else part
        pieces += len(encoded).to_bytes(4), encoded
    return hashlib.blake2b(b"".join(pieces), digest_size=16).digest()


def _stored(db: sqlite3.Connection, row: tuple[str, str, str], now_ms: int) -> _Remembered | None:
    rows = db.execute(
        "SELECT fingerprint, result, expires_ms FROM idempotency_keys "
        "WHERE scope = ? AND author = ? AND key = ? AND expires_ms > ?",
        (*row, now_ms),
    ).fetchall()
    return rows[0] if rows else None


def _answer(first: _Remembered | None, key: str, command: Command) -> bytes | None:
    if first and first[0] != command.fingerprint:
        raise Conflict(f"idempotency key {quoted(key)} was used for other content")
    return first[1] if first else None


@dataclass(slots=True)
class _Client:
    """The serials of one SDK client."""

    db: sqlite3.Connection
    author: str
    id: str
    confirmed_below: str = ""
    highest: str = ""
    expires_ms: int = 0
    unsaved: OrderedDict[str, _Remembered] = field(default_factory=OrderedDict)

    def confirm(self, below: int) -> None:
        self.confirmed_below = max(self.confirmed_below, serial_key(self.id, below))
        while self.unsaved and next(iter(self.unsaved)) < self.confirmed_below:
            self.unsaved.popitem(last=False)

    def find(self, scope: str, key: str, command: Command, now_ms: int) -> bytes | None:
        if key < self.confirmed_below:
            raise Conflict(
                f"the write with idempotency key {quoted(key)} has been answered already"
            )
        if key > self.highest:
            return None
        name = f"{key} {scope}"
        first = self.unsaved.get(name) or _stored(self.db, ("", self.author, name), now_ms)
        return _answer(first, key, command)

    def remember(self, scope: str, key: str, command: Command, answer: bytes, now_ms: int) -> None:
        if key > self.highest:
            self.highest = key
        self.unsaved[f"{key} {scope}"] = command.fingerprint, answer, now_ms + IDEMPOTENCY_TTL_MS


class IdempotencyKeys:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._unsaved: dict[tuple[str, str, str], _Remembered] = {}
        self._clients: dict[tuple[str, str], _Client] = {}  # Those used since the last flush.

    def for_key(
        self, key: str, command: Command, entry_format: int, now_ms: int
    ) -> "IdempotencyKeys | _Client":
        """Where that key's answer is kept. This also takes the command's confirmation."""
        if entry_format < FIRST_SERIAL_FORMAT or (client_id := client_id_in(key)) is None:
            return self
        owner = command.author, client_id
        if (client := self._clients.get(owner)) is None:
            query = (
                "SELECT confirmed_below, highest FROM clients "
                "WHERE author = ? AND client = ? AND expires_ms > ?"
            )
            row = self._db.execute(query, (*owner, now_ms)).fetchone() or ("", "")
            client = self._clients[owner] = _Client(self._db, *owner, *row)
        client.expires_ms = now_ms + IDEMPOTENCY_TTL_MS
        if below := command.confirmed_below:
            client.confirm(below)
        return client

    def find(self, scope: str, key: str, command: Command, now_ms: int) -> bytes | None:
        """The answer that the key's first use had."""
        row = scope, command.author, key
        return _answer(self._unsaved.get(row) or _stored(self._db, row, now_ms), key, command)

    def remember(self, scope: str, key: str, command: Command, answer: bytes, now_ms: int) -> None:
        remembered = command.fingerprint, answer, now_ms + IDEMPOTENCY_TTL_MS
        self._unsaved[scope, command.author, key] = remembered

    def flush_if_large(self) -> None:
        if len(self._unsaved) + 2 * len(self._clients) > _UNSAVED_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._unsaved and not self._clients:
            return
        db, clients = self._db, self._clients.values()
        rows = [row + remembered for row, remembered in self._unsaved.items()]
        for client in clients:
            unconfirmed = (
                each for each in client.unsaved.items() if each[0] > client.confirmed_below
            )
            rows += (("", client.author, name, *remembered) for name, remembered in unconfirmed)
        db.executemany("REPLACE INTO idempotency_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
        db.executemany(
            "DELETE FROM idempotency_keys WHERE id IN (SELECT id FROM idempotency_keys "
            f"WHERE scope = '' AND author = ? AND key >= ? AND key < ? LIMIT {_UNSAVED_ROWS})",
            [(client.author, client.id, client.confirmed_below) for client in clients],
        )
        db.executemany(
            "REPLACE INTO clients VALUES (NULL, ?, ?, ?, ?, ?)",
            [(c.author, c.id, c.confirmed_below, c.highest, c.expires_ms) for c in clients],
        )
        self._unsaved, self._clients = {}, {}

    def expire(self, log_time_ms: int) -> None:
        self.flush()
        for table in ("idempotency_keys", "clients"):
            delete_expired(self._db, table, log_time_ms)
