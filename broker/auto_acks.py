"""Acknowledges for clients whose messages count as received once written."""

import itertools
from collections.abc import Callable, Sequence

from raftcast.cluster.proposals import Done, Outcome
from raftcast.core.clock import Clock
from raftcast.core.errors import RaftcastError
from raftcast.protos.log_pb2 import Acknowledgements, Command

_BATCH_SEATS = 500  # A few milliseconds to apply.
_RETRY_SECONDS = 0.5
_CROWD_POLL_SECONDS = 0.25
_CROWD_POLLS = 8


class AutoAcks:
    """One batch is in flight, and only the newest seq for each seat waits behind it.

    Applying them would slow the rest of a large fan-out, so they wait up to 2 s while `is_crowded`.
    """

    def __init__(
        self,
        propose: Callable[[Sequence[bytes], Done], None],
        clock: Clock,
        is_crowded: Callable[[], bool],
    ) -> None:
        self._propose, self._clock, self._is_crowded = propose, clock, is_crowded
        self._waiting: dict[tuple[str, str], int] = {}
        self._is_busy = False

    def add(self, room: str, identity: str, seq: int) -> None:
        self._waiting[room, identity] = max(seq, self._waiting.get((room, identity), 0))
        if not self._is_busy:
            self._send_after_crowd(_CROWD_POLLS)

    def _send_after_crowd(self, polls_left: int) -> None:
        if polls_left and self._is_crowded():
            self._is_busy = True
            self._clock.call_later(
                _CROWD_POLL_SECONDS, lambda: self._send_after_crowd(polls_left - 1)
            )
        else:
            self._send()

    def _send(self) -> None:
        seats = list(itertools.islice(self._waiting, _BATCH_SEATS))
        batch = {seat: self._waiting.pop(seat) for seat in seats}
        self._is_busy = bool(batch)
        if not batch:
            return

        def done(result: Sequence[Outcome] | RaftcastError) -> None:
            if isinstance(result, RaftcastError):
                for (room, identity), seq in batch.items():
                    self.add(room, identity, seq)
                self._clock.call_later(_RETRY_SECONDS, self._send)
            else:
                self._send()

        acks = Acknowledgements()
        for (room, identity), seq in batch.items():
            acks.seats.add(room=room, identity=identity, seq=seq)
        try:
            self._propose([Command(auto_acks=acks).SerializeToString()], done)
        except RaftcastError as error:
            done(error)
