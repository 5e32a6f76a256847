"""Remembers the answers of keyed commands, so that a retry takes effect once.

A key that a user gave has a row for ten minutes. One that the SDK made up (core/serials.py) is
usually confirmed before the next flush, and so never gets a row. One that is not confirmed, because
its call timed out, is kept like any other.

The SDK sends a document's writes together, and again if their answers are lost. One that a schema,
a file or a limit had refused might then pass, after those that followed it. So under the SDK's keys
such a refusal is remembered too.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from raftcast.core.errors import (
    Conflict,
    LimitExceeded,
    RaftcastError,
    ValidationError,
    error_from_code,
)
from raftcast.core.limits import IDEMPOTENCY_TTL_MS
from raftcast.core.names import quoted
from raftcast.core.serials import FIRST_SERIAL_FORMAT, serial_key, split_key
from raftcast.core.sql import Sql
from raftcast.core.steps import Steps
from raftcast.state.expiry import delete_expired
from raftcast.state.groups import Prepared
from raftcast.state.operation import Context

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
        confirmed_below INTEGER NOT NULL,
        highest INTEGER NOT NULL,
        expires_ms INTEGER NOT NULL,
        UNIQUE (author, client)
    )""",
)
_SAVE = "REPLACE INTO idempotency_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)"
_STEP_BYTES, _PART_WORK_BYTES = 65_536, 32
_NEW_DIGEST = hashlib.blake2b(digest_size=16).copy  # Cheaper than the constructor.
_UNSAVED_MS = 10_000  # Of log time. Far below the keys' life, so nothing expires in memory.
_REMEMBERED = bytes, ValidationError, LimitExceeded
_REFUSED = b"\0"  # No encoded answer starts so.
_UNSAVED_ROWS = 2000
_UNSAVED_COMMANDS = 64  # For each client.

_Remembered = tuple[bytes, bytes, int]  # The fingerprint, the answer, and when it expires.


def fingerprint(parts: Iterable[str | bytes]) -> bytes:
    """A digest of a write's content. Protobuf's own encoding of a map is not repeatable."""
    pieces: list[bytes] = []
    for part in parts:
        encoded = part.encode() if isinstance(part, str) else part
        pieces += len(encoded).to_bytes(4), encoded
    digest = _NEW_DIGEST()
    digest.update(b"".join(pieces))
    return digest.digest()


def fingerprint_in_steps(parts: Iterable[str]) -> Steps[bytes]:
    """The same digest. Making each part may cost as much as parsing it."""
    digest, work = _NEW_DIGEST(), 0
    for encoded in map(str.encode, parts):
        digest.update(len(encoded).to_bytes(4) + encoded)
        if (work := work + len(encoded) + _PART_WORK_BYTES) > _STEP_BYTES:
            work = 0
            yield
    return digest.digest()


def _stored(db: Sql, row: tuple[str, str, str], now_ms: int) -> _Remembered | None:
    rows = db.execute(
        "SELECT fingerprint, result, expires_ms FROM idempotency_keys "
        "WHERE scope = ? AND author = ? AND key = ? AND expires_ms > ?",
        (*row, now_ms),
    ).fetchall()
    return rows[0] if rows else None


def _answer(first: _Remembered | None, key: str, digest: bytes) -> bytes | None:
    if first and first[0] != digest:
        raise Conflict(f"idempotency key {quoted(key)} was used for other content")
    if first and first[1].startswith(_REFUSED):
        raise error_from_code(*first[1].removeprefix(_REFUSED).decode().split(" ", 1))
    return first[1] if first else None


def _encode_refusal(refusal: RaftcastError) -> bytes:
    return _REFUSED + f"{refusal.code} {refusal}".encode()


def _as_serial(key: str, context: Context) -> tuple[str, int] | None:
    is_plain = context.format < FIRST_SERIAL_FORMAT or context.command.has_plain_key
    return None if is_plain else split_key(key)


class _Answers(NamedTuple):
    """Those of one command, as it had them. They become rows only if they are not confirmed."""

    serials: Sequence[int]  # Rising.
    scope_prefix: str
    writes: Sequence[Prepared]
    outcomes: Sequence[object]
    expires_ms: int


