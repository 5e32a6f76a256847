"""What the SDK returns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from raftcast.core.errors import VersionPruned
from raftcast.core.names import quoted
from raftcast.protos import access_pb2, watch_pb2


def from_unix_ms(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def decode_values(texts: Mapping[str, str]) -> dict[str, Any]:
    return {key: json.loads(texts[key]) for key in sorted(texts)}


@dataclass(frozen=True)
class Snapshot:
    """A document's content at one version. It is empty if that version `removed` the document."""

    version: int
    epoch: str
    data: dict[str, Any]
    removed: bool = False


class Change:
    """One version of a document, as its difference from the version before."""

    __slots__ = ("_changed", "_position", "_run", "version")

    def __init__(self, version: int, run: Sequence[watch_pb2.Change], position: int) -> None:
        self.version, self._run, self._position = version, run, position
        self._changed: dict[str, Any] | None = None

    @property
    def _message(self) -> watch_pb2.Change:
        return self._run[self._position]  # Not sooner: wrapping it is a fifth of a change's cost.

    @property
    def changed(self) -> dict[str, Any]:
        if self._changed is None:
            self._changed = decode_values(self._message.changed)
        return self._changed

    @property
    def deleted(self) -> list[str]:
        return list(self._message.deleted)

    @property
    def removed(self) -> bool:
        """It deleted the document. Drop every key: `deleted` is empty if they were too many."""
        return self._message.removed

    @property
    def author(self) -> str:
        return self._message.author

    @property
    def time(self) -> datetime:
        """In UTC, by the clock of the node that took the write."""
        return from_unix_ms(self._message.time_ms)

    @property
    def comment(self) -> str:
        return self._message.comment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Change) and self._message == other._message

    def __repr__(self) -> str:
        return (
            f"Change(version={self.version}, changed={self.changed!r}, "
            f"deleted={self.deleted!r}, author={self.author!r}{', removed=True' * self.removed})"
        )


@dataclass(frozen=True)
class DocumentInfo:
    project: str
    branch: str
    version: int
    key_count: int
    size_bytes: int


@dataclass(frozen=True)
class RoomInfo:
    name: str
    last_seq: int
    member_count: int


@dataclass(frozen=True)
class NodeStatus:
    """`role` is leader, follower, candidate, forming, recovering or unreachable.

    `lag` counts the committed log entries that the node has yet to apply. It writes
    `active_format`, and its release reads up to `highest_format`. Both are 0 if they are not known.
    """

    id: str
    role: str
    grpc_address: str
    ready: bool
    term: int
    commit_index: int
    applied_index: int
    lag: int
    http_address: str
    active_format: int = 0
    highest_format: int = 0


@dataclass(frozen=True)
class Backup:
    """`node` made it at `time`, from the log of the cluster `epoch` up to `applied_index`."""

    epoch: str
    node: str
    applied_index: int
    time: datetime
    size_bytes: int


@dataclass(frozen=True)
class Receipt:
    """`status` is accepted or duplicate, or else `seq` is 0 and the message reached nobody:
    dropped_hop, dropped_trace or no_recipients.
    """

    status: str
    seq: int


@dataclass(frozen=True)
class Member:
    id: str
    online: bool


class Gap(VersionPruned):
    """Given to `on_error`, never raised. `reason` is retention, epoch or online_only."""

    def __init__(self, room: str, seq: int, reason: str) -> None:
        super().__init__(room, seq, reason)
        self.room, self.seq, self.reason = room, seq, reason

    def __str__(self) -> str:
        return f"messages up to seq {self.seq} in {quoted(self.room)} may be lost ({self.reason})"


@dataclass(frozen=True)
class Token:
    """`secret` is what a client passes as its token. It is empty except when just made."""

    id: str
    identity: str
    grants: list[str]
    display_name: str
    agent_type: str
    created: datetime
    expires: datetime | None
    send_rate: tuple[int, timedelta] | None
    secret: str = field(repr=False)


def decode_token(info: access_pb2.TokenInfo, secret: str = "") -> Token:
    rate = info.send_rate
    return Token(
        info.id,
        info.identity,
        list(info.grants),
        info.display_name,
        info.agent_type,
        from_unix_ms(info.created_ms),
        from_unix_ms(info.expires_ms) if info.expires_ms else None,
        (rate.messages, timedelta(milliseconds=rate.period_ms)) if rate.messages else None,
        secret,
    )
