"""Runs the jobs that need a worker process: parsing a file, or checking against a schema.

What those come to depends on a library's version and on a time limit, so apply never does them.
A write that needs one is postponed, and keeps its place in its lanes. The leader has it checked,
and puts the verdict in the log (verdicts.py).
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from raftcast.core.clock import Clock
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable, error_from_code
from raftcast.core.limits import MAX_WAITING_CHECKS
from raftcast.core.sql import Sql
from raftcast.core.workers import Workers
from raftcast.delivery.subscription import as_client_error
from raftcast.protos.checks_pb2 import Finding, Question, Verdict
from raftcast.state.operation import Subject
from raftcast.state.settings import Settings

T = TypeVar("T")
# It reads the state in steps. When it yields a question, it is sent the verdict.
Job = Generator[Question | None, Any, T]

# Each job may keep a worker busy, so one identity's slow ones leave some for the others.
RUNNING = 8
RUNNING_FOR_ONE = 6


def as_finding(error: RaftcastError) -> Finding:
    return Finding(code=error.code, reason=str(error))


def refusal_in(verdict: Verdict, place: int) -> RaftcastError | None:
    finding = verdict.failure if verdict.HasField("failure") else verdict.findings.get(place)
    return error_from_code(finding.code, finding.reason) if finding and finding.code else None


@dataclass(eq=False)
class _Entry:
    owner: str
    job: Job[Any]
    done: Callable[[Any], None]
    is_outdated: bool = False


class Checks(Subject):
    def __init__(self, workers: Workers, clock: Clock) -> None:
        self._workers, self._clock = workers, clock
        self._waiting = OrderedDict[str, deque[_Entry]]()
        self._running: dict[_Entry, None] = {}

    def open(self, _db: Sql, _settings: Settings, _log_time_ms: int) -> None:
        for entry in [*self._running, *(e for queue in self._waiting.values() for e in queue)]:
            entry.is_outdated = True

    def has_room(self, owner: str) -> bool:
        return len(self._waiting.get(owner, ())) < MAX_WAITING_CHECKS

    def run(self, owner: str, job: Job[T], done: Callable[[T | RaftcastError], None]) -> None:
        if not self.has_room(owner):
            done(LimitExceeded(f"an identity is limited to {MAX_WAITING_CHECKS} waiting checks"))
            return
        self._waiting.setdefault(owner, deque()).append(_Entry(owner, job, done))
        self._start_one()

    def _start_one(self) -> None:
        """The identity with the fewest running goes first."""
        if not self._waiting or len(self._running) >= RUNNING:
            return
        counts = Counter(entry.owner for entry in self._running)
        if counts[owner := min(self._waiting, key=counts.__getitem__)] < RUNNING_FOR_ONE:
            queue = self._waiting.pop(owner)
            self._running[entry := queue.popleft()] = None
            if queue:
                self._waiting[owner] = queue
            self._clock.call_later(0, lambda: self._step(entry))

    def _step(self, entry: _Entry, verdict: Verdict | None = None) -> None:
        def on_answer(answer: bytes | RaftcastError) -> None:
            if isinstance(answer, bytes):
                self._step(entry, Verdict.FromString(answer))
            else:
                self._step(entry, Verdict(failure=as_finding(answer)))

        try:
            if entry.is_outdated:
                raise Unavailable("this node's state was replaced during the check")
            question = entry.job.send(verdict)
        except Exception as end:
            del self._running[entry]
            self._start_one()
            entry.done(end.value if isinstance(end, StopIteration) else as_client_error(end))
        else:
            if question is None:
                self._clock.call_later(0, lambda: self._step(entry))
            else:
                self._workers.ask(question.SerializeToString(), on_answer)
