"""Checks a request and says how to carry it out. Every transport's requests come through here."""

from collections.abc import Callable
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import Conflict, Unavailable, ValidationError
from raftcast.core.names import check_number, check_text, quoted
from raftcast.core.wire import message_field
from raftcast.delivery.subscription import Cursor
from raftcast.protos.cluster_pb2 import SettingsRequest
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import PublishResponse
from raftcast.server.node import Node
from raftcast.watch import reads, requests
from raftcast.watch.cursor import WatchCursor


class Write(NamedTuple):
    """Goes through the log. Its answer is apply's result, then `extra_fields`."""

    kind: str
    command: bytes
    extra_fields: bytes = b""


class Read(NamedTuple):
    """Answered from this node's state, after a barrier unless it is `stale`."""

    kind: str
    answer: Callable[[], bytes]
    stale: bool = False


class Subscribe(NamedTuple):
    """Opened after a barrier."""

    open: Callable[[], Cursor]


Operation = Write | Read | Subscribe


def prepare(node: Node, author: str, request: Request) -> Operation:
    feed = node.machine.feed
    match request.WhichOneof("kind"):
        case "publish":
            digest = requests.check_publish(request.publish)
            command = Command(publish=request.publish, fingerprint=digest)
            return _new_version(node, author, command, request.publish.epoch)
        case "rollback":
            digest = requests.check_rollback(request.rollback)
            command = Command(rollback=request.rollback, fingerprint=digest)
            return _new_version(node, author, command, request.rollback.epoch)
        case "get":
            requests.check_get(request.get)
            if not node.replica.membership.may_vote and not node.replica.ready:
                raise Unavailable("this node has no copy of the data yet")
            return Read(
                "get",
                lambda: reads.get(feed.tables, node.epoch, request.get).SerializeToString(),
                request.get.stale,
            )
        case "history":
            requests.check_history(request.history)
            return Read(
                "history",
                lambda: reads.history(feed.tables, node.epoch, request.history).SerializeToString(),
            )
        case "watch":
            requests.check_watch(request.watch)
            keepalive_ms = node.hub.patience.keepalive_ms
            return Subscribe(lambda: WatchCursor(feed, request.watch, node.epoch, keepalive_ms))
        case "settings" if request.settings.set:
            digest = _check_settings(request.settings)
            command = Command(settings=request.settings, fingerprint=digest)
            return Write("settings", _stamp(node, author, command))
        case "settings":
            return Read("settings", node.machine.read_settings)
        case _:
            raise ValidationError("the request is empty, or of a kind that this node does not know")


def _stamp(node: Node, author: str, command: Command) -> bytes:
    command.author, command.time_ms = author, node.clock.unix_ms()
    command.DiscardUnknownFields()  # A later release might give them a meaning in this log.
    return command.SerializeToString()


def _new_version(node: Node, author: str, command: Command, expected_epoch: str) -> Write:
    # A cluster's epoch never changes, so apply need not know it.
    if node.epoch and expected_epoch not in ("", node.epoch):
        raise Conflict(f"the cluster's epoch is {node.epoch}, not {quoted(expected_epoch)}")
    epoch_field = message_field(PublishResponse.EPOCH_FIELD_NUMBER, node.epoch.encode())
    return Write("publish", _stamp(node, author, command), epoch_field)


def _check_settings(request: SettingsRequest) -> bytes:
    check_text("the idempotency key", request.idempotency_key, limits.MAX_KEY_BYTES)
    for name, value in request.set.items():
        if name not in limits.DEFAULT_SETTINGS:
            known = ", ".join(limits.DEFAULT_SETTINGS)
            raise ValidationError(f"there is no setting {quoted(name)}; there are {known}")
        check_number(name, value)
    return requests.fingerprint(f"{name}={value}" for name, value in sorted(request.set.items()))
