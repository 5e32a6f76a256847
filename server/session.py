"""One client's requests, from any transport, on their way to the log and back."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from raftcast.access.authenticator import Principal
from raftcast.cluster.proposals import Outcome, Outcomes
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable, ValidationError
from raftcast.core.frames import FrameLoad, rows_of
from raftcast.core.rpcs import unwrap
from raftcast.core.serials import FIRST_SERIAL_FORMAT, split_key
from raftcast.delivery.subscription import RESULT, Outgoing, refusal
from raftcast.protos.session_pb2 import Request
from raftcast.server.dispatch import Commands, parse_frame, refuse_unknown_fields
from raftcast.server.node import Node
from raftcast.state.operation import Caller, Read, Stream, Task

_Result = Outcomes | RaftcastError


@dataclass(slots=True, eq=False)
class _Pending:
    """A request that has been checked, and counts against its session until it is answered."""

    id: int
    size: int
    kind: str  # That of its answer.
    operation: Any
    request: Any
    caller: Caller
    has_command: bool


@dataclass(slots=True)
class _Frame:
    """Its requests wait together, for their entry or for a read barrier."""

    requests: list[_Pending]
    command_sizes: list[int]
    result: _Result | None = None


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
        self._frames: list[_Frame] = []  # They take effect in order, whichever is ready first.
        self._is_online = self._has_serials = False
        self.connection = node.hub.connect(wake, self._on_closed)
        node.authenticator.add_connection(principal, self.close)

    @property
    def has_capacity(self) -> bool:
        """While it is false, the transport reads nothing more from the client."""
        return (
            self.connection.unanswered < limits.MAX_UNANSWERED_REQUESTS
            and self.connection.unanswered_bytes < limits.MAX_UNANSWERED_BYTES
        )

    @property
    def is_idle(self) -> bool:
        return not self.connection.unanswered and not self.connection.subscriptions

    def mark_online(self) -> None:
        if not self._is_online and not self.connection.error:
            self._is_online = True
            self.node.presence.connected(self.principal.identity)

    def close(self, error: RaftcastError | None = None) -> None:
        self.node.hub.close(self.connection, error or Unavailable("the connection was closed"))

    def reply(self, outgoing: Outgoing) -> None:
        """Send an answer that the transport made itself, within the same bounds as any other."""
        self.connection.expect_answer(size := len(outgoing[2]))
        self.connection.answer(outgoing, size)

    def handle_frame(self, encoded: bytes) -> None:
        frame, may_have_unknown_fields = parse_frame(encoded)
        if frame.HasField("responses_received"):
            self.connection.note_received(frame.responses_received)
        if requests := frame.requests:
            self.handle(requests, len(encoded), may_have_unknown_fields)

    def handle(
        self, requests: Sequence[Request], size: int = 0, may_have_unknown_fields: bool = True
    ) -> None:
        """Take one frame. Its writes share an entry, which is also the barrier for its reads."""
        if self.connection.error:
            return
        load, unwrapped = FrameLoad(), []
        found: Any
        for framed in requests:
            kind, rows = framed.WhichOneof("kind"), 0
            try:
                found = None if kind in ("credit", "cancel") else unwrap(framed, kind)
                rows = rows_of(*found) if found else 0
            except ValidationError as error:
                found = error
            if not load.take(0, rows):
                raise LimitExceeded(load.excess())
            unwrapped.append((framed, kind, found))

        # The frame stays in memory as a whole, so its requests share its size.
        share = (size or sum(each.ByteSize() for each in requests)) // (len(unwrapped) or 1)
        node = self.node
        commands = Commands(self.principal, node.clock.unix_ms(), node.authenticator.auth_is_off)
        frame = _Frame([], commands.sizes)
        for framed, kind, found in unwrapped:
            if found is None:
                self._control(framed, kind)
            elif pending := self._admit(
                framed, kind == "call", found, share, may_have_unknown_fields, commands
            ):
                frame.requests.append(pending)
        if frame.requests:
            self._frames.append(frame)
            encoded, done = commands.finish(), partial(self._on_applied, frame)
            try:
                node.replica.propose(encoded, done, load.rows, sum(commands.sizes))
            except RaftcastError as error:
                self._on_applied(frame, error)

    def _on_closed(self) -> None:
        self.node.authenticator.remove_connection(self.principal, self.close)
        if self._is_online:
            self.node.presence.disconnected(self.principal.identity)

    def _control(self, framed: Request, kind: str | None) -> None:
        if kind == "credit":
            self.connection.add_credit(framed.id, framed.credit)
        else:
            self._opening.pop(framed.id, None)
            self.connection.unsubscribe(framed.id)

    def _admit(
        self,
        framed: Request,
        is_call: bool,
        found: Any,
        size: int,
        may_have_unknown_fields: bool,
        commands: Commands,
    ) -> _Pending | None:
        """Deal with the request now, or add its command and return what must wait for the log."""
        request_id, connection, dispatcher = framed.id, self.connection, self.node.dispatcher
        if request_id in self._opening or request_id in connection.subscriptions:
            raise ValidationError(f"request id {request_id} is that of an open subscription")
        connection.expect_answer(size)
        caller = Caller(self.node, self.principal) if is_call else self._caller
        try:
            if isinstance(found, Exception):
                raise found
            rpc, request = found
            if rpc.is_stream:  # A copy, because a part of a frame would keep all of it in memory.
                request = rpc.request_type.FromString(request.SerializeToString())
            operation: Any = dispatcher.operations[rpc.name]
            confirmed_below = framed.confirmed_below
            if not self._has_serials and rpc.is_idempotent:
                self._check_format_for(operation.key_in(request))
            is_grouped = (
                confirmed_below
                and not (is_call or may_have_unknown_fields)
                and rpc.is_idempotent
                and commands.add_to_group(operation, request, caller, confirmed_below)
            )
            command = None if is_grouped else dispatcher.check(rpc, request, caller, self.principal)
            if (is_call or may_have_unknown_fields) and (command or isinstance(operation, Task)):
                refuse_unknown_fields(request)
                refuse_unknown_fields(framed)
        except Exception as error:
            connection.answer(refusal(request_id, error), size)
            return None
        kind = RESULT if is_call else rpc.response_field
        pending = _Pending(
            request_id, size, kind, operation, request, caller, bool(command or is_grouped)
        )
        if rpc.is_stream:
            self._opening[request_id] = pending
        if command:
            commands.add(command, confirmed_below)
        elif not is_grouped and operation.is_stale(request):
            self._execute(pending, b"")
            return None
        return pending

    def _check_format_for(self, key: str) -> None:
        """An entry of format 1 would take a serial for a plain key, and run a retry again."""
        self._has_serials = self.node.replica.formats.active >= FIRST_SERIAL_FORMAT
        if not self._has_serials and split_key(key):
            raise Unavailable("the key is one of the SDK's, which needs format 2 to be active here")

    def _on_applied(self, frame: _Frame, result: _Result) -> None:
        frame.result = result
        while self._frames and (done := self._frames[0].result) is not None:
            requests, sizes = self._frames[0].requests, self._frames.pop(0).command_sizes
            if self.connection.error:
                continue
            if isinstance(done, RaftcastError):
                for pending in requests:
                    self._execute(pending, done)
                continue
            # A group that is refused as a whole has one outcome.
            each = (o if isinstance(o, list) else [o] * n for o, n in zip(done, sizes, strict=True))
            outcomes = itertools.chain.from_iterable(each)
            for pending in requests:
                self._execute(pending, next(outcomes) if pending.has_command else b"")

    def _execute(self, pending: _Pending, outcome: Outcome) -> None:
        operation, connection = pending.operation, self.connection
        if is_stream := operation.rpc.is_stream:
            if self._opening.get(pending.id) is not pending:  # It was cancelled.
                connection.release(pending.size)
                connection.request_turn()  # The transport may be waiting for capacity.
                return
            del self._opening[pending.id]

        if not isinstance(outcome, bytes):
            connection.answer(refusal(pending.id, outcome), pending.size)
        elif is_stream:
            self._subscribe(pending, operation)
        elif pending.has_command:
            answer = outcome + operation.local_fields(pending.request, pending.caller)
            connection.answer((pending.id, pending.kind, answer), pending.size)
        elif isinstance(operation, Read):
            # Read only when it can be written, so that pages do not pile up in memory.
            connection.answer(partial(self._read, pending, operation), pending.size)
        else:
            assert isinstance(operation, Task), "a write's check must give a command"
            operation.start(pending.request, partial(self._on_task_done, pending))

    def _read(self, pending: _Pending, read: Read[Any]) -> Outgoing:
        try:
            answer = read.read(pending.request, pending.caller)
        except Exception as error:
            return refusal(pending.id, error)
        encoded = answer if isinstance(answer, bytes) else answer.SerializeToString()
        return (pending.id, pending.kind, encoded)

    def _subscribe(self, pending: _Pending, stream: Stream[Any]) -> None:
        try:
            cursor = stream.open(pending.request, pending.caller)
            self.connection.subscribe(pending.id, pending.kind, cursor, self._credit)
        except Exception as error:
            self.connection.answer(refusal(pending.id, error), pending.size)
        else:
            self.connection.release(pending.size)

    def _on_task_done(self, pending: _Pending, outcome: Outcome) -> None:
        if self.connection.error:
            return
        if isinstance(outcome, bytes):
            self.connection.answer((pending.id, pending.kind, outcome), pending.size)
        else:
            self.connection.answer(refusal(pending.id, outcome), pending.size)
