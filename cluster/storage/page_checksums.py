"""A checksum for each page of a database, kept in memory and in a file beside it.

SQLite passes a flipped bit on as data. Checksums on pages cover every table and index, future ones
too. Kept apart from their pages, they also show a write that was lost or went to the wrong place.

The file has a record of all pages, and then one for each commit with the pages that it wrote. It is
synced before each checkpoint, so it always describes what the database's own file holds.
"""

import hashlib
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence

from raftcast.cluster.storage.disk import Files, read_or_damage, replace_file
from raftcast.cluster.storage.records import intact_bodies, with_checksum
from raftcast.core.errors import DamagedError

PAGE_SIZE = 4096
_EMPTY_PAGE = zlib.crc32(bytes(PAGE_SIZE))
_WORD_BYTES = 4


def checksums_file(database: str) -> str:
    return f"{database.removesuffix('.db')}.sums"


def split_pages(data: bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[start : start + PAGE_SIZE] for start in range(0, len(data), PAGE_SIZE))


def runs_of(numbers: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each run of consecutive numbers, where it starts and ends in the sequence."""
    start = 0
    for end in range(1, len(numbers) + 1):
        if end == len(numbers) or numbers[end] != numbers[end - 1] + 1:
            yield start, end
            start = end


def _pack(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def _unpack(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // _WORD_BYTES}I", data)


class PageChecksums:
    """Pages are numbered from 0."""

    def __init__(self, values: Iterable[int] = ()) -> None:
        self.values = array("I", values)

    def __len__(self) -> int:
        return len(self.values)

    def set(self, number: int, checksum: int) -> None:
        if number >= len(self.values):
            self.values.extend([_EMPTY_PAGE] * (number + 1 - len(self.values)))
        self.values[number] = checksum

    def verify(self, number: int, page: bytes | memoryview) -> None:
        if number >= len(self.values) or zlib.crc32(page) != self.values[number]:
            raise DamagedError(f"page {number + 1} of the state fails its checksum")

    def digest(self) -> bytes:
        return hashlib.sha256(_pack(self.values)).digest()

    def read_pages(self, disk: Files, name: str, numbers: Sequence[int]) -> bytes:
        """Raises unless each is intact."""
        pieces = []
        for start, end in runs_of(numbers):
            size = (end - start) * PAGE_SIZE
            piece = read_or_damage(disk, name, numbers[start] * PAGE_SIZE, size)
            pieces.append(piece.ljust(size, b"\0"))
        data = b"".join(pieces)
        for number, page in zip(numbers, split_pages(data), strict=True):
            self.verify(number, page)
        return data

    def write_pages(self, disk: Files, name: str, numbers: Sequence[int], data: bytes) -> None:
        for start, end in runs_of(numbers):
            disk.write(name, numbers[start] * PAGE_SIZE, data[start * PAGE_SIZE : end * PAGE_SIZE])
        for number, page in zip(numbers, split_pages(data), strict=True):
            self.set(number, zlib.crc32(page))


def compute_checksums(disk: Files, name: str) -> PageChecksums:
    checksums = PageChecksums()
    while data := disk.read(name, len(checksums) * PAGE_SIZE, 256 * PAGE_SIZE):
        checksums.values.extend(map(zlib.crc32, split_pages(data)))
    return checksums


class ChecksumFile:
    """A commit's number is in the database too, which tells how many of the records it has."""

    def __init__(self, disk: Files, database: str) -> None:
        self._disk, self._name = disk, checksums_file(database)
        self._written = 0, 0  # Its size and its checksum, which the bulk lane reads together.
        self._is_damaged = False

    def exists(self) -> bool:
        return self._name in self._disk.names()

    def load(self, commit: int) -> PageChecksums | None:
        """As of that commit, if there is a record of it."""
        checksums = None
        for found, *numbers in map(_unpack, intact_bodies(self._disk.read(self._name))):
            if checksums is None:
                checksums = PageChecksums(numbers)
            else:
                for number, checksum in zip(numbers[::2], numbers[1::2], strict=True):
                    checksums.set(number, checksum)
            if found == commit:
                return checksums
        return None

    def rewrite(self, commit: int, checksums: PageChecksums) -> None:
        record = with_checksum(_pack([commit]) + _pack(checksums.values))
        replace_file(self._disk, self._name, record)
        self._written, self._is_damaged = (len(record), zlib.crc32(record)), False

    def append(self, commit: int, checksums: PageChecksums, written: Iterable[int]) -> None:
        pairs = [each for number in written for each in (number, checksums.values[number])]
        (end, so_far), record = self._written, with_checksum(_pack([commit, *pairs]))
        self._disk.write(self._name, end, record)
        self._written = end + len(record), zlib.crc32(record, so_far)

    def scan(self) -> bool:
        end, expected = self._written
        self._is_damaged = zlib.crc32(read_or_damage(self._disk, self._name, 0, end)) != expected
        return not self._is_damaged

    def sync(self) -> None:
        self._disk.sync(self._name)

    def shorten(self, commit: int, checksums: PageChecksums) -> None:
        """Rewriting it at every checkpoint would make those cost more as the state grows."""
        if self._is_damaged or self._written[0] > 2 * _WORD_BYTES * len(checksums):
            self.rewrite(commit, checksums)
