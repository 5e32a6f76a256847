"""This node's commands on their way into the log.

What is waiting goes into one batch, and one batch is in flight at a time. That keeps each owner's
order, bounds what a leader holds, and makes batches grow with the load. When not all fits, owners
take turns. The outcome comes only from seeing the command applied here.
"""

import random
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from raftcast.cluster.tuning import MAX_ENTRY_BYTES, Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable
from raftcast.protos.log_pb2 import Batch

Outcome = bytes | RaftcastError
# Gets an outcome for each command, or one error if they may or may not have committed.
# A command of several writes may have a list of outcomes.
Outcomes = Sequence[Outcome | list[Outcome]]
Done = Callable[[Outcomes | RaftcastError], None]


class Postponed(NamedTuple):
    """In place of an outcome, which a later entry will give. See postponing.py."""

    ticket: int
    code: str = "postponed"


Applied = Outcome | list[Outcome] | Postponed

_COMMAND_OVERHEAD_BYTES = 8
_ROWS_PER_COMMAND = 10
PROCESS_ID_BYTES = 12
_MAX_BATCH_BYTES = MAX_ENTRY_BYTES - 128  # Leaves space for a batch's other fields.


@dataclass(slots=True, eq=False)
class _Proposal:
    """With no commands it is a read barrier."""

    commands: Sequence[bytes]
    done: Done
    size: int
    rows: int
    made_at: float
    weight: int  # Its writes, and at least 1.
    owner: Hashable
    outcomes: list[Any] = field(default_factory=list)
    postponed: int = 0  # How many of those are yet to come.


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
        self._process_id, self._batch_count = rng.randbytes(PROCESS_ID_BYTES), 0
        self._waiting = OrderedDict[Hashable, deque[_Proposal]]()
        self._postponed: dict[int, tuple[_Proposal, int]] = {}  # With the command's place in it.
        self._resolved_at = clock.now()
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

    def add(
        self, commands: Sequence[bytes], done: Done, rows: int, writes: int, owner: Hashable
    ) -> None:
        size = sum(len(command) + _COMMAND_OVERHEAD_BYTES for command in commands)
        proposal = _Proposal(
            commands, done, size, rows, self._clock.now(), max(1, len(commands), writes), owner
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
        self._waiting.setdefault(owner, deque()).append(proposal)

    def take_batch(self, term: int, log_format: int) -> Batch:
        """Make the next batch, for the leader of `term`. A proposal is never split."""
        self._batch_count += 1
        batch = Batch(format=log_format, id=self._process_id + self._batch_count.to_bytes(8))
        taken: list[_Proposal] = []
        size = weight = 0
        waiting = self._waiting
        while waiting:
            owner, queue = next(iter(waiting.items()))
            size += queue[0].size
            weight += queue[0].weight + queue[0].rows // _ROWS_PER_COMMAND
            if taken and (size > _MAX_BATCH_BYTES or weight > self._tuning.entry_commands):
                break
            taken.append(queue.popleft())
            batch.commands.extend(taken[-1].commands)
            if queue:
                waiting.move_to_end(owner)
            else:
                del waiting[owner]
        self._in_flight = _BatchInFlight(batch.id, term, taken, self._clock.now())
        return batch

    def is_in_flight(self, batch_id: bytes) -> bool:
        return self._in_flight is not None and self._in_flight.id == batch_id

    def is_own(self, batch: Batch) -> bool:
        return self.is_in_flight(batch.id)

    def resolve(self, outcomes: Sequence[Applied]) -> None:
        """The batch in flight has been applied."""
        now, start = self._clock.now(), 0
        self._resolved_at = now
        for proposal in self._take_in_flight():
            end = start + len(proposal.commands)
            proposal.outcomes = [*outcomes[start:end]]
            for place, outcome in enumerate(proposal.outcomes):
                if isinstance(outcome, Postponed):
                    self._postponed[outcome.ticket] = proposal, place
                    proposal.postponed += 1
            if proposal.commands:
                self._committed(now - proposal.made_at)
            if not proposal.postponed:
                self._finish(proposal, proposal.outcomes)
            start = end

    def resolve_postponed(self, ticket: int, outcome: Outcome | list[Outcome]) -> None:
        if ticket in self._postponed:
            proposal, place = self._postponed.pop(ticket)
            proposal.outcomes[place] = outcome
            proposal.postponed -= 1
            if not proposal.postponed:
                self._finish(proposal, proposal.outcomes)

    def on_applied_term(self, term: int) -> None:
        """A batch enters the log only in the term it was sent in. After that it can be resent."""
        if self._in_flight and self._in_flight.term < term:
            self._put_back(self._take_in_flight())

    def fail_in_flight_as_unknown(self, reason: str) -> None:
        """The batch in flight may or may not commit. Only its read barriers can be resent."""
        proposals = self._take_in_flight()
        self._put_back([p for p in proposals if not p.commands])
        self._fail([p for p in proposals if p.commands], reason)

    def fail_postponed(self, reason: str) -> None:
        proposals = dict.fromkeys(proposal for proposal, _ in self._postponed.values())
        self._postponed.clear()
        self._fail(proposals, reason)

    def fail_all(self, reason: str) -> None:
        proposals = self._take_in_flight() + [p for queue in self._waiting.values() for p in queue]
        self._waiting.clear()
        self._fail(proposals, reason)
        self.fail_postponed(reason)

    def expire(self) -> None:
        """While batches commit, what waits behind them is only late, and is not given up."""
        timeout = self._tuning.proposal_timeout_seconds
        cutoff, reason = self._clock.now() - timeout, f"no quorum answered in {timeout:g} s"
        if self._in_flight and self._in_flight.sent_at < cutoff:
            self.fail_in_flight_as_unknown(reason)
        expired = []
        for owner, queue in list(self._waiting.items()) if self._resolved_at < cutoff else ():
            while queue and queue[0].made_at < cutoff:
                expired.append(queue.popleft())
            if not queue:
                del self._waiting[owner]
        self._fail(expired, reason)

    def _put_back(self, proposals: Sequence[_Proposal]) -> None:
        for proposal in reversed(proposals):
            self._waiting.setdefault(proposal.owner, deque()).appendleft(proposal)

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
