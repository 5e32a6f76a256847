"""What the SDK returns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from raftcast.client._runs import ReceivedRun
from raftcast.core import limits
from raftcast.core.errors import Conflict, LimitExceeded, VersionPruned
from raftcast.core.names import quoted
from raftcast.protos import access_pb2, watch_pb2
from raftcast.protos.views_pb2 import MapView


def from_unix_ms(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def decode_values(texts: Mapping[str, str]) -> dict[str, Any]:
    return {key: json.loads(texts[key]) for key in sorted(texts)}


def decode_page(page: MapView) -> dict[str, Any]:
    """As `decode_values`, in a few calls for the whole page."""
    values = json.loads(b"[%b]" % b",".join(page.value[:]))
    data = dict(zip(keys := page.key[:], values, strict=True))
    return data if keys == (ordered := sorted(keys)) else {key: data[key] for key in ordered}


@dataclass(frozen=True)
class Snapshot:
    """A document's content at one version.

    Attributes:
        version: 0 if the document was never published.
        epoch: The cluster's id. Versions compare only within one epoch, so save the two together.
        data: The keys, with their decoded JSON values.
        removed: Whether this version deleted the document. `data` is then empty.
        file: The text that was published as a file, exactly. None if there is none.
        file_format: That file's format, such as "yaml" or "raw".
    """

    version: int
    epoch: str
    data: dict[str, Any]
    removed: bool = False
    file: str | None = None
    file_format: str | None = None


def file_of(holder: Any) -> tuple[str, str] | tuple[None, None]:
    """The text and the format in a message's `file`."""
    return (holder.file.text, holder.file.format) if holder.HasField("file") else (None, None)


@dataclass(frozen=True)
class Publish:
    """One document's part of `publish_many` or `check`.

    Attributes:
        project: The first part of the document's name: "shop" in shop/prod.
        branch: The second part: "prod" in shop/prod.
        values: The keys to set, with their JSON values.
        delete: The keys to delete.
        if_version: Write only if the document is at this version. 0: only if new or deleted.
        drop_file: Allow `values` and `delete` on a document that has a file, which then goes.
        file: In place of `values` and `delete`, the whole content, as in `publish_file`.
        format: That file's format.
    """

    project: str
    branch: str
    values: Mapping[str, Any] | None = None
    _: KW_ONLY
    delete: Iterable[str] = ()
    if_version: int | None = None
    drop_file: bool = False
    file: str | None = None
    format: str | None = None


class Change:
    """One version of a document, as its difference from the version before.

    Attributes:
        version: The number of this version.
    """

    __slots__ = ("_changed", "_changes", "_position", "version")

    def __init__(
        self, version: int, changes: ReceivedRun | Sequence[watch_pb2.Change], position: int
    ) -> None:
        self.version, self._changes, self._position = version, changes, position
        self._changed: dict[str, Any] | None = None

    @property
    def _message(self) -> watch_pb2.Change:
        return self._changes[self._position]

    @property
    def changed(self) -> dict[str, Any]:
        """The keys that it set, with their decoded JSON values."""
        if self._changed is None:
            self._changed = decode_values(self._message.changed)
        return self._changed

    @property
    def deleted(self) -> list[str]:
        """The keys that it deleted. Only keys that existed are listed."""
        return list(self._message.deleted)

    @property
    def removed(self) -> bool:
        """Whether it deleted the document. If so drop every key, as `deleted` may list none."""
        return self._message.removed

    @property
    def file(self) -> str | None:
        """The document's new file, exactly, if this version set one."""
        return file_of(self._message)[0]

    @property
    def file_format(self) -> str | None:
        """That file's format, such as "yaml" or "raw"."""
        return file_of(self._message)[1]

    @property
    def file_dropped(self) -> bool:
        """Whether the document had a file, and has none from this version on."""
        return self._message.file_dropped

    @property
    def redacted(self) -> bool:
        """Whether `redact` erased part of this version's content. Only history shows these."""
        return self._message.redacted

    @property
    def redacted_changes(self) -> list[str]:
        """The keys that it set to values which have been erased. `changed` lacks them."""
        return list(self._message.redacted_changes)

    @property
    def author(self) -> str:
        """The identity that wrote it."""
        return self._message.author

    @property
    def time(self) -> datetime:
        """When it was written, in UTC, by the clock of the node that received the write."""
        return from_unix_ms(self._message.time_ms)

    @property
    def comment(self) -> str:
        """The writer's comment, or an empty string."""
        return self._message.comment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Change) and self._message == other._message

    def __repr__(self) -> str:
        return (
            f"Change(version={self.version}, changed={self.changed!r}, "
            f"deleted={self.deleted!r}, author={self.author!r}{', removed=True' * self.removed})"
        )


