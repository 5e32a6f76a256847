"""One client's requests, from any transport, on their way to the log and back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from raftcast.access.authenticator import Principal
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable, ValidationError
from raftcast.core.frames import FrameLoad
from raftcast.delivery.subscription import RESULT, Outgoing, refusal
from raftcast.protos.session_pb2 import Request
from raftcast.server.dispatch import Checked
from raftcast.server.node import Node
from raftcast.state.operation import Caller, Read, Stream, Task, Write


class _Pending(NamedTuple):
    """A request that counts against its session's capacity, until it is answered."""

    id: int
    size: int
    is_call: bool = True  # It came as a Call, and not in a field of its own.


class Session:
    """`wake` tells the transport that `connection` has its turn to write.

    With `positions`, the subscriptions that do not come as a Call share their read positions.
    """

    def __init__(
        self,
        node: Node,
        principal: Principal,
        wake: Callable[[], None],
        credit: float,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self.node, self.principal, self.positions = node, principal, positions
        self._caller, self._credit = Caller(node, principal, positions), credit
        self._opening: dict[int, _Pending] = {}
        self._unanswered = self._unanswered_bytes = 0
        self._is_online = False
        self.connection = node.hub.connect(wake, self._on_closed)
        node.authenticator.add_connection(principal, self.close)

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
        if not self._is_online and not self.connection.error:
            self._is_online = True
            self.node.presence.connected(self.principal.identity)

    def close(self, error: RaftcastError | None = None) -> None:
        self.node.hub.close(self.connection, error or Unavailable("the connection was closed"))

    def reply(self, outgoing: Outgoing) -> None:
        """Send an answer that the transport made itself, within the same bounds as any other."""
        self._answer(self._count(_Pending(outgoing.id, len(outgoing.body))), outgoing)

    def handle(self, requests: Sequence[Request]) -> None:
        """Take one frame. Its writes share an entry, which is also the barrier for its reads."""
        if self.connection.error:
            return
        loads = list(map(FrameLoad.of, requests))
        load = sum(loads, FrameLoad())
        if excess := load.excess():
            raise LimitExceeded(excess)
        waiting = list(filter(None, map(self._admit, requests, loads)))
        if waiting:
            commands = [each.command.SerializeToString() for _, each in waiting if each.command]
            try:
                self.node.replica.propose(commands, partial(self._on_applied, waiting), load.rows)
            except RaftcastError as error:
                self._on_applied(waiting, error)

    def _on_closed(self) -> None:
        self.node.authenticator.remove_connection(self.principal, self.close)
        if self._is_online:
            self.node.presence.disconnected(self.principal.identity)

    def _admit(self, request: Request, load: FrameLoad) -> tuple[_Pending, Checked] | None:
        """Deal with the request now, or return what must wait for the log."""
        match kind := request.WhichOneof("kind"):
            case "credit":
                self.connection.add_credit(request.id, request.credit)
                return None
            case "cancel":
                self._opening.pop(request.id, None)
                self.connection.unsubscribe(request.id)
                return None
        if request.id in self._opening or request.id in self.connection.subscriptions:
            raise ValidationError(f"request id {request.id} is that of an open subscription")

        pending = self._count(_Pending(request.id, load.size, kind == "call"))
        caller = Caller(self.node, self.principal) if pending.is_call else self._caller
        try:
            checked = self.node.dispatcher.check(request, caller, self.principal)
        except Exception as error:
            self._refuse(pending, error)
            return None
        if isinstance(checked.operation, Stream):
            self._opening[request.id] = pending
        if checked.operation.is_stale(checked.request):
            self._execute(pending, checked, b"")
            return None
        return pending, checked

    def _on_applied(
        self, waiting: list[tuple[_Pending, Checked]], result: Sequence[Outcome] | RaftcastError
    ) -> None:
        if self.connection.error:
            return
        outcomes = iter(() if isinstance(result, RaftcastError) else result)
        for pending, checked in waiting:
            if isinstance(result, RaftcastError):
                self._execute(pending, checked, result)
            else:
                self._execute(pending, checked, next(outcomes) if checked.command else b"")

    def _execute(self, pending: _Pending, checked: Checked, outcome: Outcome) -> None:
        operation, request, caller, command = checked
        kind = RESULT if pending.is_call else operation.rpc.response_field or RESULT
        if self._opening.get(pending.id) is pending:
            del self._opening[pending.id]
        elif operation.rpc.is_stream:  # It was cancelled.
            self._release(pending)
            self.connection.request_turn()  # The transport may be waiting for capacity.
            return

        if isinstance(outcome, RaftcastError):
            self._refuse(pending, outcome)
        elif command and isinstance(operation, Write):
            answer = outcome + operation.local_fields(request, caller)
            self._answer(pending, Outgoing(pending.id, kind, answer))
        elif isinstance(operation, Read):
            # Read only when it can be written, so that pages do not pile up in memory.
            self.connection.answer(partial(self._read, pending, kind, operation, checked))
        elif isinstance(operation, Stream):
            self._subscribe(pending, kind, operation, checked)
        else:
            assert isinstance(operation, Task), "a write's check must give a command"
            operation.start(request, partial(self._on_task_done, pending, kind))

    def _read(self, pending: _Pending, kind: str, read: Read[Any], checked: Checked) -> Outgoing:
        self._release(pending)
        try:
            answer = read.read(checked.request, checked.caller)
        except Exception as error:
            return refusal(pending.id, error)
        return Outgoing(pending.id, kind, answer.SerializeToString())

    def _subscribe(
        self, pending: _Pending, kind: str, stream: Stream[Any], checked: Checked
    ) -> None:
        try:
            cursor = stream.open(checked.request, checked.caller)
            self.connection.subscribe(pending.id, kind, cursor, self._credit)
        except Exception as error:
            self._refuse(pending, error)
        else:
            self._release(pending)

    def _on_task_done(self, pending: _Pending, kind: str, outcome: Outcome) -> None:
        if self.connection.error:
            return
        if isinstance(outcome, RaftcastError):
            self._refuse(pending, outcome)
        else:
            self._answer(pending, Outgoing(pending.id, kind, outcome))

    def _refuse(self, pending: _Pending, error: Exception) -> None:
        self._answer(pending, refusal(pending.id, error))

    def _answer(self, pending: _Pending, outgoing: Outgoing) -> None:
        def build() -> Outgoing:
            self._release(pending)
            return outgoing

        self.connection.answer(build)

    def _count(self, pending: _Pending) -> _Pending:
        self._unanswered += 1
        self._unanswered_bytes += pending.size
        return pending

    def _release(self, pending: _Pending) -> None:
        self._unanswered -= 1
        self._unanswered_bytes -= pending.size
        assert self._unanswered >= 0, "a request is answered once"
