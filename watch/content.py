"""A document's content at one version: stored cells, and over them the changes of one run."""

import contextlib
import heapq
import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.wire import map_entry, message_field
from raftcast.protos.watch_pb2 import Change
from raftcast.watch.cells import FILE_KEY, Cell, Cells, file_cell

_KEY = operator.itemgetter(0)
_FIRST_KEY = " "  # No user's key sorts before it, and the file's does.


def changed_cells(changes: Iterable[bytes]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for change in map(Change.FromString, changes):
        version, changed = change.version, change.changed
        for key in changed:
            cells[key] = version, changed[key].encode()
        for key in () if change.removed else change.deleted:  # A delete starts a new set of cells.
            cells[key] = version, None
        cells |= file_cell(change)
    return cells


def count_keys(encoded: bytes) -> int:
    """How many cells a change has."""
    change = Change.FromString(encoded)
    return len(change.changed) + (0 if change.removed else len(change.deleted))


class Page(NamedTuple):
    data: dict[str, bytes]
    next_key: str | None
    scanned_bytes: int

    def as_map(self, field_number: int) -> bytes:
        """Encoded in the order of its keys, which spares each client the sorting."""
        return b"".join([map_entry(field_number, k.encode(), v) for k, v in self.data.items()])


class Content(NamedTuple):
    cells: Cells
    cell_set: int
    stored_version: int
    later: Mapping[str, Cell]

    def value(self, key: str) -> bytes | None:
        if key in self.later:
            return self.later[key][1]
        return self.cells.value(self.cell_set, key, self.stored_version)

    def file_field(self, field_number: int) -> bytes:
        """Its file as that field of a message, if it has one."""
        return message_field(field_number, file) if (file := self.value(FILE_KEY)) else b""

    def page(self, prefix: str, start_key: str, max_bytes: int) -> Page:
        data: dict[str, bytes] = {}
        size, start = 0, max(prefix, start_key, _FIRST_KEY)
        rows: Iterable[tuple[str, bytes | None]]
        with contextlib.closing(
            self.cells.values(self.cell_set, start, self.stored_version)
        ) as rows:
            if later := sorted((k, value) for k, (_, value) in self.later.items() if k >= start):
                merged = heapq.merge(later, rows, key=_KEY)  # Of equal keys, the later is first.
                rows = (next(same) for _, same in itertools.groupby(merged, _KEY))
            for count, (key, value) in enumerate(rows):
                if not key.startswith(prefix):
                    break
                if size >= max_bytes or count >= limits.PAGE_KEYS:
                    return Page(data, key, size)
                size += len(key.encode())
                if value is not None:
                    data[key] = value
                    size += len(value)
        return Page(data, None, size)
