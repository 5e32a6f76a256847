"""Recent reads of history, shared by the watchers that are at the same version."""

from collections import OrderedDict
from typing import NamedTuple

from raftcast.core import limits
from raftcast.delivery.subscription import Reading

_KEPT_BYTES = 4 * limits.MIB
_ENTRY_BYTES = 1024  # Its objects, and the names in its key.

# A document, the version to read after, a prefix, and whether the watcher acts on `removed`.
Key = tuple[str, int, str, bool]


class CachedRead(NamedTuple):
    reading: Reading
    last_version: int


class ReadCache:
    def __init__(self) -> None:
        self._reads: OrderedDict[Key, CachedRead] = OrderedDict()
        self._size = 0

    def find(self, key: Key, newest_version: int) -> CachedRead | None:
        """A cached read is dropped if a new one would return more versions."""
        read = self._reads.get(key)
        if read and read.last_version < newest_version and not _is_full(read):
            self._size -= _weight(self._reads.pop(key))
            return None
        return read

    def add(self, key: Key, read: CachedRead) -> None:
        self._reads[key] = read
        self._size += _weight(read)
        while self._size > _KEPT_BYTES:
            self._size -= _weight(self._reads.popitem(last=False)[1])


def _is_full(read: CachedRead) -> bool:
    return read.reading.scanned_bytes >= limits.RUN_BYTES


def _weight(read: CachedRead) -> int:
    return read.reading.scanned_bytes + _ENTRY_BYTES
