"""The newest events of all documents, in memory, already in the form in which they are sent."""

import bisect
from collections import deque
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import FatalError
from raftcast.core.wire import message_field
from raftcast.protos.watch_pb2 import Changes


class Span(NamedTuple):
    """Consecutive versions, encoded as the `changes` of a Changes message."""

    encoded: bytes
    last_version: int


def encode_for_run(change: bytes) -> bytes:
    return message_field(Changes.CHANGES_FIELD_NUMBER, change)


class _Tail:
    """One document's events end to end, so that any run of them is a single slice."""

    __slots__ = ("buffer", "evicted", "first_version", "name", "offsets")

    def __init__(self, name: str, first_version: int) -> None:
        self.name, self.first_version = name, first_version
        self.buffer = bytearray()
        # Where each event starts and the last one ends. The first `evicted` are no longer used.
        self.offsets = [0]
        self.evicted = 0

    @property
    def next_version(self) -> int:
        return self.first_version + len(self.offsets) - 1 - self.evicted

    def append(self, event: bytes) -> None:
        self.buffer += event
        self.offsets.append(self.offsets[-1] + len(event))

    def evict(self) -> int:
        size = self.offsets[self.evicted + 1] - self.offsets[self.evicted]
        del self.buffer[:size]
        self.first_version += 1
        self.evicted += 1
        if 2 * self.evicted > len(self.offsets):
            del self.offsets[: self.evicted]
            self.evicted = 0
        return size

    def run_from(self, version: int) -> Span:
        offsets, origin = self.offsets, self.offsets[self.evicted]
        start = self.evicted + version - self.first_version
        end = bisect.bisect_left(
            offsets, offsets[start] + limits.RUN_BYTES, start, len(offsets) - 1
        )
        encoded = bytes(self.buffer[offsets[start] - origin : offsets[end] - origin])
        return Span(encoded, version + end - start - 1)


class RecentEvents:
    def __init__(self, max_events: int) -> None:
        self._max_events = max_events
        self._tails: dict[str, _Tail] = {}
        self._arrivals: deque[_Tail] = deque()
        self._size = 0

    def add(self, name: str, version: int, change: bytes) -> None:
        tail = self._tails.get(name) or self._tails.setdefault(name, _Tail(name, version))
        if version != tail.next_version:
            raise FatalError(f"version {version} of {name} came in place of {tail.next_version}")
        event = encode_for_run(change)
        tail.append(event)
        self._arrivals.append(tail)
        self._size += len(event)
        while len(self._arrivals) > self._max_events or self._size > limits.RECENT_EVENTS_BYTES:
            oldest = self._arrivals.popleft()
            self._size -= oldest.evict()
            if not oldest.buffer:
                del self._tails[oldest.name]

    def holds(self, name: str, version: int) -> bool:
        """If so, it holds every later version too."""
        tail = self._tails.get(name)
        return tail is not None and tail.first_version <= version < tail.next_version

    def run_from(self, name: str, version: int) -> Span:
        return self._tails[name].run_from(version)
