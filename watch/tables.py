"""How documents are stored: a row for each, their runs, and their cells.

Apply changes only memory. `flush` then writes a document's new versions as one run, and a key that
they changed again and again once. Until then the journal is their durable record. Nothing here
that only reads ever flushes, since an error while reading must not leave a write half done.
"""

import bisect
import contextlib
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from raftcast.core import limits
from raftcast.core.sql import Sql
from raftcast.protos.watch_pb2 import Change
from raftcast.state.paging import ListRequest, list_page
from raftcast.watch.cells import Cell, Cells
from raftcast.watch.content import Content, changed_cells, count_keys
from raftcast.watch.order import Order
from raftcast.watch.runs import Run, Runs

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
        cell_set INTEGER NOT NULL DEFAULT 0,  -- Its id, or minus the position of its last removal.
        removed_ms INTEGER,  -- While it is deleted, the log time of that.
        has_file INTEGER NOT NULL DEFAULT 0,
        position INTEGER NOT NULL DEFAULT 0,  -- That of its newest version.
        redacted_through INTEGER NOT NULL DEFAULT 0  -- The last version that was redacted.
    )""",
    "CREATE INDEX IF NOT EXISTS overdue_documents ON documents (id) WHERE overdue",
    "CREATE INDEX IF NOT EXISTS live_documents ON documents (name) WHERE removed_ms ISNULL",
    f"CREATE INDEX IF NOT EXISTS deleted_documents ON documents (removed_ms) WHERE {_RESTORABLE}",
    # Those that a large write is being prepared for, and that are not pruned meanwhile.
    "CREATE TABLE IF NOT EXISTS reserved_documents (id INTEGER PRIMARY KEY)",
)
_COLUMNS = (
    "version",
    "oldest_version",
    "key_count",
    "content_bytes",
    "history_bytes",
    "overdue",
    "has_file",
    "position",
)
_SAVE = f"UPDATE documents SET {' = ?, '.join(_COLUMNS)} = ? WHERE id = ?"
_SAVED_FIELDS = operator.attrgetter(*_COLUMNS, "id")

_CACHED_DOCUMENTS = 20_000
# Each keeps a flush to about 30 ms.
_UNSAVED_ROWS = 2000
_UNSAVED_BYTES = 8 * limits.MIB


def document_name(project: str, branch: str) -> str:
    return f"{project}/{branch}"  # Unambiguous, since a project has no slash.


@dataclass(slots=True)
class _Unsaved:
    changes: list[bytes] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    # For each key, the last of those versions to change it, and the size of its value.
    keys: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    size: int = 0
    # Once a version has been pruned, those that are next in its run, last first.
    prunable: list[bytes] | None = None


@dataclass(slots=True)
class Document:
    id: int  # 0 until its first version.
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
    has_file: bool = False
    position: int = 0
    redacted_through: int = 0
    unsaved: _Unsaved | None = None

    @property
    def exists(self) -> bool:
        return self.version > self.last_removal

    def retains(self, version: int) -> bool:
        return version == 0 or self.oldest_version <= version <= self.version

    def unsaved_run(self) -> Run:
        unsaved = self.unsaved or _Unsaved()
        first = self.version + 1 - len(unsaved.changes)
        return Run(self.id, first, unsaved.changes, self.cell_set, unsaved.positions)

    def unsaved_cells(self) -> dict[str, Cell]:
        """Only the changes that were the last for some key are decoded."""
        if not self.unsaved:
            return {}
        versions = sorted({version for version, _ in self.unsaved.keys.values()})
        return changed_cells(self.unsaved.changes[each - self.version - 1] for each in versions)


class Tables:
    def __init__(self, db: Sql) -> None:
        self._db, self.runs, self.cells, self.order = db, Runs(db), Cells(db), Order(db)
        for statement in _SCHEMA:
            db.execute(statement)
        self._cache: dict[str, Document] = {}
        self._unsaved: dict[str, Document] = {}
        self._unsaved_rows = self._unsaved_bytes = 0

    # Reading

    def find(self, name: str) -> Document:
        """A document that nobody has published to is empty, at version 0."""
        if (document := self._cache.get(name)) is None:
            if len(self._cache) >= _CACHED_DOCUMENTS:
                self._cache = dict(self._unsaved)
            rows = self._db.execute("SELECT * FROM documents WHERE name = ?", (name,)).fetchall()
            document = self._cache[name] = Document(*rows[0]) if rows else Document(0, name)
        return document

    def listed(self, request: ListRequest, may_see: Callable[[str], bool]) -> tuple[list[Any], str]:
        columns = "version, key_count, content_bytes"
        rows, token = list_page(
            self._db, "documents", columns, request, may_see, "removed_ms ISNULL"
        )
        newer = operator.attrgetter("name", *columns.split(", "))
        return [newer(self._unsaved[r[0]]) if r[0] in self._unsaved else r for r in rows], token

    def value_size(self, document: Document, key: str) -> int | None:
        if document.unsaved and (last := document.unsaved.keys.get(key)):
            return last[1]
        return self.cells.size(document.cell_set, key, document.version)

    def content(self, document: Document, version: int) -> Content:
        """For a version that is retained. At most one run is replayed, and not its last change."""
        if version in (0, document.version):
            unsaved = document.unsaved_cells() if version else {}
            return Content(self.cells, document.cell_set, version, unsaved)
        run = self.run_holding(document, version)
        if version == run.last_version:
            return Content(self.cells, run.cell_set, version, {})
        replayed = changed_cells(run.changes[: version - run.first_version + 1])
        return Content(self.cells, run.cell_set, run.first_version - 1, replayed)

    def is_removal(self, document: Document, version: int) -> bool:
        """For a version that is retained."""
        if not 0 < version < document.last_removal:
            return 0 < version == document.last_removal
        return Change.FromString(self.run_holding(document, version).change(version)).removed

    def is_redacted(self, document: Document, version: int) -> bool:
        """For a version that is retained."""
        if not 0 < version <= document.redacted_through:
            return False
        return Change.FromString(self.run_holding(document, version).change(version)).redacted

    def may_have_held(self, document: Document, key: str) -> bool:
        is_unsaved = document.unsaved is not None and key in document.unsaved.keys
        return (
            is_unsaved or bool(document.last_removal) or self.cells.has_any(document.cell_set, key)
        )

    def version_at(self, document: Document, position: int) -> int:
        """Its newest as of that position. If that is pruned, some other that is pruned."""
        if document.position <= position:
            return document.version
        retained = range(document.oldest_version, document.version)
        count = bisect.bisect(
            retained, position, key=lambda each: self.run_holding(document, each).position(each)
        )
        return document.oldest_version + count - 1

    def names_from(self, start: str, count: int) -> list[tuple[int, str]]:
        """Ids and names in order of name, those of deleted documents too."""
        query = "SELECT id, name FROM documents WHERE name >= ? ORDER BY name LIMIT ?"
        return self._db.execute(query, (start, count)).fetchall()

    def name_of(self, document_id: int) -> str | None:
        query = "SELECT name FROM documents WHERE id = ?"
        name: str | None = self._db.execute(query, (document_id,)).get
        return name

    def changes(
        self, document: Document, start: int, max_count: int, max_bytes: int, *, newest_first: bool
    ) -> list[tuple[int, bytes]]:
        """Versions from `start` on, up to and including the one that passes `max_bytes`."""
        found: list[tuple[int, bytes]] = []
        walk = self._walk_back if newest_first else self._walk_on
        with contextlib.closing(walk(document, start)) as versions:
            for version in itertools.islice(versions, max_count):
                found.append(version)
                max_bytes -= len(version[1])
                if max_bytes <= 0:
                    break
        return found

    def _walk_on(self, document: Document, start: int) -> Generator[tuple[int, bytes], None, None]:
        with contextlib.closing(self.runs.starting_at(document.id, start)) as stored:
            for run in itertools.chain(stored, [document.unsaved_run()]):
                first = max(start, run.first_version)
                yield from enumerate(run.changes[first - run.first_version :], first)

    def _walk_back(
        self, document: Document, start: int
    ) -> Generator[tuple[int, bytes], None, None]:
        version = min(start, document.version)
        while version >= document.oldest_version:
            run = self.run_holding(document, version)
            while version >= max(run.first_version, document.oldest_version):
                yield version, run.changes[version - run.first_version]
                version -= 1

    def run_holding(self, document: Document, version: int) -> Run:
        run = document.unsaved_run()
        return run if version >= run.first_version else self.runs.holding(document.id, version)

    # For apply

    def add_version(
        self, document: Document, change: bytes, sizes: Sequence[tuple[str, int | None]]
    ) -> None:
        if document.version == document.last_removal:
            self._create(document)
        unsaved = document.unsaved or self.mark_unsaved(document)
        version = document.version = document.version + 1
        unsaved.changes.append(change)
        if self.order.next_position:
            document.position = self.order.add(document.name, version)
            unsaved.positions.append(document.position)
        keys, size = unsaved.keys, len(change)
        for key, value_size in sizes:
            self._unsaved_rows += key not in keys
            keys[key] = version, value_size
        self._unsaved_bytes += size
        document.history_bytes += size
        unsaved.size += size
        if unsaved.size >= limits.RUN_BYTES:  # This bounds what a read replays.
            self._save_runs([document])

    def reserve(self, document: Document) -> None:
        if not document.id:  # Its cells need its id. It counts as deleted until it has a version.
            self._insert(document)
            document.removed_ms = 0
            self._save_existence(document)
        self._db.execute("INSERT INTO reserved_documents VALUES (?)", (document.id,))

    def release(self, document: Document) -> None:
        self._db.execute("DELETE FROM reserved_documents WHERE id = ?", (document.id,))

    def find_unreserved(self, document_id: int) -> Document | None:
        query = "SELECT name FROM documents WHERE id = ? AND id NOT IN reserved_documents"
        name = self._db.execute(query, (document_id,)).get
        return None if name is None else self.find(name)

    def add_written_version(self, document: Document, change: bytes) -> None:
        """Its cells have been written ahead. It has a run of its own, so no read replays it."""
        self._save_runs([document])
        self.add_version(document, change, ())
        self._save_runs([document])

    def add_removal(self, document: Document, change: bytes, log_time_ms: int) -> None:
        self._save_runs([document])
        document.cell_set = -self.order.next_position
        self.add_version(document, change, ())
        document.last_removal, document.removed_ms = document.version, log_time_ms
        self._save_existence(document)

    def mark_redacted(self, document: Document, through: int) -> None:
        document.redacted_through = max(document.redacted_through, through)
        query = "UPDATE documents SET redacted_through = ? WHERE id = ?"
        self._db.execute(query, (document.redacted_through, document.id))

    def mark_unsaved(self, document: Document) -> _Unsaved:
        if document.unsaved is None:
            document.unsaved, self._unsaved[document.name] = _Unsaved(), document
            self._unsaved_rows += 2
        return document.unsaved

    def prune_oldest_version(self, document: Document) -> bytes:
        """Return its change. Its rows are freed at a flush, once all of its run is pruned."""
        unsaved = self.mark_unsaved(document)
        if not unsaved.prunable:
            run = self.run_holding(document, document.oldest_version)
            unsaved.prunable = [
                *reversed(run.changes[document.oldest_version - run.first_version :])
            ]
            self._unsaved_bytes += sum(map(len, unsaved.prunable))
        change = unsaved.prunable.pop()
        document.oldest_version += 1
        document.history_bytes -= len(change)
        return change

    def flush_if_large(self) -> None:
        if self._unsaved_rows > _UNSAVED_ROWS or self._unsaved_bytes > _UNSAVED_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._unsaved:
            return
        documents = self._unsaved.values()
        self._save_runs(documents)
        self._db.executemany(_SAVE, map(_SAVED_FIELDS, documents))
        self.order.flush()
        for document in documents:
            if document.unsaved and document.unsaved.prunable is not None:
                self._free_pruned_runs(document)
            document.unsaved = None
        self._unsaved, self._unsaved_rows, self._unsaved_bytes = {}, 0, 0

    def mark_overdue(self, max_versions: int, max_bytes: int) -> None:
        self.flush()
        self._db.execute(
            "UPDATE documents SET overdue = 1 WHERE version - oldest_version >= ? "
            "OR history_bytes > ?",
            (max_versions, max_bytes),
        )
        self._cache.clear()

    def first_overdue(self) -> Document | None:
        return self._first("overdue ORDER BY id")

    def first_deleted_by(self, log_time_ms: int) -> Document | None:
        """Among those that still have a version from before the delete."""
        return self._first(
            f"removed_ms <= ? AND {_RESTORABLE} ORDER BY removed_ms, id", log_time_ms
        )

    def _first(self, condition: str, *values: int) -> Document | None:
        self.flush()
        query = (
            f"SELECT name FROM documents WHERE id NOT IN reserved_documents AND {condition} LIMIT 1"
        )
        rows = self._db.execute(query, values).fetchall()
        return self.find(rows[0][0]) if rows else None

    def _insert(self, document: Document) -> None:
        insert = "INSERT INTO documents VALUES (NULL, ?, 0, 1, 0, 0, 0, 0, 0, 0, NULL, 0, 0, 0)"
        self._db.execute(insert, (document.name,))
        document.id = document.cell_set = self._db.last_insert_rowid()

    def _create(self, document: Document) -> None:
        if not document.id:
            self._insert(document)
        document.removed_ms = None
        self._save_existence(document)

    def _save_existence(self, document: Document) -> None:
        # Not with the other columns, which would rewrite an index at every flush.
        self._db.execute(
            "UPDATE documents SET last_removal = ?, cell_set = ?, removed_ms = ? WHERE id = ?",
            (document.last_removal, document.cell_set, document.removed_ms, document.id),
        )

    def _save_runs(self, documents: Iterable[Document]) -> None:
        changed = [(d, d.unsaved) for d in documents if d.unsaved and d.unsaved.changes]
        self.runs.add(document.unsaved_run() for document, _ in changed)
        self.cells.add((document.cell_set, document.unsaved_cells()) for document, _ in changed)
        for _, unsaved in changed:
            unsaved.changes, unsaved.positions, unsaved.keys, unsaved.size = [], [], {}, 0

    def _free_pruned_runs(self, document: Document) -> None:
        oldest = document.oldest_version
        for run in self.runs.pop_before(document.id, oldest):
            is_current = run.cell_set == document.cell_set
            if is_current or run.cell_set == self.runs.holding(document.id, oldest).cell_set:
                *changes, last = run.changes  # A run ends at a large change.
                if count_keys(last) > _UNSAVED_ROWS:
                    self.cells.drop_replaced_later(run.cell_set, last)
                else:
                    changes.append(last)
                self.cells.drop_replaced(run.cell_set, changed_cells(changes).items())
            else:
                self.cells.abandon(run.cell_set)
