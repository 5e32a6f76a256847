"""The requests about documents."""

from functools import partial

from raftcast.access.grants import ANY_TOKEN, READ, WRITE, Need
from raftcast.core.errors import Unavailable
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import (
    GetRequest,
    HistoryRequest,
    ListDocumentsRequest,
    PublishRequest,
    PublishResponse,
    RollbackRequest,
    WatchRequest,
)
from raftcast.server.plans import Caller, Read, Subscribe, Write
from raftcast.state.paging import check_listing
from raftcast.watch import reads, requests
from raftcast.watch.cursor import WatchCursor
from raftcast.watch.tables import document_name


def publish(caller: Caller, request: PublishRequest) -> Write:
    digest = requests.check_publish(request)
    return _new_version(caller, request, Command(publish=request, fingerprint=digest))


def rollback(caller: Caller, request: RollbackRequest) -> Write:
    digest = requests.check_rollback(request)
    command = Command(rollback=request, fingerprint=digest)
    return _new_version(caller, request, command)


def get(caller: Caller, request: GetRequest) -> Read:
    requests.check_get(request)
    node = caller.node
    if not node.replica.membership.may_vote and not node.replica.ready:
        raise Unavailable("this node has no copy of the data yet")
    return Read(
        _to_read(request),
        lambda: reads.get(node.machine.feed.tables, node.epoch, request).SerializeToString(),
        request.stale,
    )


def history(caller: Caller, request: HistoryRequest) -> Read:
    requests.check_history(request)
    node = caller.node
    return Read(
        _to_read(request),
        lambda: reads.history(node.machine.feed.tables, node.epoch, request).SerializeToString(),
    )


def list_documents(caller: Caller, request: ListDocumentsRequest) -> Read:
    check_listing(request)
    feed, may_see = caller.node.machine.feed, partial(caller.principal.may, READ)
    return Read(
        ANY_TOKEN, lambda: reads.list_documents(feed.tables, request, may_see).SerializeToString()
    )


def watch(caller: Caller, request: WatchRequest) -> Subscribe:
    requests.check_watch(request)
    node, keepalive_ms = caller.node, caller.node.hub.settings.keepalive_ms
    return Subscribe(
        _to_read(request), lambda: WatchCursor(node.machine.feed, request, node.epoch, keepalive_ms)
    )


def _to_read(request: GetRequest | HistoryRequest | WatchRequest) -> Need:
    return Need(READ, document_name(request.project, request.branch))


def _new_version(
    caller: Caller, request: PublishRequest | RollbackRequest, command: Command
) -> Write:
    caller.require_epoch(request.epoch)
    need = Need(WRITE, document_name(request.project, request.branch))
    return Write(need, command, PublishResponse(epoch=caller.node.epoch).SerializeToString())
