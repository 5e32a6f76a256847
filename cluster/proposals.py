"""This node's commands on their way into the log.

All that is waiting goes into one batch, and one batch is in flight at a time. That keeps their
order, bounds what a leader holds, and makes batches grow with the load. The outcome comes only
from seeing the batch applied here.
"""

import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from raftcast.cluster.tuning import MAX_ENTRY_BYTES, Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch

Outcome = bytes | RaftcastError
# Gets an outcome for each command, or one error if they may or may not have committed.
# A command of several writes may have a list of outcomes.
Outcomes = Sequence[Outcome | list[Outcome]]
Done = Callable[[Outcomes | RaftcastError], None]

_COMMAND_OVERHEAD_BYTES = 8
_ROWS_PER_COMMAND = 10
_MAX_BATCH_BYTES = MAX_ENTRY_BYTES - 128  # Leaves space for a batch's other fields.


def is_batch(payload: bytes) -> bool:
    """An entry that this release cannot read would stop every node, at every start."""
    try:
        return 0 < Batch.FromString(payload).format <= FORMAT_VERSION
    except DecodeError:
        return False


@dataclass(slots=True)
class _Proposal:
    """With no commands it is a read barrier."""

    commands: Sequence[bytes]
    done: Done
    size: int
    rows: int
    made_at: float
    weight: int  # Its writes, and at least 1.


@dataclass(slots=True)
class _BatchInFlight:
    id: bytes
    term: int
    proposals: list[_Proposal]
    sent_at: float


class Proposals:
    def __init__(
        self, clock: Clock, rng: random.Random, tuning: Tuning, committed: Callable[[float], None]
    ) -> None:
        self._clock, self._tuning, self._committed = clock, tuning, committed
        self._process_id, self._batch_count = rng.randbytes(12), 0
        self._waiting: deque[_Proposal] = deque()
        self._in_flight: _BatchInFlight | None = None
        self._weight = self._size = 0

    @property
    def in_flight(self) -> bool:
        return self._in_flight is not None

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_empty(self) -> bool:
        """Nobody is waiting for an outcome."""
        return not self._weight

    def add(self, commands: Sequence[bytes], done: Done, rows: int, writes: int) -> None:
        size = sum(len(command) + _COMMAND_OVERHEAD_BYTES for command in commands)
        proposal = _Proposal(
            commands, done, size, rows, self._clock.now(), max(1, len(commands), writes)
        )
        if size > _MAX_BATCH_BYTES:
            raise LimitExceeded(f"a batch of writes is limited to {_MAX_BATCH_BYTES:,} bytes")
        if (
            self._weight + proposal.weight > self._tuning.queued_commands
            or self._size + size > self._tuning.queued_bytes
        ):
            raise Unavailable("this node's queue of requests is full")
        self._weight += proposal.weight
        self._size += size
        self._waiting.append(proposal)

    def take_batch(self, term: int, log_format: int) -> Batch:
        """Make the next batch, for the leader of `term`. A proposal is never split."""
        self._batch_count += 1
        batch = Batch(format=log_format, id=self._process_id + self._batch_count.to_bytes(8))
        taken: list[_Proposal] = []
        size = weight = 0
        while self._waiting:
            size += self._waiting[0].size
            weight += self._waiting[0].weight + self._waiting[0].rows // _ROWS_PER_COMMAND
            if taken and (size > _MAX_BATCH_BYTES or weight > self._tuning.entry_commands):
                break
            taken.append(self._waiting.popleft())
            batch.commands.extend(taken[-1].commands)
        self._in_flight = _BatchInFlight(batch.id, term, taken, self._clock.now())
        return batch

    def is_own(self, batch: Batch) -> bool:
        return self._in_flight is not None and self._in_flight.id == batch.id

    def resolve(self, outcomes: Outcomes) -> None:
        """The batch in flight has been applied."""
        now, start = self._clock.now(), 0
        for proposal in self._take_in_flight():
            end = start + len(proposal.commands)
            if proposal.commands:
                self._committed(now - proposal.made_at)
            self._finish(proposal, outcomes[start:end])
            start = end

    def on_applied_term(self, term: int) -> None:
        """A batch enters the log only in the term it was sent in. After that it can be resent."""
        if self._in_flight and self._in_flight.term < term:
            self._waiting.extendleft(reversed(self._take_in_flight()))

    def fail_in_flight_as_unknown(self, reason: str) -> None:
        """The batch in flight may or may not commit. Only its read barriers can be resent."""
        proposals = self._take_in_flight()
        self._waiting.extendleft(reversed([p for p in proposals if not p.commands]))
        self._fail([p for p in proposals if p.commands], reason)

    def fail_all(self, reason: str) -> None:
        proposals = [*self._take_in_flight(), *self._waiting]
        self._waiting.clear()
        self._fail(proposals, reason)

    def expire(self) -> None:
        timeout = self._tuning.proposal_timeout_seconds
        cutoff, reason = self._clock.now() - timeout, f"no quorum answered in {timeout:g} s"
        if self._in_flight and self._in_flight.sent_at < cutoff:
            self.fail_in_flight_as_unknown(reason)
        while self._waiting and self._waiting[0].made_at < cutoff:
            self._fail([self._waiting.popleft()], reason)

    def _take_in_flight(self) -> list[_Proposal]:
        flight, self._in_flight = self._in_flight, None
        return flight.proposals if flight else []

    def _fail(self, proposals: Iterable[_Proposal], reason: str) -> None:
        for proposal in proposals:
            self._finish(proposal, Unavailable(reason))

    def _finish(self, proposal: _Proposal, result: Outcomes | RaftcastError) -> None:
        self._weight -= proposal.weight
        self._size -= proposal.size
        proposal.done(result)