class DocumentChange(Change):
    """A version from `watch_all`, with the document that it belongs to.

    Attributes:
        project: The first part of the document's name.
        branch: The second part.
        is_snapshot: It stands for the document's whole content, which `changed` and `file` hold.
            It then has no author, time or comment.
    """

    __slots__ = ("branch", "is_snapshot", "project")

    def __init__(
        self, project: str, branch: str, change: watch_pb2.Change, is_snapshot: bool = False
    ) -> None:
        super().__init__(change.version, (change,), 0)
        self.project, self.branch, self.is_snapshot = project, branch, is_snapshot

    def __eq__(self, other: object) -> bool:
        name = getattr(other, "project", self.project), getattr(other, "branch", self.branch)
        return name == (self.project, self.branch) and super().__eq__(other)

    def __repr__(self) -> str:
        rest = super().__repr__().removeprefix("Change(")
        return f"DocumentChange(project={self.project!r}, branch={self.branch!r}, {rest}"


@dataclass(frozen=True)
class Violation:
    """A document that fails a schema.

    Attributes:
        reason: The key and the rule.
    """

    project: str
    branch: str
    reason: str


@dataclass(frozen=True)
class Redaction:
    """What `redact` did.

    Attributes:
        versions: How many of the retained versions held what was erased.
        copies: Documents, as PROJECT/BRANCH, linked to this one by promotion. They may hold it too.
        pending_nodes: Nodes that are away or have not finished. Each erases it by itself.
    """

    versions: int
    copies: list[str]
    pending_nodes: list[str]


@dataclass(frozen=True)
class DocumentInfo:
    """A document, as `list_documents` describes it.

    Attributes:
        version: Its newest version.
        size_bytes: The size of its current keys and values.
    """

    project: str
    branch: str
    version: int
    key_count: int
    size_bytes: int


@dataclass(frozen=True)
class RoomInfo:
    """A room, as `list_rooms` describes it.

    Attributes:
        last_seq: The seq of its newest message, or 0.
        member_count: The identities that have joined it, online or not.
    """

    name: str
    last_seq: int
    member_count: int


