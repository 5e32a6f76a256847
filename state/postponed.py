"""Commands that are in the log, but have yet to take effect. See cluster/postponing.py.

A command keeps its order with others in the same lane: its document, and its client's session. So
one that comes behind a postponed command waits too, and all others pass. A large command starts
once it is first in its lanes. From then on nothing can change its document, or refuse it but its
own plan, which every node therefore works out to the same end. One that needs a verdict
(checks.py) is planned only when that has come through the log.
"""

import json
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from raftcast.cluster.proposals import Outcome, Postponed
from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.core.sql import Sql
from raftcast.core.steps import Steps
from raftcast.protos.checks_pb2 import Verdict
from raftcast.protos.log_pb2 import Command
from raftcast.state.operation import Context

_SCHEMA = """
CREATE TABLE IF NOT EXISTS postponed (
    ticket INTEGER PRIMARY KEY AUTOINCREMENT,
    lanes TEXT NOT NULL,
    size INTEGER NOT NULL,
    deadline_ms INTEGER NOT NULL,
    started_ms INTEGER,
    awaits_verdict INTEGER NOT NULL,
    format INTEGER NOT NULL,
    command BLOB NOT NULL
)
"""
_QUICK_STEPS = 10  # Each command gets these first, so that a small one does not wait for the large.
_STARTED_BYTES = 64 * limits.KIB  # In one entry.
_COMMAND_BYTES = 4 * limits.KIB  # What any counts for there.


class Large(NamedTuple):
    """In place of an outcome: the command has started, and must be prepared."""

    needs_verdict: bool = False
    repeats: Sequence[int] = ()  # Of a group's writes.


class Runner(Protocol):
    def start(self, context: Context) -> Outcome | list[Outcome] | Large: ...
    def prepare(self, context: Context) -> Steps[Any]: ...
    def finish(self, plan: Any, context: Context) -> Outcome | list[Outcome]: ...


@dataclass(slots=True)
class _Job:
    lanes: Sequence[str]
    size: int
    deadline_ms: int
    started_ms: int | None = None
    awaits_verdict: bool = False
    context: Context | None = None
    steps: Steps[Any] | None = None
    steps_taken: int = 0


