"""Shares out the node's time: a few milliseconds of clients' work in each turn of the loop.

So heartbeats and the log never wait for long. Tokens that have work waiting take turns, and one
whose job overruns pays the time back before its next (deficit round robin).
"""

from collections import OrderedDict, deque
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.delivery.accounts import Account

Job = Callable[[], object]

TURN_SECONDS = 0.005
# What a job is taken to cost after it has returned, in the transport that it has woken.
_JOB_SECONDS = 20e-6
_SECONDS_PER_BYTE = 5e-9


class Budget:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting = OrderedDict[Account, deque[Job]]()
        self._spent = self._extra = 0.0
        self._is_scheduled = self._is_running = False

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def run(self, account: Account, job: Job) -> None:
        """At once, if this turn has time left and the token has nothing waiting."""
        is_free = account.debt_seconds <= 0 and account not in self._waiting
        if is_free and self._spent < TURN_SECONDS and not self._is_running:
            account.debt_seconds = max(0, self._time(job) - TURN_SECONDS)
            # The next turn starts afresh. A small amount is carried over, to spare a callback.
            if self._spent >= TURN_SECONDS / 2:
                self._schedule()
        else:
            self.defer(account, job)

    def defer(self, account: Account, job: Job) -> None:
        if (jobs := self._waiting.get(account)) is None:
            jobs = self._waiting[account] = deque()
        jobs.append(job)
        self._schedule()

    def charge(self, size: int) -> None:
        """From a job, for bytes that a transport has yet to copy."""
        self._extra += size * _SECONDS_PER_BYTE

    def _schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._clock.call_later(0, self._take_turn)

    def _take_turn(self) -> None:
        waiting, self._spent = self._waiting, 0.0
        quantum = TURN_SECONDS / (len(waiting) or 1)
        for _ in range(len(waiting)):
            account, jobs = next(iter(waiting.items()))
            account.debt_seconds -= quantum
            while jobs and account.debt_seconds < 0:
                account.debt_seconds += self._time(jobs.popleft())
            if jobs:
                waiting.move_to_end(account)
            else:
                del waiting[account]
                account.debt_seconds = max(0, account.debt_seconds)
            if self._spent >= TURN_SECONDS:
                break
        self._is_scheduled = False
        if waiting or self._spent >= TURN_SECONDS / 2:
            self._schedule()

    def _time(self, job: Job) -> float:
        started, self._extra, self._is_running = self._clock.now(), _JOB_SECONDS, True
        job()
        self._is_running = False
        self._spent += (seconds := self._clock.now() - started + self._extra)
        return seconds
