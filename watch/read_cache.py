"""Recent reads of documents, encoded, for the next client that asks for the same.

A version never changes, so a key that names every version involved is never out of date.
"""

from collections import deque
from collections.abc import Hashable
from typing import Any

from raftcast.core import limits

_KEPT_BYTES = 4 * limits.MIB
_ENTRY_BYTES = 1024  # Its objects, and the names in its key.


class ReadCache:
    def __init__(self) -> None:
        self._reads: dict[Hashable, Any] = {}
        self._arrivals: deque[tuple[Hashable, int]] = deque()
        self._size = 0
        self.find = self._reads.get

    def add(self, key: Hashable, read: object, size: int) -> None:
        self._reads[key] = read
        self._arrivals.append((key, size + _ENTRY_BYTES))
        self._size += size + _ENTRY_BYTES
        while self._size > _KEPT_BYTES:
            key, size = self._arrivals.popleft()
            del self._reads[key]
            self._size -= size
