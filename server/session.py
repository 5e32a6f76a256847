"""One client's requests, from any transport, on their way to the log and back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable, ValidationError
from raftcast.core.frames import FrameLoad
from raftcast.delivery.subscription import Outgoing, refusal
from raftcast.protos.session_pb2 import Request
from raftcast.server.dispatch import prepare
from raftcast.server.plans import Caller, Plan, Read, Subscribe, Task, Write

_ANSWER_KINDS = {"rollback": "publish"}  # The rest are answered under their own name.


class _Pending(NamedTuple):
    """A request's claim on its session's allowance, until it is answered."""

    id: int
    kind: str
    size: int


class Session:
    """`wake` tells the transport that `connection` has its turn to write."""

    def __init__(self, caller: Caller, wake: Callable[[], None], credit: float) -> None:
        self._caller, self._node, self._credit = caller, caller.node, credit
        self._opening: dict[int, _Pending] = {}
        self._unanswered = self._unanswered_bytes = 0
        self.identity, self._is_present = caller.principal.identity, False
        self.connection = self._node.hub.connect(wake, self._on_closed)
        self._node.authenticator.hold(caller.principal, self.close)

    @property
    def has_capacity(self) -> bool:
        """While it is false, the transport reads nothing more from the client."""
        return (
            self._unanswered < limits.MAX_UNANSWERED_REQUESTS
            and self._unanswered_bytes < limits.MAX_UNANSWERED_BYTES
        )

    @property
    def is_idle(self) -> bool:
        return not self._unanswered and not self.connection.subscriptions

    def mark_online(self) -> None:
        if not self._is_present and not self.connection.error:
            self._is_present = True
            self._node.presence.connected(self.identity)

    def close(self, error: RaftcastError | None = None) -> None:
        self._node.hub.close(self.connection, error or Unavailable("the connection was closed"))

    def tell(self, outgoing: Outgoing) -> None:
        """Send an answer of the transport's own making, within the same bounds as any other."""
        self._answer(self._issue(outgoing.id, outgoing.kind, len(outgoing.body)), outgoing)

    def handle(self, requests: Sequence[Request]) -> None:
        """Take one frame. Its writes share an entry, which is also the barrier for its reads."""
        if self.connection.error:
            return
        load = sum(map(FrameLoad.of, requests), FrameLoad())
        if excess := load.excess():
            raise LimitExceeded(excess)
        waiting = [pending for request in requests if (pending := self._admit(request))]
        if waiting:
            commands = [plan.command.SerializeToString() for _, plan in waiting if plan.command]
            try:
                self._node.replica.propose(commands, partial(self._complete, waiting), load.rows)
            except RaftcastError as error:
                self._complete(waiting, error)

    def _on_closed(self) -> None:
        self._node.authenticator.release(self._caller.principal, self.close)
        if self._is_present:
            self._node.presence.disconnected(self.identity)

    def _admit(self, request: Request) -> tuple[_Pending, Plan] | None:
        """Deal with the request now, or return what must wait for the log."""
        match kind := request.WhichOneof("kind") or "":
            case "credit":
                self.connection.grant(request.id, request.credit)
                return None
            case "cancel":
                self._opening.pop(request.id, None)
                self.connection.unsubscribe(request.id)
                return None
        if request.id in self._opening or request.id in self.connection.subscriptions:
            raise ValidationError(f"request id {request.id} is that of an open subscription")

        encoded = request.SerializeToString()
        pending = self._issue(request.id, _ANSWER_KINDS.get(kind, kind), len(encoded))
        try:
            # A copy, because a part of a frame would keep the whole frame in memory.
            plan = prepare(self._caller, Request.FromString(encoded))
        except Exception as error:
            self._refuse(pending, error)
            return None
        if isinstance(plan, Read) and plan.stale:
            self._answer_read(pending, plan)
            return None
        if isinstance(plan, Subscribe):
            self._opening[request.id] = pending
        return pending, plan

    def _complete(
        self, waiting: list[tuple[_Pending, Plan]], result: Sequence[Outcome] | RaftcastError
    ) -> None:
        if self.connection.error:
            return
        outcomes = iter(() if isinstance(result, RaftcastError) else result)
        for pending, plan in waiting:
            outcome: Outcome = b""
            if isinstance(result, RaftcastError):
                outcome = result
            elif plan.command:
                outcome = next(outcomes)

            if isinstance(plan, Subscribe) and not self._is_still_wanted(pending):
                self._settle(pending)
            elif isinstance(outcome, RaftcastError):
                self._refuse(pending, outcome)
            elif isinstance(plan, Write):
                self._answer(
                    pending, Outgoing(pending.id, pending.kind, outcome + plan.extra_fields)
                )
            elif isinstance(plan, Read):
                self._answer_read(pending, plan)
            elif isinstance(plan, Task):
                plan.start(partial(self._answer_task, pending))
            else:
                self._subscribe(pending, plan)

    def _is_still_wanted(self, pending: _Pending) -> bool:
        wanted = self._opening.get(pending.id) is pending
        if wanted:
            del self._opening[pending.id]
        else:
            self.connection.request_turn()  # The transport may be waiting for room.
        return wanted

    def _subscribe(self, pending: _Pending, plan: Subscribe) -> None:
        try:
            self.connection.subscribe(pending.id, plan.open(), self._credit)
        except Exception as error:
            self._refuse(pending, error)
        else:
            self._settle(pending)

    def _answer_read(self, pending: _Pending, read: Read) -> None:
        def build() -> Outgoing:  # Not before its turn: a thousand pages must not wait in memory.
            self._settle(pending)
            try:
                return Outgoing(pending.id, pending.kind, read.answer())
            except Exception as error:
                return refusal(pending.id, error)

        self.connection.answer(build)

    def _answer_task(self, pending: _Pending, outcome: Outcome) -> None:
        if self.connection.error:
            return
        if isinstance(outcome, RaftcastError):
            self._refuse(pending, outcome)
        else:
            self._answer(pending, Outgoing(pending.id, pending.kind, outcome))

    def _refuse(self, pending: _Pending, error: Exception) -> None:
        self._answer(pending, refusal(pending.id, error))

    def _answer(self, pending: _Pending, outgoing: Outgoing) -> None:
        def build() -> Outgoing:
            self._settle(pending)
            return outgoing

        self.connection.answer(build)

    def _issue(self, request_id: int, kind: str, size: int) -> _Pending:
        self._unanswered += 1
        self._unanswered_bytes += size
        return _Pending(request_id, kind, size)

    def _settle(self, pending: _Pending) -> None:
        self._unanswered -= 1
        self._unanswered_bytes -= pending.size
