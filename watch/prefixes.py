"""The prefixes that this node's watch_all subscribers follow, and whom a change wakes."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable

# All are woken this often, so that a quiet prefix's cursor stays within what is retained.
WAKE_POSITIONS = 4096


def topic_of(prefix: str) -> Hashable:
    return "prefix", prefix


class WatchedPrefixes:
    def __init__(self, wake: Callable[[Hashable], None]) -> None:
        self._wake = wake
        self._by_length: dict[int, Counter[str]] = {}
        self._all_woken_at = 0

    def add(self, prefix: str) -> None:
        self._by_length.setdefault(len(prefix), Counter())[prefix] += 1

    def remove(self, prefix: str) -> None:
        counts = self._by_length[len(prefix)]
        counts[prefix] -= 1
        if not counts[prefix]:
            del counts[prefix]
        if not counts:
            del self._by_length[len(prefix)]

    def announce(self, changed: Collection[str], position: int) -> None:
        if wakes_all := position - self._all_woken_at >= WAKE_POSITIONS:
            self._all_woken_at = position
        for length, watched in self._by_length.items():
            for prefix in watched if wakes_all else (name[:length] for name in changed):
                if prefix in watched:
                    self._wake(topic_of(prefix))