@dataclass(frozen=True)
class NodeStatus:
    """One node, as the node that answered sees it.

    Attributes:
        role: One of leader, follower, candidate, learner, relay, forming, joining, recovering,
            removed and unreachable.
        grpc_address: Its advertised address. Empty if the answering node has not heard from it.
        ready: Whether it is in contact with a quorum, and serving.
        term: Its Raft term.
        commit_index: The last log entry that it knows to be committed.
        applied_index: The last log entry that it has applied.
        lag: The committed entries that it has yet to apply.
        http_address: Its advertised HTTP address. Empty when `grpc_address` is.
        active_format: The data format that it writes. 0 if unknown.
        highest_format: The newest data format that its release reads. 0 if unknown.
        member: One of voter, learner and relay, even while it is unreachable. Empty if it is no
            member, or if the node that answered is of the first release.
        peer_address: Where the other nodes reach it.
        source: The node that a relay takes its entries from.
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
    member: str = ""
    peer_address: str = ""
    source: str = ""


@dataclass(frozen=True)
class Backup:
    """A backup that has been written.

    Attributes:
        epoch: The id of the cluster that it was taken from.
        node: The id of the node that made it.
        applied_index: The last log entry that it includes.
        time: When it was started, in UTC.
        size_bytes: The size of the file.
    """

    epoch: str
    node: str
    applied_index: int
    time: datetime
    size_bytes: int


@dataclass(frozen=True)
class Receipt:
    """The outcome of sending a message.

    Attributes:
        status: "accepted", or "duplicate" if its idempotency key was accepted earlier. It reached
            nobody if this is "no_recipients", or "dropped_hop" or "dropped_trace" for a loop.
        seq: Its position in the room, or 0 if it reached nobody.
        unreached: The names in `mentions` that do not get it.
    """

    status: str
    seq: int
    unreached: tuple[str, ...] = ()


@dataclass(frozen=True)
class Member:
    """A member of a room.

    Attributes:
        id: Its identity.
        online: Whether it is connected to any node, subscribed or not.
        name: The `display_name` of its newest token.
        agent_type: The `agent_type` of that token.
        waiting: How many stored messages it has yet to acknowledge.
        last_seen: When it was last online, or None if that is not known.
    """

    id: str
    online: bool
    name: str = field(default="", compare=False)
    agent_type: str = field(default="", compare=False)
    waiting: int = field(default=0, compare=False)
    last_seen: datetime | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Identity:
    """Who a client is to the cluster, and where messages may be waiting for it.

    Attributes:
        id: The name that others see as a message's `sender`.
        rooms: Those that it has joined or has direct messages waiting in, in order of name.
        epoch: The cluster's id, which the seqs of those rooms belong to.
    """

    id: str
    rooms: tuple[str, ...]
    epoch: str


@dataclass(frozen=True)
class RoomSettings:
    """How a room is set up.

    Attributes:
        history: "shared" if anyone with the room's grant may read its broadcasts, or "private".
        first_member: Who may change that, beside an admin. Empty if that is not settled.
    """

    history: str
    first_member: str


@dataclass(frozen=True)
class QueueInfo:
    """A work queue, and how many of its tasks are in each state."""

    name: str
    waiting: int
    delayed: int
    claimed: int
    dead: int


@dataclass(frozen=True)
class TaskInfo:
    """A task, as `list_tasks` describes it.

    Attributes:
        time: When it was sent, in UTC.
        attempts: How often it has been taken.
        worker: The identity that took it last, or an empty string.
        reason: Why its last attempt failed, or an empty string.
    """

    seq: int
    sender: str
    payload: Any
    time: datetime
    attempts: int
    worker: str
    reason: str


@dataclass(frozen=True)
class LockInfo:
    """A lock that is held.

    Attributes:
        holder: The identity that holds it.
        since: When it got the lock, in UTC.
        waiters: How many are in line for it.
    """

    name: str
    holder: str
    fence: int
    since: datetime
    waiters: int


class Dropped(LimitExceeded):
    """A message reached nobody. `ask` raises this, and `on_error` hears of a stopped loop.

    Attributes:
        room: The room's name.
        status: That of its receipt: "dropped_hop", "dropped_trace" or "no_recipients".
    """

    def __init__(self, room: str, status: str) -> None:
        super().__init__(room, status)
        self.room, self.status = room, status

    def __str__(self) -> str:
        advice = "if it is no loop, start a new trace"
        why = {
            "dropped_hop": f"its chain of replies has no hops left; {advice}",
            "dropped_trace": f"its trace has had {limits.MAX_TRACE_MESSAGES} messages; {advice}",
        }.get(self.status, "nobody but its sender was named, or has joined")
        return f"a message to {quoted(self.room)} was dropped ({self.status}): {why}"


class DeadTask(Conflict):
    """The task that `ask` sent has failed for good. It stays among its queue's dead tasks.

    Attributes:
        seq: The task's seq.
        reason: Why its last attempt failed.
    """

    def __init__(self, seq: int, reason: str) -> None:
        super().__init__(seq, reason)
        self.seq, self.reason = seq, reason

    def __str__(self) -> str:
        return f"task {self.seq} is dead: {self.reason!r}"


class Gap(VersionPruned):
    """Messages were lost to a subscriber, or may have been. Passed to `on_error`, never raised.

    Attributes:
        room: The room's name.
        seq: Everything up to this seq has been delivered or is lost.
        reason: "retention" if they were pruned unread, "online_only" if they were not stored, or
            "epoch" if the subscriber's position is from another cluster or ahead of the room.
    """

    def __init__(self, room: str, seq: int, reason: str) -> None:
        super().__init__(room, seq, reason)
        self.room, self.seq, self.reason = room, seq, reason

    def __str__(self) -> str:
        return f"messages up to seq {self.seq} in {quoted(self.room)} may be lost ({self.reason})"


@dataclass(frozen=True)
class Token:
    """An access token. `create_token` describes the fields that it sets.

    Attributes:
        id: Names the token, as in `revoke_token`. It is not secret.
        expires: In UTC, or None if it never expires.
        send_rate: How many messages it may send in what period, or None for no limit.
        secret: What a client passes as `token`. Empty except in the result of `create_token`.
    """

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
