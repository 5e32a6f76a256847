"""Bounds the writes in flight, and their share of the node's time.

Waking every connection for every event fills the event loop with small writes, and publishers
starve. Here a few connections write at a time. The others wait, and their events accumulate
into one larger write each. If over 16 connections still wait after a round, all writes pause for
as long as the round took, which lets the log run and makes the next round's writes larger still.
"""

from collections import OrderedDict
from typing import Protocol

from raftcast.core.clock import Clock

WRITES_IN_FLIGHT = 8
# A write that takes longer is waiting for its client, and gives its slot back.
SLOT_SECONDS = 0.005
BACKLOG_CONNECTIONS = 2 * WRITES_IN_FLIGHT
LONGEST_PAUSE_SECONDS = 0.1


class Writer(Protocol):
    def start_turn(self) -> None: ...


class Pacer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._queue: OrderedDict[Writer, None] = OrderedDict()
        self._started_at: dict[Writer, float] = {}
        self._timer_is_set = self._is_paused = False
        self._round_size = self._round_turns_left = 0
        self._round_started_at = 0.0

    @property
    def is_backlogged(self) -> bool:
        return len(self._queue) > BACKLOG_CONNECTIONS

    def request(self, writer: Writer) -> None:
        self._queue[writer] = None
        self._fill_slots()

    def release(self, writer: Writer) -> None:
        """The writer needs neither its slot nor its place in the queue."""
        self._queue.pop(writer, None)
        self._started_at.pop(writer, None)
        self._fill_slots()

    def _fill_slots(self) -> None:
        while self._queue and len(self._started_at) < WRITES_IN_FLIGHT and not self._is_paused:
            now = self._clock.now()
            if not self._round_turns_left:
                self._round_size = self._round_turns_left = len(self._queue)
                self._round_started_at = now
            writer, _ = self._queue.popitem(last=False)
            self._started_at[writer] = now
            self._round_turns_left = min(self._round_turns_left - 1, len(self._queue))
            if (
                not self._round_turns_left
                and self._round_size > BACKLOG_CONNECTIONS
                and self.is_backlogged
            ):
                self._is_paused = True
                pause = min(now - self._round_started_at, LONGEST_PAUSE_SECONDS)
                self._clock.call_later(pause, self._resume)
            writer.start_turn()
        if self._queue and not self._timer_is_set:
            self._timer_is_set = True
            self._clock.call_later(SLOT_SECONDS, self._reclaim_slots)

    def _resume(self) -> None:
        self._is_paused = False
        self._fill_slots()

    def _reclaim_slots(self) -> None:
        self._timer_is_set = False
        cutoff = self._clock.now() - SLOT_SECONDS
        self._started_at = {writer: at for writer, at in self._started_at.items() if at > cutoff}
        self._fill_slots()
