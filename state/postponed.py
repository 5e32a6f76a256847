"""Commands that are in the log, but have yet to take effect. See cluster/postponing.py.

A command keeps its order with others in the same lane: its document, and its client's session. So
one that comes behind a postponed command waits too, and all others pass. A large command starts
once it is first in its lanes. From then on nothing can change its document, or refuse it but its
own plan, which every node therefore works out to the same end.
"""

import json
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from raftcast.cluster.proposals import Outcome, Postponed
from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.core.sql import Sql
from raftcast.core.steps import Steps
from raftcast.protos.log_pb2 import Command
from raftcast.state.operation import Context

_SCHEMA = """
CREATE TABLE IF NOT EXISTS postponed (
    ticket INTEGER PRIMARY KEY AUTOINCREMENT,
    lanes TEXT NOT NULL,
    size INTEGER NOT NULL,
    deadline_ms INTEGER NOT NULL,
    started_ms INTEGER,
    format INTEGER NOT NULL,
    command BLOB NOT NULL
)
"""
_QUICK_STEPS = 10  # Each command gets these first, so that a small one does not wait for the large.
_STARTED_BYTES = 64 * limits.KIB  # In one entry.
_COMMAND_BYTES = 4 * limits.KIB  # What any counts for there.


class Large:
    """In place of an outcome: the command has started, and must be prepared."""


class Runner(Protocol):
    def start(self, context: Context) -> Outcome | list[Outcome] | Large: ...
    def prepare(self, context: Context) -> Steps[Any]: ...
    def finish(self, plan: Any, context: Context) -> Outcome: ...


@dataclass(slots=True)
class _Job:
    lanes: Sequence[str]
    size: int
    deadline_ms: int
    started_ms: int | None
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
        self.unprepared: dict[int, _Job] = {}
        self.prepared: dict[int, Any] = {}  # Each one's plan, or its refusal.
        self._startable: list[int] | None = None
        db.execute(_SCHEMA)
        query = "SELECT ticket, lanes, size, deadline_ms, started_ms FROM postponed ORDER BY ticket"
        for ticket, lanes, *rest in db.execute(query).fetchall():
            self._note(ticket, _Job(json.loads(lanes), *rest))

    # For apply

    def add(
        self, encoded: bytes, context: Context, lanes: Collection[str], *, has_started: bool
    ) -> Postponed:
        now = context.log_time_ms
        job = _Job(sorted(lanes), len(encoded), now + limits.COMMAND_DEADLINE_MS, None)
        job.started_ms = now if has_started else None
        self._db.execute(
            "INSERT INTO postponed VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                json.dumps(job.lanes),
                job.size,
                job.deadline_ms,
                job.started_ms,
                context.format,
                encoded,
            ),
        )
        self._note(ticket := self._db.last_insert_rowid(), job)
        return Postponed(ticket)

    def resume(self, ticket: int) -> Outcome | list[Outcome] | None:
        job, now = self._jobs.get(ticket), self._log_time_ms()
        if not job or any(self.lanes[lane][0] != ticket for lane in job.lanes):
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
            outcome = self._runner.start(self._context(ticket, now))
        self._startable = None
        if isinstance(outcome, Large):
            self._db.execute("UPDATE postponed SET started_ms = ? WHERE ticket = ?", (now, ticket))
            job.started_ms, self.unprepared[ticket] = now, job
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
            assert job.started_ms is not None
            job.context = self._context(ticket, job.started_ms)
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

    def _note(self, ticket: int, job: _Job) -> None:
        self._jobs[ticket], self._startable = job, None
        for lane in job.lanes:
            self.lanes.setdefault(lane, deque()).append(ticket)
        if job.started_ms is not None:
            self.unprepared[ticket] = job

    def _context(self, ticket: int, log_time_ms: int) -> Context:
        query = "SELECT command, format FROM postponed WHERE ticket = ?"
        ((encoded, entry_format),) = self._db.execute(query, (ticket,)).fetchall()
        return Context(Command.FromString(encoded), log_time_ms, entry_format)
