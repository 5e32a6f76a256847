"""Takes a key's earlier values, or the earlier files, out of a document's rows.

It writes as it goes, and may be cut short and run again, to the same end. So it marks each version
that it alters, and goes from the newest to the oldest: one that is not yet marked still has all
the versions before it as they were.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from raftcast.core import limits
from raftcast.core.errors import Conflict, NotFound
from raftcast.core.names import quoted
from raftcast.core.steps import Steps
from raftcast.protos.watch_pb2 import Change
from raftcast.watch.cells import FILE_KEY, file_cell
from raftcast.watch.tables import Document, Tables

_STEP_VERSIONS = 200
_SWEEP_ROWS = 100


def _digest(file: bytes) -> bytes:
    return hashlib.sha256(file).digest()


def _value_after(change: Change, key: str, before: bytes | None) -> bytes | None:
    if change.removed:
        return None
    if key == FILE_KEY:
        return file_cell(change).get(key, (0, before))[1]
    if key in change.changed:
        return change.changed[key].encode()
    return None if key in change.deleted[:] else before


@dataclass
class Redaction:
    """`key` is FILE_KEY for the files."""

    tables: Tables
    name: str
    key: str
    # Each retained version that holds an earlier value, and whether it has a file.
    versions: dict[int, bool] = field(default_factory=dict)
    history_bytes: int = 0
    _current: bytes | None = None
    _kept_files: set[bytes] = field(default_factory=set)

    def find(self) -> Steps[None]:
        tables, key = self.tables, self.key
        tables.flush()
        document = tables.find(self.name)
        self._current = tables.content(document, document.version).value(key)
        oldest = tables.content(document, document.oldest_version)
        value, file, last_kept = oldest.value(key), oldest.value(FILE_KEY), None
        for changes in self._retained(document):
            for change in changes:
                value, file = _value_after(change, key, value), _value_after(change, FILE_KEY, file)
                is_marked = change.redacted_file if key == FILE_KEY else key in change.redacted_keys
                if is_marked or value not in (None, self._current):
                    self.versions[change.version] = file is not None
                elif file and file is not last_kept and not change.redacted_file:
                    self._kept_files.add(_digest(last_kept := file))
            yield
        if not self.versions and document.oldest_version == 1:  # Or a pruned version may have it.
            what = "a file" if key == FILE_KEY else f"the key {quoted(key)}"
            if self._current is None:
                raise NotFound(f"{self.name} has never had {what}")
            raise Conflict(f"{self.name} has {what} as it always was: change or delete it first")

    def erase(self) -> Steps[None]:
        tables, cells = self.tables, self.tables.cells
        document = tables.find(self.name)
        cell_sets, before = {document.cell_set}, document.version + 1
        while run := tables.runs.last_before(document.id, before):
            changes = [self._without_earlier(each) for each in run.changes]
            if changes != run.changes:
                tables.runs.add([run._replace(changes=changes)])
            pruned = max(0, document.oldest_version - run.first_version)
            self.history_bytes += sum(map(len, changes[pruned:]))
            cell_sets.add(run.cell_set)
            before = run.first_version
            yield
        keeps: dict[str, Callable[[bytes], bool]] = {self.key: lambda v: v == self._current}
        keeps[FILE_KEY] = lambda file: _digest(file) in self._kept_files
        for cell_set in sorted(cell_sets):
            for key, keep in keeps.items():
                yield from cells.erase(cell_set, key, keep)
        # What waits to be freed no longer says whose it was.
        while cells.free_some() or cells.sweep(_SWEEP_ROWS):
            yield

    def _retained(self, document: Document) -> Iterator[Iterator[Change]]:
        start = document.oldest_version
        while start <= document.version:
            rows = self.tables.changes(
                document, start, _STEP_VERSIONS, limits.RUN_BYTES, newest_first=False
            )
            yield (Change.FromString(encoded) for _, encoded in rows)
            start += len(rows)

    def _without_earlier(self, encoded: bytes) -> bytes:
        change, key = Change.FromString(encoded), self.key
        is_altered = change.version in self.versions
        if is_altered:
            change.redacted = True
            change.redacted_file |= self.versions[change.version]
            if key != FILE_KEY and key not in change.redacted_keys:
                change.redacted_keys.append(key)
        if key in change.changed and change.changed[key].encode() != self._current:
            del change.changed[key]
            change.redacted_changes.append(key)
            is_altered = True
        file = _value_after(change, FILE_KEY, None)
        if file and _digest(file) not in self._kept_files:
            change.ClearField("file")
            is_altered = True
        return change.SerializeToString(deterministic=True) if is_altered else encoded
