"""One client's requests, from any transport, on their way to the log and back."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import (
    InternalError,
    LimitExceeded,
    RaftcastError,
    Unavailable,
    ValidationError,
)
from raftcast.delivery.subscription import Outgoing, refusal
from raftcast.protos.session_pb2 import Request
from raftcast.server.node import Node
from raftcast.server.operations import Operation, Read, Subscribe, Write, prepare

log = logging.getLogger(__name__)


def as_client_error(error: Exception) -> RaftcastError:
    """One request's fault must not become the node's."""
    if isinstance(error, RaftcastError):
        return error.with_traceback(None)
    log.error("a request failed", exc_info=error)
    return InternalError(repr(error))


class _Ticket(NamedTuple):
    """A request's claim on its session's allowance, until it is answered."""

    id: int
    size: int


class Session:
    """`wake` tells the transport that `connection` has its turn to write."""

    def __init__(self, node: Node, author: str, wake: Callable[[], None], credit: float) -> None:
        self._node, self._author, self._credit = node, author, credit
        self.connection = node.hub.connect(wake)
        self._opening: dict[int, _Ticket] = {}
        self._unanswered = self._unanswered_bytes = 0

    @property
    def has_room(self) -> bool:
        """While it is false, the transport reads nothing more from the client."""
        return (
            self._unanswered < limits.MAX_UNANSWERED_REQUESTS
            and self._unanswered_bytes < limits.MAX_UNANSWERED_BYTES
        )

    @property
    def is_idle(self) -> bool:
        return not self._unanswered and not self.connection.subscriptions

    def close(self, error: RaftcastError | None = None) -> None:
        self._node.hub.close(self.connection, error or Unavailable("the connection was closed"))

    def handle(self, requests: Sequence[Request]) -> None:
        """Take one frame. Its writes share an entry, which is also the barrier for its reads."""
        if self.connection.error:
            return
        if len(requests) > limits.MAX_FRAME_REQUESTS:
            raise LimitExceeded(f"a frame is limited to {limits.MAX_FRAME_REQUESTS:,} requests")
        waiting = [pending for request in requests if (pending := self._admit(request))]
        if waiting:
            commands = [each.command for _, each in waiting if isinstance(each, Write)]
            try:
                self._node.replica.propose(commands, partial(self._complete, waiting))
            except RaftcastError as error:
                self._complete(waiting, error)

    def _admit(self, request: Request) -> tuple[_Ticket, Operation] | None:
        """Deal with the request now, or return what must wait for the log."""
        match request.WhichOneof("kind"):
            case "credit":
                self.connection.grant(request.id, request.credit)
                return None
            case "cancel":
                self._opening.pop(request.id, None)
                self.connection.unsubscribe(request.id)
                return None
        if request.id in self._opening or request.id in self.connection.subscriptions:
            raise ValidationError(f"request id {request.id} is that of an open subscription")

        ticket = _Ticket(request.id, request.ByteSize())
        self._unanswered += 1
        self._unanswered_bytes += ticket.size
        try:
            operation = prepare(self._node, self._author, request)
        except Exception as error:
            self._refuse(ticket, error)
            return None
        if isinstance(operation, Read) and operation.stale:
            self._answer_read(ticket, operation)
            return None
        if isinstance(operation, Subscribe):
            self._opening[request.id] = ticket
        return ticket, operation

    def _complete(
        self, waiting: list[tuple[_Ticket, Operation]], result: Sequence[Outcome] | RaftcastError
    ) -> None:
        if self.connection.error:
            return
        outcomes = iter(() if isinstance(result, RaftcastError) else result)
        for ticket, operation in waiting:
            if isinstance(operation, Subscribe) and not self._is_still_wanted(ticket):
                self._settle(ticket)
            elif isinstance(result, RaftcastError):
                self._refuse(ticket, result)
            elif isinstance(operation, Write):
                self._answer_write(ticket, operation, next(outcomes))
            elif isinstance(operation, Read):
                self._answer_read(ticket, operation)
            else:
                self._subscribe(ticket, operation)

    def _is_still_wanted(self, ticket: _Ticket) -> bool:
        wanted = self._opening.get(ticket.id) is ticket
        if wanted:
            del self._opening[ticket.id]
        else:
            self.connection.request_turn()  # The transport may be waiting for room.
        return wanted

    def _subscribe(self, ticket: _Ticket, operation: Subscribe) -> None:
        try:
            self.connection.subscribe(ticket.id, operation.open(), self._credit)
        except Exception as error:
            self._refuse(ticket, error)
        else:
            self._settle(ticket)

    def _answer_write(self, ticket: _Ticket, write: Write, outcome: Outcome) -> None:
        if isinstance(outcome, RaftcastError):
            self._refuse(ticket, outcome)
        else:
            self._answer(ticket, Outgoing(ticket.id, write.kind, outcome + write.extra_fields))

    def _answer_read(self, ticket: _Ticket, read: Read) -> None:
        def build() -> Outgoing:  # Not before its turn: a thousand pages must not wait in memory.
            self._settle(ticket)
            try:
                return Outgoing(ticket.id, read.kind, read.answer())
            except Exception as error:
                return refusal(ticket.id, as_client_error(error))

        self.connection.answer(build)

    def _refuse(self, ticket: _Ticket, error: Exception) -> None:
        self._answer(ticket, refusal(ticket.id, as_client_error(error)))

    def _answer(self, ticket: _Ticket, outgoing: Outgoing) -> None:
        def build() -> Outgoing:
            self._settle(ticket)
            return outgoing

        self.connection.answer(build)

    def _settle(self, ticket: _Ticket) -> None:
        self._unanswered -= 1
        self._unanswered_bytes -= ticket.size
