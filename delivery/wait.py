"""A subscription that waits for one thing, such as a lock, and ends with it."""

from collections.abc import Callable, Hashable

from raftcast.delivery.subscription import Cursor, Reading


class Wait(Cursor):
    """`poll` runs at first, and each time the topic is woken, until it gives the last notice."""

    __slots__ = ("_is_new", "_poll", "_topic")
    kind = "wait"

    def __init__(self, topic: Hashable, poll: Callable[[], bytes | None]) -> None:
        self._topic, self._poll, self._is_new = topic, poll, True

    @property
    def topic(self) -> Hashable:
        return self._topic

    def has_more(self) -> bool:
        return self._is_new

    def read(self) -> Reading | None:
        is_new, self._is_new = self._is_new, False
        if (notice := self._poll()) is not None:
            return Reading([notice], 1, len(notice), is_last=True)
        return Reading([], 0, 0) if is_new else None

    def keepalive(self) -> bytes:
        return b""
