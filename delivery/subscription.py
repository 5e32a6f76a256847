"""One subscriber's place in shared history, and whether it is keeping up.

    WAITING -> DUE       something was published, or a keepalive is owed
    DUE -> WAITING       it has been sent everything
    DUE -> STARVED       it has been sent as much as its credit allows
    STARVED -> DUE       the client granted credit
    any -> ENDING        it is too slow, its history is gone, or reading failed
    ENDING -> CLOSED     its last notice was sent, which needs no credit
    any -> CLOSED        its cursor came to an end, it was cancelled, or its connection closed

Replay and live delivery are both "read from the cursor", so they cannot interleave.
"""

import enum
import logging
import sqlite3
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from raftcast.core.errors import InternalError, RaftcastError
from raftcast.protos.session_pb2 import Error

log = logging.getLogger(__name__)

ERROR = "error"


class Outgoing(NamedTuple):
    """An encoded message for a client. `kind` names its field in a Response."""

    id: int
    kind: str
    body: bytes


def as_client_error(error: Exception) -> RaftcastError:
    """One request's fault must not become the node's."""
    if isinstance(error, RaftcastError):
        return error.with_traceback(None)
    if isinstance(error, sqlite3.Error):
        log.error("storage error while reading: %s", error)
        return InternalError(f"storage error: {error}")
    log.error("a request failed", exc_info=error)
    return InternalError(f"the node failed with {type(error).__name__}")


def refusal(request_id: int, error: Exception) -> Outgoing:
    known = as_client_error(error)
    return Outgoing(
        request_id, ERROR, Error(code=known.code, reason=str(known)).SerializeToString()
    )


class Reading(NamedTuple):
    notices: list[bytes]
    events: int
    # What was read to make the notices. A filter can make it far more than their size.
    scanned_bytes: int
    is_last: bool = False


class HistoryGoneError(Exception):
    """What the cursor would read next is no longer kept."""


class Cursor(Protocol):
    """A face's side of a subscription. All notices are encoded messages of one `kind`."""

    @property
    def kind(self) -> str: ...

    @property
    def topic(self) -> Hashable: ...

    def attach(self) -> None:
        """It has been registered. `detach` will follow, once."""

    def detach(self) -> None: ...

    def published(self) -> int:
        """A count of the topic's events."""

    def has_more(self) -> bool: ...

    def read(self) -> Reading:
        """Advance by a bounded amount. May raise HistoryGoneError."""

    def keepalive(self) -> bytes: ...

    def slow_consumer_notice(self, reason: str) -> bytes:
        """Tells a subscriber that it fell behind."""


class State(enum.Enum):
    WAITING = enum.auto()
    DUE = enum.auto()
    STARVED = enum.auto()
    ENDING = enum.auto()
    CLOSED = enum.auto()


class Owner(Protocol):
    """A subscription's connection."""

    writing_since: float | None

    def enqueue(self, subscription: "Subscription") -> None: ...


@dataclass(slots=True, eq=False)
class Subscription:
    id: int
    cursor: Cursor
    owner: Owner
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
        return self.active_at if self.state is State.STARVED else self.owner.writing_since
