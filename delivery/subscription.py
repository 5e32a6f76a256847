"""One subscriber's place in shared history, and whether it is keeping up.

    WAITING -> DUE       something was published, or a keepalive is owed
    DUE -> WAITING       it has been sent everything
    DUE -> STARVED       it has been sent as much as its credit allows
    STARVED -> DUE       the client granted credit
    any -> ENDING        it is too slow, its history is gone, or reading failed
    ENDING -> CLOSED     its last notice was sent, which needs no credit
    any -> CLOSED        it was cancelled, or its connection closed

Replay and live delivery are both "read from the cursor", so they cannot interleave.
"""

import enum
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from raftcast.core.errors import RaftcastError
from raftcast.protos.session_pb2 import Error

ERROR = "error"


class Outgoing(NamedTuple):
    """An encoded message for a client. `kind` names its field in a Response."""

    id: int
    kind: str
    body: bytes


def refusal(request_id: int, error: RaftcastError) -> Outgoing:
    return Outgoing(
        request_id, ERROR, Error(code=error.code, reason=str(error)).SerializeToString()
    )


class Reading(NamedTuple):
    notices: list[bytes]
    events: int
    # What was read to make the notices. A filter can make it far more than their size.
    scanned_bytes: int


class HistoryGoneError(Exception):
    """What the cursor would read next is no longer kept."""


class Cursor(Protocol):
    """A face's side of a subscription. All notices are encoded messages of one `kind`."""

    @property
    def kind(self) -> str: ...

    @property
    def topic(self) -> Hashable: ...

    def published(self) -> int:
        """A count of the topic's events."""

    def has_more(self) -> bool: ...

    def read(self) -> Reading:
        """Advance by a bounded amount. May raise HistoryGoneError."""

    def keepalive(self) -> bytes: ...

    def farewell(self, reason: str) -> bytes:
        """Tells a subscriber that it fell behind."""


class State(enum.Enum):
    WAITING = enum.auto()
    DUE = enum.auto()
    STARVED = enum.auto()
    ENDING = enum.auto()
    CLOSED = enum.auto()


class Carrier(Protocol):
    """A subscription's connection."""

    writing_since: float | None

    def enqueue(self, subscription: "Subscription") -> None: ...


@dataclass(slots=True, eq=False)
class Subscription:
    id: int
    cursor: Cursor
    carrier: Carrier
    credit: float
    # When it last took data or granted credit, and how much had been published by then.
    active_at: float
    published_then: int
    state: State = State.DUE
    last_notice: Outgoing | None = None

    def note_activity(self, now: float) -> None:
        self.active_at, self.published_then = now, self.cursor.published()

    def blocked_since(self) -> float | None:
        """Since when the client has held it up. Waiting for the node's own pacing never counts."""
        return self.active_at if self.state is State.STARVED else self.carrier.writing_since
