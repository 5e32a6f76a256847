"""Zeroes what a database's pages hold beside its rows. See "Database File Format" in SQLite's docs.

Old bytes stay in free pages, between the cells of a b-tree page, and after the end of a long row in
its last overflow page. SQLite's secure_delete misses the copies that it leaves when it moves a row,
and would make pruning write as much as it frees.
"""

import struct
from collections.abc import Iterator, Sequence

from raftcast.cluster.storage.database import Database
from raftcast.cluster.storage.page_checksums import PAGE_SIZE, split_pages

_FILE_HEADER_BYTES = 100
_FIRST_TRUNK_OFFSET = 32
_POINTER_BYTES = 4
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
# By a b-tree page's first byte. Any other page starts with a page number, whose first byte is less.
_HEADER_BYTES = {_INDEX_INTERIOR: 12, _TABLE_INTERIOR: 12, _INDEX_LEAF: 8, _TABLE_LEAF: 8}
_MOST_PAGES = _INDEX_INTERIOR << 24
# How much of a row its b-tree page may hold, and how much an overflow page holds.
_MOST_IN_TABLE = PAGE_SIZE - 35
_MOST_IN_INDEX = (PAGE_SIZE - 12) * 64 // 255 - 23
_LEAST_LOCAL = (PAGE_SIZE - 12) * 32 // 255 - 23
_OVERFLOW_BYTES = PAGE_SIZE - _POINTER_BYTES


class Scrubber:
    """For a StateCopy, which reads a page again if it changes. Pages are numbered from 0."""

    def __init__(self) -> None:
        # Each with how many of its bytes are in use.
        self._free: dict[int, int] = {}
        self._last_overflows: dict[int, int] = {}
        self._checkpoints = -1

    def scrub(self, database: Database, numbers: Sequence[int], data: bytes) -> dict[int, bytes]:
        """With no checkpoint since they were read. The last page of each long row comes too.

        So if a page is the last of another row by now, the page that holds that row mends it.
        """
        if self._checkpoints != database.checkpoints:
            self._free, self._checkpoints = _free_pages(database), database.checkpoints
        clean, tails = dict[int, bytes](), dict[int, bytes]()
        for number, page in zip(numbers, split_pages(data), strict=True):
            start = 0 if number else _FILE_HEADER_BYTES
            if number in self._free:
                clean[number] = _cut(page, self._free[number])
            elif page[start] in _HEADER_BYTES:
                clean[number] = _without_gaps(page, start)
                for first, size in _overflows(page, start):
                    last, content, used = _last_page(database, first, size)
                    self._last_overflows[last], tails[last] = used, _cut(content, used)
            elif not any(page[:_POINTER_BYTES]):
                clean[number] = _cut(page, self._last_overflows.get(number, PAGE_SIZE))
            else:
                clean[number] = bytes(page)
        return clean | tails


def _cut(page: bytes | memoryview, used: int) -> bytes:
    return bytes(page[:used]).ljust(PAGE_SIZE, b"\0")


def _free_pages(database: Database) -> dict[int, int]:
    assert len(database.in_file) < _MOST_PAGES, "a page's first byte tells its kind"
    (trunk,) = struct.unpack_from(">I", database.read_pages([0]), _FIRST_TRUNK_OFFSET)
    used: dict[int, int] = {}
    while trunk:
        page = database.read_pages([trunk - 1])
        following, count = struct.unpack_from(">II", page)
        used[trunk - 1] = 8 + _POINTER_BYTES * count
        used |= {leaf - 1: 0 for leaf in struct.unpack_from(f">{count}I", page, 8)}
        trunk = following
    return used


def _without_gaps(page: memoryview, start: int) -> bytes:
    block, cells, content = struct.unpack_from(">HHH", page, start + 1)
    clean, pointers_end = bytearray(page), start + _HEADER_BYTES[page[start]] + 2 * cells
    clean[pointers_end:content] = bytes(content - pointers_end)
    while block:
        following, size = struct.unpack_from(">HH", page, block)
        clean[block + 4 : block + size] = bytes(size - 4)
        block = following
    return bytes(clean)


def _overflows(page: memoryview, start: int) -> Iterator[tuple[int, int]]:
    """For each row that goes on elsewhere: its first overflow page, and the bytes in them all."""
    if (kind := page[start]) == _TABLE_INTERIOR:
        return
    most = _MOST_IN_TABLE if kind == _TABLE_LEAF else _MOST_IN_INDEX
    (cells,) = struct.unpack_from(">H", page, start + 3)
    for offset in struct.unpack_from(f">{cells}H", page, start + _HEADER_BYTES[kind]):
        size, offset = _varint(page, offset + _POINTER_BYTES * (kind == _INDEX_INTERIOR))
        if size > most:
            if kind == _TABLE_LEAF:
                _, offset = _varint(page, offset)  # The rowid.
            local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % _OVERFLOW_BYTES
            local = local if local <= most else _LEAST_LOCAL
            yield struct.unpack_from(">I", page, offset + local)[0] - 1, size - local


def _varint(page: memoryview, offset: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for end in range(offset, offset + 8):
        value = value << 7 | page[end] & 0x7F
        if page[end] < 0x80:
            return value, end + 1
    return value << 8 | page[offset + 8], offset + 9


def _last_page(database: Database, number: int, size: int) -> tuple[int, bytes, int]:
    """Its number, its content, and how much of that is in use."""
    while True:
        page = database.read_pages([number])
        following = int.from_bytes(page[:_POINTER_BYTES])
        assert bool(following) == (size > _OVERFLOW_BYTES), "a chain is as long as its row"
        if not following:
            return number, page, _POINTER_BYTES + size
        number, size = following - 1, size - _OVERFLOW_BYTES
