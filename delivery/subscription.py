"""One subscriber's position in shared history, and the states that it goes through.

Replay and live delivery are both "read from the cursor", so they cannot interleave.
"""

import enum
import logging
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import apsw

from raftcast.core.errors import DamagedError, InternalError, RaftcastError, Unavailable
from raftcast.delivery.accounts import Account, NoRoom
from raftcast.protos.session_pb2 import Error

log = logging.getLogger(__name__)

ERROR, RESULT, END = "error", "result", "end"


# An encoded message for a client: its request's id, its field in a Response, and its bytes.
# A named tuple takes ten times as long to make.
Outgoing = tuple[int, str, bytes]


def as_client_error(error: Exception) -> RaftcastError:
    """An error in one request fails that request, and never the node."""
    if isinstance(error, RaftcastError):
        return error.with_traceback(None)
    if isinstance(error, DamagedError):  # The node is about to stop serving, and others can.
        return Unavailable(f"this node's state is damaged: {error}")
    if isinstance(error, apsw.Error):
        log.error("storage error while reading: %s", error)
        return InternalError(f"storage error: {error}")
    log.error("a request failed", exc_info=error)
    return InternalError(f"the node failed with {type(error).__name__}")


def refusal(request_id: int, error: Exception) -> Outgoing:
    known = as_client_error(error)
    answer = Error(code=known.code, reason=str(known), try_another_node=isinstance(known, NoRoom))
    return request_id, ERROR, answer.SerializeToString()


class Reading(NamedTuple):
    notices: list[bytes]
    events: int
    # What was read to make the notices. A filter can make it far more than their size.
    scanned_bytes: int
    is_last: bool = False


class HistoryGoneError(Exception):
    """What the cursor would read next is no longer kept."""


class Cursor(Protocol):
    """A subject's side of a subscription. Its notices are its rpc's responses, encoded."""

    __slots__ = ()

    @property
    def kind(self) -> str:
        """What the metrics count it as."""

    @property
    def topic(self) -> Hashable:
        """What wakes it."""
        return cast(Hashable, self)

    def attach(self) -> None:
        """It has been registered. `detach` will follow, once."""
        return

    def detach(self) -> None:
        return

    def published(self) -> int:
        """A count of the topic's events. If it stays 0, the subscriber is never too slow."""
        return 0

    def has_more(self) -> bool: ...

    def read(self) -> Reading | None:
        """Advance by a bounded amount, unless it has nothing more. May raise HistoryGoneError."""

    def keepalive(self) -> bytes: ...

    def slow_consumer_notice(self, reason: str) -> bytes:
        raise AssertionError(f"this subscriber is never dropped ({reason})")


class State(enum.IntEnum):  # A plain Enum is hashed in Python, which is slow.
    WAITING = enum.auto()  # It has been sent everything.
    DUE = enum.auto()  # It is in its connection's queue.
    NO_CREDIT = enum.auto()  # It has been sent as much as its credit allows.
    ENDING = enum.auto()  # Only its last notice is left, which needs no credit.
    CLOSED = enum.auto()


# Looking a member up on its class costs as much as the rest of a transition.
WAITING, DUE, NO_CREDIT, ENDING, CLOSED = State

# Any state goes to CLOSED when the client cancels, or its connection closes.
TRANSITIONS: dict[State, set[State]] = {
    # Something was published, or a keepalive is due.
    WAITING: {DUE, CLOSED},
    # It had its turn. It ends if it is too slow, its history is gone, or reading failed.
    DUE: {DUE, WAITING, NO_CREDIT, ENDING, CLOSED},
    # The client granted credit, perhaps too little, or was dropped as a slow consumer.
    NO_CREDIT: {DUE, WAITING, NO_CREDIT, ENDING, CLOSED},
    ENDING: {CLOSED},
    CLOSED: set(),
}


class Owner(Protocol):
    """A subscription's connection."""

    account: Account

    @property
    def blocked_since(self) -> float | None: ...

    def enqueue(self, subscription: "Subscription") -> None: ...


@dataclass(slots=True, eq=False)
class Subscription:
    id: int
    kind: str  # The field of a Response that its notices go in.
    cursor: Cursor
    owner: Owner
    credit: float
    # When it last took data or granted credit, and how much had been published by then.
    active_at: float
    published_when_active: int
    state: State = DUE
    last_notice: Outgoing | None = None

    def move_to(self, state: State) -> None:
        assert state in TRANSITIONS[self.state], f"a subscription went from {self.state} to {state}"
        self.state = state

    def blocked_since(self) -> float | None:
        """Since when its client has blocked it. Waiting for the node's own pacing never counts."""
        return self.active_at if self.state is NO_CREDIT else self.owner.blocked_since
