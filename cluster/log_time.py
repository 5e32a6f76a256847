"""Time that every node agrees on, because it travels in the log.

The leader proposes it from its monotonic clock, carrying on from the last value applied. It
stands still while there is no leader, so ages may run slow but never jump. Seeing it advance is
also how a node knows that it is in touch with a quorum.
"""

import math
from collections.abc import Callable

from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock


class LogTimeSource:
    def __init__(self, clock: Clock, tuning: Tuning) -> None:
        self._clock, self._period = clock, tuning.log_time_seconds
        self._term, self._offset_ms = 0, 0
        self._proposed_at = -math.inf

    def due(self, term: int) -> bool:
        return term != self._term or self._clock.now() - self._proposed_at >= self._period

    def take(self, term: int, applied_ms: int) -> int:
        self._proposed_at = self._clock.now()
        now_ms = int(self._proposed_at * 1000)
        if term != self._term or now_ms + self._offset_ms <= applied_ms:
            self._term, self._offset_ms = term, applied_ms + 1 - now_ms
        return now_ms + self._offset_ms


class QuorumContact:
    """Whether this node is in touch with a quorum. `changed` hears of each change.

    Old entries carry log time too, so it is gained only by applying a batch of the node's own.
    """

    def __init__(self, clock: Clock, tuning: Tuning, changed: Callable[[bool], None]) -> None:
        self._clock, self._limit, self._changed = clock, tuning.out_of_touch_seconds, changed
        self._confirmed_at = -math.inf
        self.is_current = False

    def on_own_batch(self) -> None:
        if not self.is_current:
            self._confirmed_at, self.is_current = self._clock.now(), True
            self._changed(True)

    def on_log_time(self) -> None:
        self._confirmed_at = self._clock.now()

    def check(self) -> None:
        if self.is_current and self._clock.now() - self._confirmed_at > self._limit:
            self.is_current = False
            self._changed(False)
