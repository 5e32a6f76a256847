"""How documents are stored.

`versions` is the version chain: each change, encoded as it is sent. `cells` holds a key's value
from a version on, so any retained version is read in key order without replaying anything.
A delete touches no cell: the document goes on with an empty set of them, and `removals` says which
set the versions before it have.

An entry's new rows are written together at its end, which is a sixth cheaper than one by one.
"""

import contextlib
import itertools
import operator
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from raftcast.core import limits
from raftcast.protos.watch_pb2 import Change
from raftcast.state.paging import ListRequest, list_page

_RESTORABLE = "removed_ms NOTNULL AND oldest_version < version"
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS documents (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,  -- project/branch
        version INTEGER NOT NULL,
        oldest_version INTEGER NOT NULL,
        key_count INTEGER NOT NULL,
        content_bytes INTEGER NOT NULL,
        history_bytes INTEGER NOT NULL,
        overdue INTEGER NOT NULL,  -- Holds more history than it may.
        last_removal INTEGER NOT NULL DEFAULT 0,  -- The last version that deleted it.
        cell_set INTEGER NOT NULL DEFAULT 0,  -- Its id, or the negated id of its last removal.
        removed_ms INTEGER  -- While it is deleted, the log time of that.
    )""",
    "CREATE INDEX IF NOT EXISTS overdue_documents ON documents (id) WHERE overdue",
    "CREATE INDEX IF NOT EXISTS live_documents ON documents (name) WHERE removed_ms ISNULL",
    f"CREATE INDEX IF NOT EXISTS deleted_documents ON documents (removed_ms) WHERE {_RESTORABLE}",
    """CREATE TABLE IF NOT EXISTS removals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        document INTEGER,  -- NULL once no retained version has those cells.
        version INTEGER NOT NULL,
        earlier_cell_set INTEGER NOT NULL,
        UNIQUE (document, version)
    )""",
    """CREATE TABLE IF NOT EXISTS versions (
        document INTEGER NOT NULL,
        version INTEGER NOT NULL,
        change BLOB NOT NULL,
        UNIQUE (document, version)
    )""",
    """CREATE TABLE IF NOT EXISTS cells (
        cell_set INTEGER NOT NULL,
        key TEXT NOT NULL,
        version INTEGER NOT NULL,
        value BLOB,  -- JSON in UTF-8, whose length is known without reading it. NULL: deleted.
        UNIQUE (cell_set, key, version)
    )""",
)

# Seeks from key to key, so the cost does not depend on how often each has changed.
_KEYS = """
WITH RECURSIVE keys(key) AS (
    SELECT (SELECT min(key) FROM cells WHERE cell_set = :cells AND key >= :start)
    UNION ALL
    SELECT (SELECT min(key) FROM cells WHERE cell_set = :cells AND key > keys.key)
    FROM keys WHERE key IS NOT NULL
)
"""
_VALUE_AT = (
    "SELECT value FROM cells WHERE cell_set = :cells AND key = {key} AND version <= :version "
    "ORDER BY version DESC LIMIT 1"
)
_CONTENT = f"{_KEYS} SELECT key, ({_VALUE_AT.format(key='keys.key')}) FROM keys WHERE key NOTNULL"
_PRESENCE = _CONTENT.replace("SELECT value", "SELECT value NOTNULL")
_ALL_KEYS = f"{_KEYS} SELECT key FROM keys WHERE key NOTNULL LIMIT :count"
_ONE_VALUE = _VALUE_AT.format(key=":key")

_COLUMNS = "version", "oldest_version", "key_count", "content_bytes", "history_bytes", "overdue"
_SAVE = f"UPDATE documents SET {' = ?, '.join(_COLUMNS)} = ? WHERE id = ?"
_SAVED_FIELDS = operator.attrgetter(*_COLUMNS, "id")

_CACHED_DOCUMENTS = 20_000


def document_name(project: str, branch: str) -> str:
    return f"{project}/{branch}"  # Unambiguous, since a project has no slash.


@dataclass(slots=True)
class Document:
    id: int | None  # None until its first version.
    name: str
    version: int = 0
    oldest_version: int = 1
    key_count: int = 0
    content_bytes: int = 0
    history_bytes: int = 0
    overdue: bool = False
    last_removal: int = 0
    cell_set: int = 0
    removed_ms: int | None = None

    @property
    def exists(self) -> bool:
        return self.version > self.last_removal

    def retains(self, version: int) -> bool:
        return version == 0 or self.oldest_version <= version <= self.version


class Page(NamedTuple):
    data: dict[str, str]
    next_key: str | None
    scanned_bytes: int


class Tables:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._cache: dict[str, Document] = {}
        self._new_versions: dict[tuple[int | None, int], bytes] = {}
        self._new_cells: list[tuple[int, str, int, bytes | None]] = []
        self._new_values: dict[tuple[int, str], bytes | None] = {}
        self._unsaved: dict[str, Document] = {}

    def flush(self) -> None:
        """Write the buffered rows. Any query that could see them calls this first."""
        if self._new_versions:
            versions = [(*row_key, change) for row_key, change in self._new_versions.items()]
            self._db.executemany("INSERT INTO versions VALUES (?, ?, ?)", versions)
            self._db.executemany("INSERT INTO cells VALUES (?, ?, ?, ?)", self._new_cells)
            self._new_versions, self._new_cells, self._new_values = {}, [], {}
        if self._unsaved:
            self._db.executemany(_SAVE, map(_SAVED_FIELDS, self._unsaved.values()))
            self._unsaved = {}

    def _query(self, statement: str, values: Sequence[Any] | dict[str, Any] = ()) -> sqlite3.Cursor:
        self.flush()
        return self._db.execute(statement, values)

    def find(self, name: str) -> Document:
        """A document that nobody has published to is empty, at version 0."""
        if (document := self._cache.get(name)) is None:
            if len(self._cache) >= _CACHED_DOCUMENTS:
                self.flush()
                self._cache.clear()
            rows = self._db.execute("SELECT * FROM documents WHERE name = ?", (name,)).fetchall()
            document = self._cache[name] = Document(*rows[0]) if rows else Document(None, name)
        return document

    def save(self, document: Document) -> None:
        self._unsaved[document.name] = document

    def listed(self, request: ListRequest, may_see: Callable[[str], bool]) -> tuple[list[Any], str]:
        self.flush()
        columns = "version, key_count, content_bytes"
        return list_page(self._db, "documents", columns, request, may_see, "removed_ms ISNULL")

    def value_size(self, document: Document, key: str) -> int | None:
        if (document.cell_set, key) in self._new_values:
            value = self._new_values[document.cell_set, key]
            return None if value is None else len(value)
        rows = self._db.execute(
            "SELECT length(value) FROM cells WHERE cell_set = ? AND key = ? "
            "ORDER BY version DESC LIMIT 1",
            (document.cell_set, key),
        ).fetchall()
        return rows[0][0] if rows else None

    def add_version(
        self, document: Document, change: bytes, values: Mapping[str, bytes | None]
    ) -> None:
        if document.id is None:
            insert = "INSERT INTO documents VALUES (NULL, ?, 0, 1, 0, 0, 0, 0, 0, 0, NULL)"
            document.id = self._db.execute(insert, (document.name,)).lastrowid or 0
            document.cell_set = document.id
        if not document.exists:
            document.removed_ms = None
            self._save_removal(document)
        document.version += 1
        document.history_bytes += len(change)
        self._new_versions[document.id, document.version] = change
        for key, value in values.items():
            self._new_cells.append((document.cell_set, key, document.version, value))
            self._new_values[document.cell_set, key] = value

    def mark_removed(self, document: Document, log_time_ms: int) -> None:
        """Its newest version is a delete."""
        row = document.id, document.version, document.cell_set
        removal = self._db.execute("INSERT INTO removals VALUES (NULL, ?, ?, ?)", row).lastrowid
        document.last_removal, document.cell_set = document.version, -(removal or 0)
        document.removed_ms = log_time_ms
        self._save_removal(document)

    def _save_removal(self, document: Document) -> None:
        # Separate from `save`, which would otherwise rewrite an index at every version.
        self._db.execute(
            "UPDATE documents SET last_removal = ?, cell_set = ?, removed_ms = ? WHERE id = ?",
            (document.last_removal, document.cell_set, document.removed_ms, document.id),
        )

    def cell_set_at(self, document: Document, version: int) -> int:
        if version >= document.last_removal:
            return document.cell_set
        query = (
            "SELECT earlier_cell_set FROM removals WHERE document = ? AND version > ? "
            "ORDER BY version LIMIT 1"
        )
        return int(self._db.execute(query, (document.id, version)).fetchall()[0][0])

    def is_removal(self, document: Document, version: int) -> bool:
        """For a version that is retained."""
        if not 0 < version <= document.last_removal:
            return False
        ((_, change),) = self.changes(document, version, 1, 0, newest_first=False)
        return Change.FromString(change).removed

    def pop_oldest_version(self, document: Document) -> bytes:
        row_key = document.id, document.oldest_version
        if row_key in self._new_versions:
            self.flush()
        where = "FROM versions WHERE document = ? AND version = ?"
        ((change,),) = self._db.execute(f"SELECT change {where}", row_key).fetchall()
        self._db.execute(f"DELETE {where}", row_key)
        document.oldest_version += 1
        document.history_bytes -= len(change)
        return bytes(change)

    def drop_cells(self, cell_set: int, through_versions: Mapping[str, int]) -> None:
        self._db.executemany(
            "DELETE FROM cells WHERE cell_set = ? AND key = ? AND version <= ?",
            [(cell_set, key, version) for key, version in through_versions.items()],
        )

    def abandon_cells_before(self, document: Document, version: int) -> None:
        """If that version is a delete, leave the cells before it to `sweep`."""
        statement = "UPDATE removals SET document = NULL WHERE document = ? AND version = ?"
        self._db.execute(statement, (document.id, version))

    def sweep(self, most_rows: int) -> tuple[int, int] | None:
        """Free some abandoned cells, and return their count and size. None if none are left."""
        query = "SELECT id, earlier_cell_set FROM removals WHERE document ISNULL LIMIT 1"
        for removal, cell_set in self._db.execute(query).fetchall():
            query = "SELECT rowid, length(value) FROM cells WHERE cell_set = ? LIMIT ?"
            cells = self._db.execute(query, (cell_set, most_rows)).fetchall()
            self._db.executemany("DELETE FROM cells WHERE rowid = ?", [row[:1] for row in cells])
            if len(cells) < most_rows:
                self._db.execute("DELETE FROM removals WHERE id = ?", (removal,))
            return len(cells), sum(size or 0 for _, size in cells)
        return None

    def mark_overdue(self, max_versions: int, max_bytes: int) -> None:
        self._query(
            "UPDATE documents SET overdue = 1 WHERE version - oldest_version >= ? "
            "OR history_bytes > ?",
            (max_versions, max_bytes),
        )
        self._cache.clear()

    def first_overdue(self) -> Document | None:
        query = "SELECT name FROM documents WHERE overdue ORDER BY id LIMIT 1"
        rows = self._query(query).fetchall()
        return self.find(rows[0][0]) if rows else None

    def first_deleted_by(self, log_time_ms: int) -> Document | None:
        """Among those that still have a version from before the delete."""
        query = (
            f"SELECT name FROM documents WHERE removed_ms <= ? AND {_RESTORABLE} "
            "ORDER BY removed_ms, id LIMIT 1"
        )
        rows = self._query(query, (log_time_ms,)).fetchall()
        return self.find(rows[0][0]) if rows else None

    def changes(
        self, document: Document, start: int, max_count: int, max_bytes: int, *, newest_first: bool
    ) -> list[tuple[int, bytes]]:
        """Versions from `start` on, up to and including the one that exceeds `max_bytes`."""
        order = "<= ? ORDER BY version DESC" if newest_first else ">= ? ORDER BY version"
        query = (
            f"SELECT version, change FROM versions WHERE document = ? AND version {order} LIMIT ?"
        )
        found: list[tuple[int, bytes]] = []
        with contextlib.closing(self._query(query, (document.id, start, max_count))) as rows:
            for version, change in rows:
                found.append((version, change))
                max_bytes -= len(change)
                if max_bytes <= 0:
                    break
        return found

    def page(
        self, document: Document, version: int, prefix: str, start_key: str, max_bytes: int
    ) -> Page:
        data: dict[str, str] = {}
        size = 0
        cell_set = self.cell_set_at(document, version)
        bounds = {"cells": cell_set, "version": version, "start": max(prefix, start_key)}
        with contextlib.closing(self._query(_CONTENT, bounds)) as rows:
            for count, (key, value) in enumerate(rows):
                if not key.startswith(prefix):
                    break
                if size >= max_bytes or count >= limits.PAGE_KEYS:
                    return Page(data, key, size)
                size += len(key.encode())
                if value is not None:
                    data[key] = value.decode()
                    size += len(value)
        return Page(data, None, size)

    def keys(self, cell_set: int, count: int) -> list[str]:
        """The first keys that it has, or had in any retained version."""
        bounds = {"cells": cell_set, "start": "", "count": count}
        return [key for (key,) in self._query(_ALL_KEYS, bounds).fetchall()]

    def live_keys(self, document: Document, max_scanned: int, max_bytes: int) -> list[str] | None:
        """None if they are too long, or lie among too many deleted ones."""
        keys: list[str] = []
        bounds = {"cells": document.cell_set, "version": document.version, "start": ""}
        with contextlib.closing(self._query(_PRESENCE, bounds)) as rows:
            for key, is_present in itertools.islice(rows, max_scanned):
                if is_present:
                    keys.append(key)
                    max_bytes -= len(key.encode())
                if max_bytes < 0 or len(keys) == document.key_count:
                    break
        return keys if max_bytes >= 0 and len(keys) == document.key_count else None

    def value(self, cell_set: int, key: str, version: int) -> bytes | None:
        bounds = {"cells": cell_set, "key": key, "version": version}
        rows = self._query(_ONE_VALUE, bounds).fetchall()
        return rows[0][0] if rows else None
