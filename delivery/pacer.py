"""Bounds the writes in flight, and their share of the node's time.

Waking every connection for every event fills the event loop with small writes, and publishers
starve. Here connections write in rounds, a few at a time. The others wait, and their events
accumulate into one larger write each. After a round of over 16 connections, all writes pause for as
long as it took, which lets the log run and makes the next round's writes larger still.
Within a round tokens take turns, so a token's one connection does not wait for another's thousands.
"""

from collections import deque
from typing import Protocol

from raftcast.core.clock import Clock
from raftcast.delivery.accounts import Account
from raftcast.delivery.write_batch import WriteBatch

WRITES_IN_FLIGHT = 8
# A write that takes longer is waiting for its client, and gives its slot back.
SLOT_SECONDS = 0.005
BACKLOG_CONNECTIONS = 2 * WRITES_IN_FLIGHT
LONGEST_PAUSE_SECONDS = 0.1
SLICE_SECONDS = 0.002  # Then the loop gets a turn, for the log and for requests.


class Writer(Protocol):
    account: Account
    sockets: int  # How many it writes to. This must not change while it is queued.

    def take_turn(self) -> bool:
        """Return whether it has begun a write that goes on. If so it will call `release`."""


class Pacer:
    def __init__(self, clock: Clock) -> None:
        self._clock, self.writes = clock, WriteBatch()
        self._queue = deque[Writer]()  # The first of each token.
        self._behind: dict[Account, deque[Writer] | None] = {}  # Its others. Most have none.
        self._queued = 0
        self._started_at: dict[Writer, float] = {}
        self._timer_is_set = False
        self._is_scheduled = False  # Also while it runs, and during a pause.
        self._round_size = self._round_turns_left = 0
        self._round_started_at = 0.0

    @property
    def is_backlogged(self) -> bool:
        return self._queued > BACKLOG_CONNECTIONS

    def queued_for(self, account: Account) -> int:
        return 1 + len(self._behind[account] or ()) if account in self._behind else 0

    def request(self, writer: Writer) -> None:
        """It must not be in the queue already."""
        if (account := writer.account) not in self._behind:
            self._behind[account] = None
            self._queue.append(writer)
        elif (others := self._behind[account]) is None:
            self._behind[account] = deque([writer])
        else:
            others.append(writer)
        self._queued += writer.sockets
        if not self._is_scheduled:
            self._schedule()

    def release(self, writer: Writer) -> None:
        """The writer no longer needs its slot."""
        self._started_at.pop(writer, None)
        if not self._is_scheduled:
            self._schedule()

    def _schedule(self) -> None:
        if self._queue and len(self._started_at) < WRITES_IN_FLIGHT:
            self._is_scheduled = True
            self._clock.call_later(0, self._give_turns)
        elif self._queue and not self._timer_is_set:
            self._timer_is_set = True
            self._clock.call_later(SLOT_SECONDS, self._reclaim_slots)

    def _give_turns(self) -> None:
        with self.writes:
            must_pause = self._give_turns_until(self._clock.now() + SLICE_SECONDS)
        if must_pause:
            pause = min(self._clock.now() - self._round_started_at, LONGEST_PAUSE_SECONDS)
            self._clock.call_later(pause, self._give_turns)
        else:
            self._is_scheduled = False
            self._schedule()

    def _give_turns_until(self, deadline: float) -> bool:
        """Return whether a large round has ended."""
        queue, behind, started_at = self._queue, self._behind, self._started_at
        while (
            queue and len(started_at) < WRITES_IN_FLIGHT and (now := self._clock.now()) < deadline
        ):
            if not self._round_turns_left:
                self._round_size = self._round_turns_left = self._queued
                self._round_started_at = now
            writer = queue.popleft()
            if others := behind[writer.account]:
                queue.append(others.popleft())
            else:
                del behind[writer.account]
            self._queued -= writer.sockets
            self._round_turns_left = max(0, self._round_turns_left - writer.sockets)
            if writer.take_turn():
                started_at[writer] = now
            if not self._round_turns_left and self._round_size > BACKLOG_CONNECTIONS:
                return True
        return False

    def _reclaim_slots(self) -> None:
        self._timer_is_set = False
        cutoff = self._clock.now() - SLOT_SECONDS
        self._started_at = {writer: at for writer, at in self._started_at.items() if at > cutoff}
        if not self._is_scheduled:
            self._schedule()
