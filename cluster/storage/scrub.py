"""Zeroes what a database's pages hold beside its rows. See "Database File Format" in SQLite's docs.

With secure_delete SQLite zeroes a row that it deletes, but not a copy that it left behind when it
moved the row. And a database of format 1 may have been written without that setting.
"""

import struct

from raftcast.cluster.storage.database import Database
from raftcast.cluster.storage.page_checksums import PAGE_SIZE

_FILE_HEADER_BYTES = 100
_FIRST_TRUNK_OFFSET = 32
# By a b-tree page's first byte. Any other page starts with a page number, whose first byte is less.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_MOST_PAGES = 2 << 24


def free_pages(database: Database) -> dict[int, int]:
    """Each page of the free list, numbered from 0, with how many of its bytes are in use."""
    assert len(database.in_file) < _MOST_PAGES, "a page's first byte tells its kind"
    (trunk,) = struct.unpack_from(">I", database.read_pages([0]), _FIRST_TRUNK_OFFSET)
    used: dict[int, int] = {}
    while trunk:
        page = database.read_pages([trunk - 1])
        following, count = struct.unpack_from(">II", page)
        used[trunk - 1] = 8 + 4 * count
        used |= {leaf - 1: 0 for leaf in struct.unpack_from(f">{count}I", page, 8)}
        trunk = following
    return used


def scrubbed(number: int, page: memoryview, free: dict[int, int]) -> bytes:
    if number in free:
        return bytes(page[: free[number]]).ljust(PAGE_SIZE, b"\0")
    start = 0 if number else _FILE_HEADER_BYTES
    if page[start] not in _HEADER_BYTES:
        return bytes(page)
    block, cells, content = struct.unpack_from(">HHH", page, start + 1)
    clean, pointers_end = bytearray(page), start + _HEADER_BYTES[page[start]] + 2 * cells
    clean[pointers_end:content] = bytes(content - pointers_end)
    while block:
        following, size = struct.unpack_from(">HH", page, block)
        clean[block + 4 : block + size] = bytes(size - 4)
        block = following
    return bytes(clean)
