"""Takes the leader's verdicts on postponed writes into the log. See checks.py."""

from collections.abc import Callable, Sequence
from functools import partial

from raftcast.cluster.proposals import Done
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.core.steps import Steps
from raftcast.protos import log_pb2
from raftcast.protos.checks_pb2 import Question, Verdict
from raftcast.state.checks import Checks, Job, as_finding
from raftcast.state.operation import Context, Mutation, Subject
from raftcast.state.postponed import PostponedCommands


class Verdicts(Subject):
    """Log time brings an entry twice a second, so a new leader soon takes up what is left."""

    def __init__(
        self,
        postponed: PostponedCommands,
        question: Callable[[Context], Steps[Question]],
        checks: Checks,
        is_leader: Callable[[], bool],
        propose: Callable[[Sequence[bytes], Done], None],
    ) -> None:
        self._postponed, self._question, self._checks = postponed, question, checks
        self._is_leader, self._propose = is_leader, propose
        self._asked: set[int] = set()
        self._authors: dict[int, str] = {}

    def announce(self) -> None:
        postponed = self._postponed
        if not postponed.unchecked or not self._is_leader():
            return
        known = self._authors
        self._authors = {
            ticket: known.get(ticket) or postponed.context(ticket).command.author
            for ticket in postponed.unchecked
        }
        for ticket, author in self._authors.items():
            if ticket not in self._asked and self._checks.has_room(author):
                self._asked.add(ticket)
                self._checks.run(author, self._check(ticket), partial(self._on_verdict, ticket))

    def _check(self, ticket: int) -> Job[Verdict]:
        if ticket not in self._postponed.unchecked:
            raise Unavailable("another leader has checked it")
        if self._postponed.is_overdue(ticket):  # Its caller has given up, and more may be waiting.
            return Verdict(failure=as_finding(Unavailable("the write waited too long for a check")))
        verdict: Verdict = yield (yield from self._question(self._postponed.context(ticket)))
        return verdict

    def _on_verdict(self, ticket: int, result: Verdict | RaftcastError) -> None:
        if isinstance(result, Unavailable):
            self._asked.remove(ticket)
            return
        verdict = result if isinstance(result, Verdict) else Verdict(failure=as_finding(result))
        command = log_pb2.Command(checked=log_pb2.Checked(ticket=ticket, verdict=verdict))
        try:
            self._propose([command.SerializeToString()], lambda _: self._asked.remove(ticket))
        except RaftcastError as error:  # If it is too large, that is the verdict.
            self._on_verdict(ticket, error)


class Checked(Mutation[PostponedCommands]):
    def plan(self, checked: log_pb2.Checked, _context: Context) -> log_pb2.Checked:
        return checked

    def commit(self, checked: log_pb2.Checked) -> None:
        self.state.add_verdict(checked.ticket, checked.verdict)
