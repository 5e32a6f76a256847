"""Acknowledges for clients whose messages count as received once written."""

import itertools
from collections.abc import Callable, Sequence

from raftcast.cluster.proposals import Done, Outcomes
from raftcast.core.clock import Clock
from raftcast.core.errors import RaftcastError
from raftcast.protos.log_pb2 import Acknowledgements, Command

_BATCH_MEMBERS = 500  # A few milliseconds to apply.
_RETRY_SECONDS = 0.5
_FAN_OUT_POLL_SECONDS = 0.25
_FAN_OUT_POLLS = 8


class AutoAcks:
    """One batch is in flight, and only the newest seq for each member waits behind it.

    Applying them would slow a large fan-out, so they wait up to 2 s while `is_backlogged`.
    """

    def __init__(
        self,
        propose: Callable[[Sequence[bytes], Done], None],
        clock: Clock,
        is_backlogged: Callable[[], bool],
    ) -> None:
        self._propose, self._clock, self._is_backlogged = propose, clock, is_backlogged
        self._waiting: dict[tuple[str, str], int] = {}
        self._is_busy = False

    def add(self, room: str, identity: str, seq: int) -> None:
        if self._waiting.setdefault((room, identity), seq) < seq:
            self._waiting[room, identity] = seq
        if not self._is_busy:
            self._send_after_fan_out(_FAN_OUT_POLLS)

    def _send_after_fan_out(self, polls_left: int) -> None:
        if polls_left and self._is_backlogged():
            self._is_busy = True
            self._clock.call_later(
                _FAN_OUT_POLL_SECONDS, lambda: self._send_after_fan_out(polls_left - 1)
            )
        else:
            self._send()

    def _send(self) -> None:
        members = list(itertools.islice(self._waiting, _BATCH_MEMBERS))
        batch = {member: self._waiting.pop(member) for member in members}
        self._is_busy = bool(batch)
        if not batch:
            return

        def done(result: Outcomes | RaftcastError) -> None:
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
