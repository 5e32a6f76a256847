"""Sits between SQLite and its files: notes each page that is written, and checks each one read.

Only the node's own thread goes through it. On another, every page would wait for the GIL.
"""

import zlib
from collections.abc import Callable
from typing import Any, NoReturn

import apsw

from raftcast.cluster.storage.disk import PLAIN_VFS
from raftcast.cluster.storage.page_checksums import PAGE_SIZE, PageChecksums
from raftcast.core.errors import DamagedError

_FRAME_HEADER_BYTES = 24  # See "WAL File Format" in SQLite's documentation.


class CheckedVfs(apsw.VFS):
    """Its connection is the only writer, and the WAL is empty when that opens."""

    def __init__(self, checksums: PageChecksums, on_damage: Callable[[DamagedError], None]) -> None:
        self.name = f"raftcast-{id(self):x}"
        self.checksums, self._on_damage = checksums, on_damage  # As of the last commit.
        # For the pages in the WAL, by where each starts.
        self.wal_numbers: dict[int, int] = {}
        self.wal_checksums: dict[int, int] = {}
        self.uncommitted: set[int] = set()
        super().__init__(self.name, PLAIN_VFS)

    def xOpen(self, name: Any, flags: list[int]) -> apsw.VFSFile:
        assert flags[0] & (apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_WAL), "no temporary files"
        return (_Wal if flags[0] & apsw.SQLITE_OPEN_WAL else _MainFile)(self, name, flags)

    def on_committed(self) -> dict[int, int]:
        """Return the numbers of the pages that the commit wrote, and where each is in the WAL."""
        offsets, self.uncommitted = sorted(self.uncommitted), set()
        for offset in offsets:
            self.checksums.set(self.wal_numbers[offset], self.wal_checksums[offset])
        return {self.wal_numbers[offset]: offset for offset in offsets}

    def fail(self, damage: DamagedError) -> NoReturn:
        self._on_damage(damage)
        raise damage


class _File(apsw.VFSFile):
    def __init__(self, vfs: CheckedVfs, name: Any, flags: list[int]) -> None:
        self._vfs = vfs
        super().__init__(PLAIN_VFS, name, flags)

    def _read_page(self, offset: int) -> bytes:
        try:
            return super().xRead(PAGE_SIZE, offset)
        except (apsw.IOError, apsw.CorruptError) as error:
            self._vfs.fail(DamagedError(f"a page of the state cannot be read ({error})"))


class _MainFile(_File):
    def xRead(self, amount: int, offset: int) -> bytes:
        number, start = divmod(offset, PAGE_SIZE)
        page = self._read_page(offset - start)
        try:
            self._vfs.checksums.verify(number, page)
        except DamagedError as damage:
            self._vfs.fail(damage)
        return page[start : start + amount]


class _Wal(_File):
    """A frame is a header, which begins with its page's number, and then the page."""

    def xRead(self, amount: int, offset: int) -> bytes:
        if (expected := self._vfs.wal_checksums.get(offset)) is None:
            return super().xRead(amount, offset)  # A header, read only to be written again.
        if zlib.crc32(page := self._read_page(offset)) != expected:
            self._vfs.fail(DamagedError("a page in the state's WAL fails its checksum"))
        return page[:amount]

    def xWrite(self, data: Any, offset: int) -> None:
        super().xWrite(data, offset)
        if len(data) == PAGE_SIZE:
            self._vfs.wal_checksums[offset] = zlib.crc32(data)
            self._vfs.uncommitted.add(offset)
        elif offset:
            assert len(data) == _FRAME_HEADER_BYTES
            self._vfs.wal_numbers[offset + _FRAME_HEADER_BYTES] = int.from_bytes(data[:4]) - 1

    def xSync(self, flags: int) -> None:
        """SQLite would sync each new WAL's header, on the node's thread. A checkpoint suffices."""
