"""One client's requests, from any transport, on their way to the log and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from raftcast.access.authenticator import Principal
from raftcast.cluster.proposals import Outcome, Outcomes
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable, ValidationError
from raftcast.core.frames import FrameLoad, rows_of
from raftcast.core.rpcs import Rpc, unwrap
from raftcast.core.serials import FIRST_SERIAL_FORMAT, split_key
from raftcast.core.steps import STEP_ITEMS, Steps, finish
from raftcast.delivery.accounts import SUBSCRIPTIONS, NoRoom
from raftcast.delivery.admission import load_of
from raftcast.delivery.budget import Job
from raftcast.delivery.subscription import RESULT, Outgoing, refusal
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import FramePart, Request
from raftcast.server.dispatch import Commands, parse_frame, refuse_unknown_fields
from raftcast.server.node import Node
from raftcast.state.operation import Caller, Read, Stream

T = TypeVar("T")
_Result = Outcomes | RaftcastError

_STEP_BYTES = 32 * limits.KIB
_STEP_REQUESTS = 256
_SMALL_BYTES = 256
_BATCH_SECONDS = 0.1
LIGHT_BYTES = 16 * limits.KIB


def _is_large(rpc: Rpc, request: Any, rows: int) -> bool:
    return not rpc.scans_document and (rows > STEP_ITEMS or request.ByteSize() > _STEP_BYTES)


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
    group: list[int] | None = None  # If it is the first of a group, the ids of all.


@dataclass(slots=True)
class _Frame:
    """Its requests wait together, for their entry or for a read barrier."""

    commands: Commands
    share: int  # It stays in memory as a whole, so its requests share its size.
    may_have_unknown_fields: bool
    requests: list[_Pending] = field(default_factory=list)
    group: list[int] = field(default_factory=list)  # That of its last group.
    count: int = 0  # Of requests, each of a group's too.
    load: int = 0
    result: _Result | None = None
    is_in_order: bool = False


class Session:
    """`wake` tells the transport that `connection` has its turn to write.

    With `positions`, the subscriptions that do not come as a Call share their read positions.
    """

    __slots__ = (
        "_caller",
        "_credit",
        "_frames",
        "_has_serials",
        "_id",
        "_is_online",
        "_opening",
        "_parts",
        "_waiting",
        "account",
        "connection",
        "node",
        "positions",
        "principal",
    )

    def __init__(
        self,
        node: Node,
        principal: Principal,
        wake: Callable[[], None],
        credit: float,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self.node, self.principal, self.positions = node, principal, positions
        self.account = account = node.hub.accounts.open(principal.account_key, principal.identity)
        self._caller, self._credit = Caller(node, principal, account, positions), credit
        self._id = node.rng.getrandbits(63) + 1
        self._opening: dict[int, _Pending] = {}
        self._frames: list[_Frame] = []  # They take effect in order, whichever is ready first.
        self._waiting: Job | None = None  # To be admitted.
        self._parts: bytearray | None = None  # Of a frame that comes in pieces.
        self._is_online = self._has_serials = False
        try:
            self.connection = node.hub.connect(account, wake, self._on_closed)
        except NoRoom as error:
            raise Unavailable(str(error)) from None  # So that every client tries another node.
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

    def mark_offline(self) -> None:
        if self._is_online:
            self._is_online = False
            self.node.presence.disconnected(self.principal.identity)

    def close(self, error: RaftcastError | None = None) -> None:
        self.node.hub.close(self.connection, error or Unavailable("the connection was closed"))

    def reply(self, outgoing: Outgoing) -> None:
        """Send an answer that the transport made itself, within the same bounds as any other."""
        self.connection.expect_answer(size := len(outgoing[2]))
        self.connection.answer(outgoing, size)

    def take(self, steps: Steps[T], size: int, done: Callable[[T | Exception], None]) -> None:
        """Work through something of that size from the client, once it is admitted, a step a turn.

        The transport reads nothing more until `done`, which gets the result or the error.
        """
        connection, account, hub = self.connection, self.account, self.node.hub

        def begin() -> None:
            self._waiting = None
            hub.admission.add(account, load_of(size))
            step()

        def step() -> None:
            result: T | Exception
            try:
                if connection.error:
                    raise connection.error
                next(steps)
            except StopIteration as end:
                result = end.value
            except Exception as error:
                result = self.note_refusal(error)
            else:
                hub.budget.defer(account, step)
                return
            connection.let_go(size)
            hub.admission.release(account, load_of(size))
            done(result)

        # One that asks little is not refused, or kept waiting, for others that share its token.
        is_light = size <= LIGHT_BYTES and not connection.unanswered
        try:
            connection.hold(size, may_refuse=not is_light)
        except Unavailable as error:
            done(error)
        else:
            self._waiting = begin
            hub.admission.admit(account, begin, is_light)

    def handle_frame(self, encoded: bytes) -> Steps[None]:
        frame, may_have_unknown_fields = parse_frame(encoded)
        if frame.HasField("responses_received"):
            self.connection.note_received(frame.responses_received)
        if requests := frame.requests:
            yield from self.handle_in_steps(requests, len(encoded), may_have_unknown_fields)
        elif frame.HasField("part"):
            yield from self._handle_part(frame.part)

    def _handle_part(self, part: FramePart) -> Steps[None]:
        """What has arrived counts against the token."""
        self._parts = parts = self._parts or bytearray()
        if len(parts) + len(data := part.data) > limits.MAX_FRAME_BYTES:
            raise LimitExceeded(f"a frame is limited to {limits.MAX_FRAME_BYTES:,} bytes")
        self.connection.hold(len(data))
        parts += data
        self.reply((part.id, RESULT, b""))
        if part.last:
            self._parts = None
            frame, may_have_unknown_fields = parse_frame(bytes(parts))
            yield from self.handle_in_steps(frame.requests, len(parts), may_have_unknown_fields)
            self.connection.let_go(len(parts))

    def handle(self, requests: Sequence[Request]) -> None:
        finish(self.handle_in_steps(requests))

    def handle_in_steps(
        self, requests: Sequence[Request], size: int = 0, may_have_unknown_fields: bool = True
    ) -> Steps[None]:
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
            unwrapped.append((framed, kind, found, rows))

        size, node = size or sum(each.ByteSize() for each in requests), self.node
        auth_is_off = node.authenticator.auth_is_off
        commands = Commands(self.principal, self._id, node.clock.unix_ms(), auth_is_off)
        frame = _Frame(commands, size // (len(unwrapped) or 1), may_have_unknown_fields)
        is_large = size > _STEP_BYTES or load.rows > STEP_ITEMS
        for count, (framed, kind, found, rows) in enumerate(unwrapped, 1):
            if found is None:
                self._control(framed, kind)
                continue
            checked = None
            if is_large and isinstance(found, tuple) and _is_large(found[0], found[1], rows):
                try:
                    checked = yield from node.dispatcher.check_in_steps(
                        found[0], found[1], self._caller, self.principal
                    )
                except Exception as error:
                    node.audit.on_refused(found[0], found[1], self.principal, error)
                    found = error
                yield
            elif not count % _STEP_REQUESTS:
                yield
            self._admit(framed, kind == "call", found, checked, frame)
        if not frame.requests:
            return
        frame.load = load_of(size, frame.count, load.rows)
        node.hub.admission.add(self.account, frame.load)
        if all(each.operation.is_batched for each in frame.requests):
            wait = _BATCH_SECONDS - node.clock.now() % _BATCH_SECONDS  # All end at one moment.
            node.clock.call_later(wait, partial(self._propose, frame, load.rows))
        else:
            frame.is_in_order = True
            self._frames.append(frame)
            self._propose(frame, load.rows)

    def _propose(self, frame: _Frame, rows: int) -> None:
        commands, done = frame.commands, partial(self._on_applied, frame)
        encoded = commands.finish()
        try:
            self.node.replica.propose(encoded, done, rows, commands.writes, self.account)
        except RaftcastError as error:
            self._on_applied(frame, error)

    def note_refusal(self, error: Exception) -> Exception:
        if isinstance(error, LimitExceeded) and not isinstance(error, NoRoom):
            self.node.hub.accounts.note_refusal(self.principal.identity, "request", error)
        return error

    def _refuse(self, request_id: int, error: Exception, size: int) -> None:
        self.connection.answer(refusal(request_id, self.note_refusal(error)), size)

    def _audit(self, pending: _Pending, outcome: bytes | Exception) -> None:
        self.node.audit.on_outcome(pending.operation.rpc, pending.request, self.principal, outcome)

    def _on_closed(self) -> None:
        if self._waiting and self.node.hub.admission.withdraw(self.account, self._waiting):
            self._waiting()  # It only gives its frame up.
        self.node.authenticator.remove_connection(self.principal, self.close)
        self.mark_offline()

    def _control(self, framed: Request, kind: str | None) -> None:
        if kind == "credit":
            self.connection.add_credit(framed.id, framed.credit)
        else:
            self._opening.pop(framed.id, None)
            self.connection.unsubscribe(framed.id)

    def _admit(
        self, framed: Request, is_call: bool, found: Any, checked: Command | None, frame: _Frame
    ) -> None:
        """Deal with the request now, or add it to the frame, to wait for the log."""
        request_id, connection, dispatcher = framed.id, self.connection, self.node.dispatcher
        if request_id in self._opening or request_id in connection.subscriptions:
            raise ValidationError(f"request id {request_id} is that of an open subscription")
        connection.expect_answer(size := frame.share)
        caller = Caller(self.node, self.principal, self.account) if is_call else self._caller
        may_have_unknown_fields, confirmed_below = (
            frame.may_have_unknown_fields,
            framed.confirmed_below,
        )
        try:
            if isinstance(found, Exception):
                raise found
            rpc, request = found
            operation: Any = dispatcher.operations[rpc.name]
            if not self._has_serials and rpc.is_idempotent:
                self._check_format_for(operation.key_in(request))
            if (
                confirmed_below
                and not (checked or is_call or may_have_unknown_fields)
                and rpc.is_idempotent
                and (
                    place := frame.commands.add_to_group(
                        operation, request, caller, confirmed_below
                    )
                )
            ):
                if place == 1:
                    frame.group, kind = [], rpc.response_field
                    frame.requests.append(
                        _Pending(
                            request_id, size, kind, operation, request, caller, True, frame.group
                        )
                    )
                frame.group.append(request_id)
                frame.count += 1
                return
            # These may wait long, and a part of a frame would keep all of it in memory.
            if not is_call and (
                rpc.is_stream or (size > _SMALL_BYTES and isinstance(operation, Read))
            ):
                request = rpc.request_type.FromString(request.SerializeToString())
            command = checked or dispatcher.check(rpc, request, caller, self.principal)
            if (is_call or may_have_unknown_fields) and (command or operation.is_task):
                refuse_unknown_fields(request)
                refuse_unknown_fields(framed)
        except Exception as error:
            if isinstance(found, tuple):
                self.node.audit.on_refused(found[0], found[1], self.principal, error)
            self._refuse(request_id, error, size)
            return
        kind = RESULT if is_call else rpc.response_field
        pending = _Pending(request_id, size, kind, operation, request, caller, bool(command))
        if rpc.is_stream:
            self._opening[request_id] = pending
        if command:
            frame.commands.add(command, confirmed_below)
        elif operation.is_stale(request):
            self._execute(pending, b"")
            return
        frame.requests.append(pending)
        frame.count += 1

    def _check_format_for(self, key: str) -> None:
        """An entry of format 1 would take a serial for a plain key, and run a retry again."""
        self._has_serials = self.node.replica.formats.active >= FIRST_SERIAL_FORMAT
        if not self._has_serials and split_key(key):
            raise Unavailable("the key is one of the SDK's, which needs format 2 to be active here")

    def _on_applied(self, frame: _Frame, result: _Result) -> None:
        frame.result = result
        if not frame.is_in_order:
            self.node.hub.budget.run(self.account, partial(self._finish_frame, frame))
        elif frame is self._frames[0]:
            self.node.hub.budget.run(self.account, self._finish_first_frame)

    def _finish_first_frame(self) -> None:
        frame = self._frames.pop(0)
        if self._frames and self._frames[0].result is not None:
            self.node.hub.budget.defer(self.account, self._finish_first_frame)
        self._finish_frame(frame)

    def _finish_frame(self, frame: _Frame) -> None:
        self.node.hub.admission.release(self.account, frame.load)
        result, is_closed = frame.result, bool(self.connection.error)
        assert result is not None
        outcomes = None if isinstance(result, RaftcastError) else iter(result)
        for pending in frame.requests:
            outcome: Any = (
                result if outcomes is None else next(outcomes) if pending.has_command else b""
            )
            if pending.has_command:
                self._audit(pending, outcome)  # Even if its client has left.
            if is_closed:
                continue
            if pending.group:
                self._answer_group(pending, pending.group, outcome)
            else:
                self._execute(pending, outcome)

    def _answer_group(
        self, first: _Pending, ids: list[int], result: Outcome | list[Outcome]
    ) -> None:
        """A group that is refused as a whole has one outcome."""
        outcomes = result if isinstance(result, list) else [result] * len(ids)
        kind, local = first.kind, first.operation.local_fields(first.request, first.caller)
        answers = [
            (request_id, kind, outcome + local)
            if isinstance(outcome, bytes)
            else refusal(request_id, self.note_refusal(outcome))
            for request_id, outcome in zip(ids, outcomes, strict=True)
        ]
        self.connection.answer_all(answers, first.size)

    def _execute(self, pending: _Pending, outcome: Outcome) -> None:
        operation, connection = pending.operation, self.connection
        if is_stream := operation.rpc.is_stream:
            if self._opening.get(pending.id) is not pending:  # It was cancelled.
                connection.release(pending.size)
                connection.request_turn()  # The transport may be waiting for capacity.
                return
            del self._opening[pending.id]

        if not isinstance(outcome, bytes):
            if not pending.has_command:
                self.node.audit.on_refused(operation.rpc, pending.request, self.principal, outcome)
            self._refuse(pending.id, outcome, pending.size)
        elif is_stream:
            self._subscribe(pending, operation)
        elif operation.is_task:
            done = partial(self._on_task_done, pending)
            try:
                operation.start(pending.request, pending.caller, outcome, done)
            except Exception as error:
                self._audit(pending, error)
                self._refuse(pending.id, error, pending.size)
        elif pending.has_command:
            answer = outcome + operation.local_fields(pending.request, pending.caller)
            connection.answer((pending.id, pending.kind, answer), pending.size)
        else:
            assert isinstance(operation, Read), "a write's check must give a command"
            # Read only when it can be written, so that pages do not pile up in memory.
            connection.answer(partial(self._read, pending, operation), pending.size)

    def _read(self, pending: _Pending, read: Read[Any]) -> Outgoing:
        try:
            answer = read.read(pending.request, pending.caller)
        except Exception as error:
            self._audit(pending, error)
            return refusal(pending.id, error)
        self._audit(pending, b"")
        encoded = answer if isinstance(answer, bytes) else answer.SerializeToString()
        return (pending.id, pending.kind, encoded)

    def _subscribe(self, pending: _Pending, stream: Stream[Any]) -> None:
        try:
            cursor = stream.open(pending.request, pending.caller)
            self.connection.subscribe(pending.id, pending.kind, cursor, self._credit)
        except Exception as error:
            share = self.account.accounts.shares[SUBSCRIPTIONS]
            if isinstance(error, NoRoom) and len(self.connection.subscriptions) >= share:
                # It would fill any other node too.
                error = LimitExceeded(str(error))
            self._audit(pending, error)
            self.connection.answer(refusal(pending.id, error), pending.size)
        else:
            self._audit(pending, b"")
            self.connection.release(pending.size)

    def _on_task_done(self, pending: _Pending, outcome: Outcome) -> None:
        if not (pending.has_command and isinstance(outcome, bytes)):  # Else its commit has a line.
            self._audit(pending, outcome)
        if self.connection.error:
            return
        if isinstance(outcome, bytes):
            self.connection.answer((pending.id, pending.kind, outcome), pending.size)
        else:
            self.connection.answer(refusal(pending.id, outcome), pending.size)
