"""Sends a large frame in parts, which the node answers one by one.

A ping waits behind all that was written before it, so on a slow link a large frame would make a
healthy node look dead. Parts grow while they are answered quickly, so a fast link soon has none.
"""

import time
from collections import deque

from raftcast.core import limits
from raftcast.protos.session_pb2 import FramePart

_FIRST_BYTES = 16 * limits.KIB  # Half a second at 250 kbit/s.
_QUICK_SECONDS = 0.4
_IN_FLIGHT = 2
_WHOLE_UP_TO_PARTS = 4


class Parts:
    """Those of one stream."""

    __slots__ = ("_in_flight", "_size", "most_whole", "rest")

    def __init__(self) -> None:
        self._size, self.most_whole = _FIRST_BYTES, _WHOLE_UP_TO_PARTS * _FIRST_BYTES
        self.rest = memoryview(b"")  # Of the frame under way.
        self._in_flight: deque[tuple[int, float]] = deque()  # Each one's size, and when it left.

    def take(self) -> FramePart | None:
        """The next, if it may be sent now."""
        if len(self._in_flight) == _IN_FLIGHT:
            return None
        data, self.rest = bytes(self.rest[: self._size]), self.rest[self._size :] or memoryview(b"")
        self._in_flight.append((len(data), time.monotonic()))
        return FramePart(data=data, last=not self.rest)

    def on_answered(self) -> None:
        size, sent_at = self._in_flight.popleft()
        is_quick = time.monotonic() - sent_at < _QUICK_SECONDS
        if is_quick and size == self._size and self.most_whole <= limits.MAX_FRAME_BYTES:
            self._size, self.most_whole = 2 * self._size, 2 * self.most_whole