class PostponedCommands:
    def __init__(self, runner: Runner, log_time_ms: Callable[[], int]) -> None:
        self._runner, self._log_time_ms = runner, log_time_ms

    def open(self, db: Sql) -> None:
        self._db = db
        self._jobs: dict[int, _Job] = {}
        self.lanes: dict[str, deque[int]] = {}
        self.unchecked: dict[int, None] = {}
        self.unprepared: dict[int, _Job] = {}
        self.prepared: dict[int, Any] = {}  # Each one's plan, or its refusal.
        self._startable: list[int] | None = None
        db.execute(_SCHEMA)
        columns = "ticket, lanes, size, deadline_ms, started_ms, awaits_verdict"
        query = f"SELECT {columns} FROM postponed ORDER BY ticket"
        for ticket, lanes, *rest in db.execute(query).fetchall():
            self._note(ticket, _Job(json.loads(lanes), *rest))

    # For apply

    def add(
        self, encoded: bytes, context: Context, lanes: Collection[str], started: Large | None = None
    ) -> Postponed:
        job = _Job(sorted(lanes), len(encoded), context.log_time_ms + limits.COMMAND_DEADLINE_MS)
        self._db.execute(
            "INSERT INTO postponed VALUES (NULL, ?, ?, ?, NULL, 0, ?, ?)",
            (json.dumps(job.lanes), job.size, job.deadline_ms, context.format, encoded),
        )
        self._note(ticket := self._db.last_insert_rowid(), job)
        if started is not None:
            self._start(ticket, started)
        return Postponed(ticket)

    def add_verdict(self, ticket: int, verdict: Verdict) -> None:
        """The first stands. Another leader may have given one too."""
        if ticket in self.unchecked:
            self._amend(ticket, Command(verdict=verdict))
            self._db.execute("UPDATE postponed SET awaits_verdict = 0 WHERE ticket = ?", (ticket,))
            del self.unchecked[ticket]
            self.unprepared[ticket] = self._jobs[ticket]

    def resume(self, ticket: int) -> Outcome | list[Outcome] | None:
        job, now = self._jobs.get(ticket), self._log_time_ms()
        if (
            not job
            or ticket in self.unchecked
            or any(self.lanes[lane][0] != ticket for lane in job.lanes)
        ):
            return None
        outcome: Outcome | list[Outcome] | Large
        if job.started_ms is not None:
            while ticket in self.unprepared:
                self.take_step(ticket)
            assert job.context
            outcome = self._runner.finish(
                self.prepared.pop(ticket), job.context._replace(log_time_ms=now)
            )
        elif now > job.deadline_ms:  # Its idempotency key may have expired.
            outcome = Unavailable("the write waited too long behind large ones")
        else:
            outcome = self._runner.start(self.context(ticket)._replace(log_time_ms=now))
        self._startable = None
        if isinstance(outcome, Large):
            self._start(ticket, outcome)
            return None
        self._db.execute("DELETE FROM postponed WHERE ticket = ?", (ticket,))
        for lane in self._jobs.pop(ticket).lanes:
            self.lanes[lane].popleft()
            if not self.lanes[lane]:
                del self.lanes[lane]
        return outcome

    # For the background, and the leader

    def take_step(self, ticket: int | None = None) -> None:
        jobs = self.unprepared
        ticket = ticket or min(jobs, key=lambda t: (jobs[t].steps_taken >= _QUICK_STEPS, t))
        job = jobs[ticket]
        job.steps_taken += 1
        if job.steps is None:
            job.context = self.context(ticket)
            job.steps = self._runner.prepare(job.context)
        try:
            next(job.steps)
        except (StopIteration, RaftcastError) as end:
            self.prepared[ticket] = end.value if isinstance(end, StopIteration) else end
            del jobs[ticket]

    def startable(self) -> list[int]:
        if self._startable is None:
            self._startable, size, taken = [], 0, set[str]()
            for ticket, job in self._jobs.items():
                if job.started_ms is not None or not taken.isdisjoint(job.lanes):
                    taken.update(job.lanes)
                    continue
                self._startable.append(ticket)
                if (size := size + job.size + _COMMAND_BYTES) >= _STARTED_BYTES:
                    break
        return self._startable

    def is_overdue(self, ticket: int) -> bool:
        return self._log_time_ms() > self._jobs[ticket].deadline_ms

    def started(self) -> set[int]:
        return {*self.unchecked, *self.unprepared, *self.prepared}

    def context(self, ticket: int) -> Context:
        """As of when it started."""
        query = "SELECT command, started_ms, format FROM postponed WHERE ticket = ?"
        ((encoded, started_ms, entry_format),) = self._db.execute(query, (ticket,)).fetchall()
        return Context(Command.FromString(encoded), started_ms or 0, entry_format)

    def _note(self, ticket: int, job: _Job) -> None:
        self._jobs[ticket], self._startable = job, None
        for lane in job.lanes:
            self.lanes.setdefault(lane, deque()).append(ticket)
        if job.started_ms is not None:
            self._note_started(ticket, job)

    def _note_started(self, ticket: int, job: _Job) -> None:
        if job.awaits_verdict:
            self.unchecked[ticket] = None
        else:
            self.unprepared[ticket] = job

    def _start(self, ticket: int, large: Large) -> None:
        job = self._jobs[ticket]
        job.started_ms, job.awaits_verdict = self._log_time_ms(), large.needs_verdict
        self._db.execute(
            "UPDATE postponed SET started_ms = ?, awaits_verdict = ? WHERE ticket = ?",
            (job.started_ms, job.awaits_verdict, ticket),
        )
        if large.repeats:
            self._amend(ticket, Command(repeats=large.repeats))
        self._note_started(ticket, job)

    def _amend(self, ticket: int, fields: Command) -> None:
        """Encoded messages that are joined read as one."""
        query = "UPDATE postponed SET command = CAST(command || ? AS BLOB) WHERE ticket = ?"
        self._db.execute(query, (fields.SerializeToString(deterministic=True), ticket))
