"""The newest changes of all documents, in memory, each encoded as it is sent."""

from collections import deque
from collections.abc import Iterator

from raftcast.core import limits
from raftcast.core.errors import FatalError


class _Tail:
    """One document's changes. The first `evicted` are empty, until they are half of the list."""

    __slots__ = ("changes", "evicted", "name", "next_version")

    def __init__(self, name: str, next_version: int) -> None:
        self.name, self.next_version = name, next_version
        self.changes: list[bytes] = []
        self.evicted = 0


class RecentEvents:
    def __init__(self, max_events: int) -> None:
        self._max_events = max_events
        self._tails: dict[str, _Tail] = {}
        self._arrivals: deque[_Tail] = deque()
        self._size = 0

    def add(self, name: str, version: int, change: bytes) -> None:
        """`trim` must follow, before anything is read."""
        if (tail := self._tails.get(name)) is None:
            tail = self._tails[name] = _Tail(name, version)
        if version != tail.next_version:
            raise FatalError(f"version {version} of {name} came in place of {tail.next_version}")
        tail.next_version = version + 1
        tail.changes.append(change)
        self._arrivals.append(tail)
        self._size += len(change)

    def trim(self) -> None:
        arrivals, size = self._arrivals, self._size
        while len(arrivals) > self._max_events or size > limits.RECENT_EVENTS_BYTES:
            tail = arrivals.popleft()
            changes, index = tail.changes, tail.evicted
            size -= len(changes[index])
            changes[index] = b""
            tail.evicted = index = index + 1
            if 2 * index >= len(changes):
                del changes[:index]
                tail.evicted = 0
                if not changes:
                    del self._tails[tail.name]
        self._size = size

    def holds(self, name: str, version: int) -> bool:
        """If so, it holds every later version too."""
        tail = self._tails.get(name)
        return (
            tail is not None and 0 < tail.next_version - version <= len(tail.changes) - tail.evicted
        )

    def starting_at(self, name: str, version: int) -> Iterator[bytes]:
        tail = self._tails[name]
        return map(tail.changes.__getitem__, range(version - tail.next_version, 0))
