"""Which keys were published with a lease, and which of them are due to be deleted."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded
from raftcast.core.sql import Sql

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS leased_keys (
        document INTEGER NOT NULL,
        key TEXT NOT NULL,
        lease INTEGER,  -- NULL once it has ended. These two are set then:
        holder TEXT,
        ended_unix_ms INTEGER,
        PRIMARY KEY (document, key)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS keys_by_lease ON leased_keys (lease, document, holder, key)",
)


class DueKeys(NamedTuple):
    """As many as one version deletes."""

    document_id: int
    holder: str
    unix_ms: int
    keys: list[str]


class LeasedKeys:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        query = "SELECT document, count(*) FROM leased_keys GROUP BY document"
        self.counts = Counter[int](dict(db.execute(query).fetchall()))  # By the document's id.
        self.may_be_due = bool(self.counts)

    def require_room(self, document_id: int, lease_id: int, keys: Collection[str]) -> None:
        listed = "document = ? AND key IN (SELECT value FROM json_each(?))"
        query = f"SELECT count(*), total(lease = ?) FROM leased_keys WHERE {listed}"
        bindings = lease_id, document_id, json.dumps(list(keys))
        ((leased, own),) = self._db.execute(query, bindings).fetchall()
        held = self._db.execute("SELECT count(*) FROM leased_keys WHERE lease = ?", (lease_id,)).get
        if held + len(keys) - own > limits.MAX_LEASE_KEYS:
            raise LimitExceeded(f"a lease is limited to {limits.MAX_LEASE_KEYS:,} keys")
        if self.counts[document_id] + len(keys) - leased > (
            most := limits.MAX_LEASED_DOCUMENT_KEYS
        ):
            raise LimitExceeded(f"a document is limited to {most:,} keys that have a lease")

    def attach(self, document_id: int, lease_id: int, keys: Sequence[str]) -> None:
        """Their version has detached them from any other."""
        rows = [(document_id, key, lease_id) for key in keys]
        self._db.executemany("INSERT INTO leased_keys VALUES (?, ?, ?, NULL, NULL)", rows)
        self.counts[document_id] += len(rows)

    def detach(self, document_id: int, keys: Collection[str] | None) -> None:
        """With None, all of the document's."""
        delete = "DELETE FROM leased_keys WHERE document = ?"
        if keys is None:
            self._db.execute(delete, (document_id,))
        else:
            if len(keys) > self.counts[document_id]:
                query = "SELECT key FROM leased_keys WHERE document = ?"
                keys = {key for (key,) in self._db.execute(query, (document_id,))} & set(keys)
            listed = " AND key IN (SELECT value FROM json_each(?))"
            self._db.execute(delete + listed, (document_id, json.dumps(list(keys))))
        self.counts[document_id] -= self._db.changes()
        if not self.counts[document_id]:
            del self.counts[document_id]

    def mark_due(self, lease_id: int, holder: str, unix_ms: int) -> int:
        """Return how many keys the lease had."""
        if not self.counts:
            return 0
        self._db.execute(
            "UPDATE leased_keys SET lease = NULL, holder = ?, ended_unix_ms = ? WHERE lease = ?",
            (holder, unix_ms, lease_id),
        )
        self.may_be_due |= bool(count := self._db.changes())
        return count

    def next_due(self, least_document_id: int) -> DueKeys | None:
        due = "FROM leased_keys INDEXED BY keys_by_lease WHERE lease ISNULL AND document"
        query = f"SELECT document, holder {due} >= ? ORDER BY document, holder LIMIT 1"
        for first in self._db.execute(query, (least_document_id,)).fetchall():
            query = f"SELECT key, ended_unix_ms {due} = ? AND holder = ? ORDER BY key LIMIT ?"
            rows = self._db.execute(query, (*first, limits.MAX_LEASE_KEYS)).fetchall()
            keys, times = zip(*rows, strict=True)
            return DueKeys(first[0], first[1], max(times), list(keys))
        self.may_be_due = bool(least_document_id)
        return None