@dataclass(slots=True)
class Client:
    """The serials of one SDK client."""

    db: Sql
    author: str
    id: str
    confirmed_below: int = 0
    highest: int = -1
    expires_ms: int = 0
    unsaved: list[_Answers] = field(default_factory=list)

    def confirm(self, below: int) -> None:
        if below > self.confirmed_below:
            self.confirmed_below = below
            self.unsaved = [each for each in self.unsaved if each.serials[-1] >= below]

    def is_new(self, serial: int) -> bool:
        """If so, every later one is too."""
        return serial > self.highest and serial >= self.confirmed_below

    def find(self, serial: int, scope: str, digest: bytes, now_ms: int) -> bytes | None:
        if self.is_new(serial):
            return None
        key = serial_key(self.id, serial)
        if serial < self.confirmed_below:
            raise Conflict(
                f"the write with idempotency key {quoted(key)} has been answered already"
            )
        self.save()  # A retry is rare, so only the table is searched.
        return _answer(_stored(self.db, ("", self.author, f"{key} {scope}"), now_ms), key, digest)

    def remember(
        self,
        serials: Sequence[int],
        scope_prefix: str,
        writes: Sequence[Prepared],
        outcomes: Sequence[object],
    ) -> None:
        self.highest = max(self.highest, serials[-1])
        self.unsaved.append(_Answers(serials, scope_prefix, writes, outcomes, self.expires_ms))
        if len(self.unsaved) > _UNSAVED_COMMANDS:
            self.save()

    def save(self) -> None:
        rows = [
            (
                "",
                self.author,
                f"{serial_key(self.id, serial)} {prefix}{name}",
                digest,
                answer if isinstance(answer, bytes) else _encode_refusal(answer),
                expiry,
            )
            for serials, prefix, writes, outcomes, expiry in self.unsaved
            for serial, (name, digest, _, _), answer in zip(serials, writes, outcomes, strict=True)
            if serial >= self.confirmed_below and isinstance(answer, _REMEMBERED)
        ]
        self.db.executemany(_SAVE, rows)
        self.unsaved = []


class IdempotencyKeys:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._unsaved: dict[tuple[str, str, str], _Remembered] = {}
        self._clients: dict[tuple[str, str], Client] = {}  # Those used since the last flush.
        self._flush_at_ms = 0

    def client(self, client_id: str, context: Context) -> Client:
        """This also takes the command's confirmation."""
        command, now_ms, _ = context
        owner = command.author, client_id
        if (client := self._clients.get(owner)) is None:
            query = (
                "SELECT confirmed_below, highest FROM clients "
                "WHERE author = ? AND client = ? AND expires_ms > ?"
            )
            row = next(iter(self._db.execute(query, (*owner, now_ms)).fetchall()), ())
            client = self._clients[owner] = Client(self._db, *owner, *row)
        client.expires_ms = now_ms + IDEMPOTENCY_TTL_MS
        client.confirm(command.confirmed_below)
        return client

    def find(self, scope: str, key: str, context: Context) -> bytes | None:
        """The answer that the key's first use had."""
        command, now_ms, _ = context
        if pair := _as_serial(key, context):
            return self.client(pair[0], context).find(pair[1], scope, command.fingerprint, now_ms)
        row = scope, command.author, key
        first = self._unsaved.get(row) or _stored(self._db, row, now_ms)
        return _answer(first, key, command.fingerprint)

    def remember(
        self, scope: str, key: str, context: Context, outcome: bytes | RaftcastError
    ) -> None:
        command, now_ms, _ = context
        if pair := _as_serial(key, context):
            write: Prepared = scope, command.fingerprint, b"", ()
            self.client(pair[0], context).remember([pair[1]], "", [write], [outcome])
        elif isinstance(outcome, bytes):
            remembered = command.fingerprint, outcome, now_ms + IDEMPOTENCY_TTL_MS
            self._unsaved[scope, command.author, key] = remembered

    def flush_if_large(self) -> None:
        if len(self._unsaved) + 2 * len(self._clients) > _UNSAVED_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._unsaved and not self._clients:
            return
        db, clients = self._db, self._clients.values()
        db.executemany(_SAVE, [row + remembered for row, remembered in self._unsaved.items()])
        for client in clients:
            client.save()
        db.executemany(
            "DELETE FROM idempotency_keys WHERE id IN (SELECT id FROM idempotency_keys "
            f"WHERE scope = '' AND author = ? AND key >= ? AND key < ? LIMIT {_UNSAVED_ROWS})",
            [(c.author, c.id, serial_key(c.id, c.confirmed_below)) for c in clients],
        )
        db.executemany(
            "REPLACE INTO clients VALUES (NULL, ?, ?, ?, ?, ?)",
            [(c.author, c.id, c.confirmed_below, c.highest, c.expires_ms) for c in clients],
        )
        self._unsaved, self._clients = {}, {}

    def expire(self, log_time_ms: int) -> None:
        if log_time_ms >= self._flush_at_ms:
            self._flush_at_ms = log_time_ms + _UNSAVED_MS
            self.flush()
        for table in ("idempotency_keys", "clients"):
            delete_expired(self._db, table, log_time_ms)
