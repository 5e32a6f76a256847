"""Time that every node agrees on, because it travels in the log.

The leader adds the time elapsed on its monotonic clock, up to a limit, to the last value applied.
So log time stops while there is no leader or the leader is suspended: it may run slow, but never
jumps. Seeing it advance is also how a node knows that it is in touch with a quorum.
"""

import math
from collections.abc import Callable

from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock


class LogTimeSource:
    def __init__(self, clock: Clock, tuning: Tuning) -> None:
        self._clock, self._period = clock, tuning.log_time_seconds
        self._longest_step = tuning.log_time_step_seconds
        self._term, self._proposed_at = 0, -math.inf

    def due(self, term: int) -> bool:
        return term != self._term or self._clock.now() - self._proposed_at >= self._period

    def take(self, term: int, applied_ms: int) -> int:
        now = self._clock.now()
        passed = min(now - self._proposed_at, self._longest_step) if term == self._term else 0
        self._term, self._proposed_at = term, now
        return applied_ms + max(1, round(passed * 1000))


class QuorumContact:
    """Whether this node is in touch with a quorum. `changed` is called at each change.

    Old entries carry log time too, so only applying one of its own batches establishes contact.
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
            self.lose()

    def lose(self) -> None:
        self.is_current = False
        self._changed(False)
