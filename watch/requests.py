"""The checks on a request that need no state. They run before it reaches the log."""

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_document, check_idempotency_key, check_number, check_text
from raftcast.core.values import check_change, parse_value, value_of
from raftcast.protos.watch_pb2 import (
    GetRequest,
    HistoryRequest,
    PublishRequest,
    RollbackRequest,
    WatchRequest,
)
from raftcast.state.idempotency import fingerprint


def check_publish(request: PublishRequest) -> bytes:
    """Return its fingerprint."""
    _check_write(request)
    changed, deleted = dict(request.set), sorted(set(request.delete))
    check_change(changed, request.delete)
    parts = ["publish", request.comment, str(len(deleted)), *deleted]
    for key, text in sorted(changed.items()):
        parse_value(value_of(key), text)
        parts += key, text
    return fingerprint(parts)


def check_rollback(request: RollbackRequest) -> bytes:
    """Return its fingerprint."""
    _check_write(request)
    # A field left out reads as 0, which must not empty a document.
    check_number("the version to roll back to", request.version, least=1)
    return fingerprint(["rollback", request.comment, str(request.version)])


def check_get(request: GetRequest) -> None:
    check_document(request.project, request.branch)
    check_number("version", request.version)


def check_history(request: HistoryRequest) -> None:
    check_document(request.project, request.branch)
    check_number("before_version", request.before_version)
    if request.limit > limits.MAX_HISTORY_VERSIONS:
        raise LimitExceeded(f"a page of history is limited to {limits.MAX_HISTORY_VERSIONS:,}")


def check_watch(request: WatchRequest) -> None:
    check_document(request.project, request.branch)
    check_number("after_version", request.after_version)
    check_text("the prefix", request.prefix, limits.MAX_KEY_BYTES)
    if request.snapshot and is_resume(request):
        raise ValidationError("ask for a snapshot, or resume with after_version or epoch; not both")


def is_resume(request: WatchRequest) -> bool:
    return bool(request.after_version or request.epoch)


def _check_write(request: PublishRequest | RollbackRequest) -> None:
    check_document(request.project, request.branch)
    check_number("if_version", request.if_version)
    check_text("the comment", request.comment, limits.MAX_COMMENT_BYTES)
    check_idempotency_key(request.idempotency_key)
