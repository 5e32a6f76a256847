"""The journal on disk: checksummed records, one for each sync, and a mark.

A record that is cut short or fails its checksum is either a write that a crash interrupted, of
which nobody was told, or damage to something that was promised. The mark tells them apart. It
holds the number of the last synced record, in a file of its own, and is written after the sync:
so it may be behind, but is never ahead. Syncing it too would double the cost of a commit, so that
is done once a second, and a power cut can put it back by that much.
"""

import struct
import zlib
from collections.abc import Iterator

from raftcast.cluster.disk import Disk, replace_file
from raftcast.protos.log_pb2 import JournalRecord

JOURNAL_FILE = "journal"
MARK_FILE = "journal.mark"

# Zeros written ahead. A sync that does not grow the file need not wait for the file system's log.
_RESERVE_BYTES = 16_384
_WORD = struct.Struct("<I")
_SEQUENCE = struct.Struct("<Q")


class DamagedError(Exception):
    """Something that this node had stored is gone."""


def _seal(body: bytes) -> bytes:
    sized = _WORD.pack(len(body)) + body
    return _WORD.pack(zlib.crc32(sized)) + sized


def _unseal(data: bytes) -> Iterator[bytes]:
    """Yield each body, up to the first that is not intact."""
    view, offset = memoryview(data), 0
    while offset + 2 * _WORD.size <= len(data):
        (checksum,) = _WORD.unpack_from(data, offset)
        (size,) = _WORD.unpack_from(data, offset + _WORD.size)
        start = offset + 2 * _WORD.size
        if zlib.crc32(view[offset + _WORD.size : start + size]) != checksum:
            return
        yield data[start : start + size]
        offset = start + size


class JournalFile:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._end = self._file_size = 0
        marks = _unseal(self._read(MARK_FILE))
        self._sequence: int = next((_SEQUENCE.unpack(mark)[0] for mark in marks), 0)

    def load(self) -> list[JournalRecord]:
        records = [JournalRecord.FromString(body) for body in _unseal(self._read(JOURNAL_FILE))]
        if not records:
            raise DamagedError("the journal is missing or unreadable")
        if records[-1].sequence < self._sequence:
            raise DamagedError(
                f"the journal is intact up to record {records[-1].sequence}, "
                f"but record {self._sequence} had been synced"
            )
        self._sequence = records[-1].sequence
        return records

    def store(self, record: JournalRecord, *, rewrite: bool) -> None:
        """Make `record` durable. The first call must rewrite, which drops any torn tail."""
        self._sequence += 1
        record.sequence = self._sequence
        data = _seal(record.SerializeToString())
        offset = 0 if rewrite else self._end
        self._end = offset + len(data)
        if rewrite or self._end > self._file_size:
            data += bytes(_RESERVE_BYTES)
            self._file_size = offset + len(data)
        if rewrite:
            replace_file(self._disk, JOURNAL_FILE, data)
        else:
            self._disk.write(JOURNAL_FILE, offset, data)
            self._disk.sync(JOURNAL_FILE)
        self._disk.write(MARK_FILE, 0, _seal(_SEQUENCE.pack(self._sequence)))

    def sync_mark(self) -> None:
        self._disk.sync(MARK_FILE)

    def _read(self, name: str) -> bytes:
        return self._disk.read(name) if name in self._disk.names() else b""
