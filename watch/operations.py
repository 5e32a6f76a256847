"""The operations on documents."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from raftcast.access.grants import READ
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, Unavailable, ValidationError, VersionPruned
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import check_document, check_idempotency_key, check_number, check_text
from raftcast.core.steps import STEP_ITEMS, Steps, finish, pieces
from raftcast.core.values import (
    check_change,
    check_change_size,
    parse_value,
    require_some_change,
    size_of_deletes,
    size_of_values,
    value_of,
)
from raftcast.core.wire import message_field, number_field
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import (
    Change,
    DeleteRequest,
    GetRequest,
    GetResponse,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
    PublishRequest,
    PublishResponse,
    RollbackRequest,
    WatchRequest,
)
from raftcast.state.groups import Prepared
from raftcast.state.idempotency import fingerprint, fingerprint_in_steps
from raftcast.state.operation import Caller, Context, LongWrite, Read, Stream
from raftcast.state.paging import check_listing
from raftcast.watch.cursor import WatchCursor, is_resume
from raftcast.watch.documents import Documents
from raftcast.watch.tables import Document, document_name
from raftcast.watch.versions import (
    Draft,
    VersionRequest,
    check_size,
    difference_to,
    draft_removal,
    draft_version,
    require_current,
    require_existing,
    require_listed_keys,
    require_version,
)

_PAGE_TOKEN = re.compile(
    rf"(?P<epoch>\w*)/(?P<version>[0-9]{{1,18}})/(?P<key>.{{1,{limits.MAX_KEY_BYTES}}})", re.DOTALL
)
# Beyond these a write is postponed. Every node must agree on that, so they are part of format 2.
LARGE_KEYS = 2000
_LARGE_HISTORY_BYTES = 16 * limits.KIB
# A group holds each key twice, and must still fit in an entry.
_GROUPED_KEYS = 16
_GROUPED_KEY_BYTES = 256


@functools.lru_cache(1)
def _epoch_field(epoch: str) -> bytes:
    return message_field(PublishResponse.EPOCH_FIELD_NUMBER, epoch.encode())


class _NewVersion(LongWrite[Documents]):
    """A write whose plan is the draft of a document's next version."""

    def check_common(self, request: VersionRequest, caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("if_version", request.if_version)
        check_text("the comment", request.comment, limits.MAX_COMMENT_BYTES)
        check_idempotency_key(request.idempotency_key)
        caller.require_epoch(request.epoch)

    def is_large(self, _request: Any, document: Document, /) -> bool:
        """For a write that looks through the keys that its document has, or has had."""
        return document.key_count > LARGE_KEYS or document.history_bytes > _LARGE_HISTORY_BYTES

    def reserve_if_large(self, request: VersionRequest, context: Context) -> bool:
        require_current(document := self.state.named_in(request), request)
        if is_large := context.format > FIRST_FORMAT and self.is_large(request, document):
            self.state.tables.reserve(document)
        return is_large

    def release(self, request: VersionRequest) -> None:
        self.state.tables.release(self.state.named_in(request))

    def prepare_large(self, request: VersionRequest, context: Context) -> Steps[Draft]:
        draft = yield from self.plan_in_steps(request, context)
        return (yield from self.state.write_ahead(draft))

    def commit(self, draft: Draft) -> bytes:
        self.state.add_version(draft)
        return number_field(PublishResponse.VERSION_FIELD_NUMBER, draft.version)

    def local_fields(self, _request: VersionRequest, caller: Caller) -> bytes:
        return _epoch_field(caller.host.epoch)


def _fingerprinted(
    comment: str, changed: Mapping[str, str], deleted: Sequence[str]
) -> Iterator[str]:
    """What a publish's fingerprint is made of. This also checks its values."""
    yield from ("publish", comment, str(len(deleted)), *deleted)
    for key in sorted(changed):
        parse_value(value_of(key), changed[key])
        yield key
        yield changed[key]


class Publish(_NewVersion):
    def check(self, request: PublishRequest, caller: Caller) -> Command:
        return finish(self.check_in_steps(request, caller))

    def check_in_steps(self, request: PublishRequest, caller: Caller) -> Steps[Command]:
        self.check_common(request, caller)
        check_size(len(texts := request.set), 0)
        changed, deleted, size = dict[str, str](), set[str](), 0
        for keys in pieces(texts):
            changed |= (piece := {key: texts[key] for key in keys})
            check_change_size(size := size + size_of_values(piece))
            yield
        for keys in pieces(request.delete):
            deleted.update(keys)
            check_change_size(size := size + size_of_deletes(keys, changed))
            yield
        require_some_change(size)
        parts = _fingerprinted(request.comment, changed, sorted(deleted))
        return self.command(request, (yield from fingerprint_in_steps(parts)))

    def prepare(self, request: PublishRequest, caller: Caller) -> Prepared | None:
        if (
            request.delete
            or request.HasField("if_version")
            or len(values := request.set) > _GROUPED_KEYS
        ):
            return None
        changed = {key: values[key] for key in values}
        if len("".join(changed).encode()) > _GROUPED_KEY_BYTES:
            return None
        self.check_common(request, caller)
        check_change(changed, ())
        digest = fingerprint(_fingerprinted(request.comment, changed, ()))
        author, time_ms = caller.principal.identity, caller.host.clock.unix_ms()
        change, sizes = Change(author=author, time_ms=time_ms, comment=request.comment), []
        for key, text in changed.items():
            change.changed[key] = text  # The constructor fills a map far more slowly.
            sizes.append((key, len(text.encode())))
        name = document_name(request.project, request.branch)
        return name, digest, change.SerializeToString(deterministic=True), sizes

    def apply_group(self, writes: Sequence[Prepared], _context: Context) -> Sequence[Outcome]:
        return self.state.add_prepared(writes)

    def is_large(self, request: PublishRequest, _document: Document) -> bool:
        return len(request.set) + len(request.delete) > LARGE_KEYS

    def plan_in_steps(self, request: PublishRequest, context: Context) -> Steps[Draft]:
        document, texts = self.state.named_in(request), request.set
        values: dict[str, bytes | None] = dict.fromkeys(request.delete)
        for piece in pieces(texts, 5 * STEP_ITEMS):
            values |= {key: texts[key].encode() for key in piece}
            yield
        tables = self.state.tables
        return (yield from draft_version(tables, document, values, context, request.comment))


class Rollback(_NewVersion):
    def check(self, request: RollbackRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        # A field left out reads as 0, which must not empty a document.
        check_number("the version to roll back to", request.version, least=1)
        digest = fingerprint(["rollback", request.comment, str(request.version)])
        return self.command(request, digest)

    def plan_in_steps(self, request: RollbackRequest, context: Context) -> Steps[Draft]:
        require_version(document := self.state.named_in(request), request.version)
        if self.state.tables.is_removal(document, request.version):
            raise ValidationError(
                f"version {request.version} deleted {document.name}: roll back to another"
            )
        values = yield from difference_to(self.state.tables, document, request.version)
        comment = request.comment or f"rollback to version {request.version}"
        return (yield from draft_version(self.state.tables, document, values, context, comment))


class Delete(_NewVersion):
    def check(self, request: DeleteRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        return self.command(request, fingerprint(["delete", request.comment]))

    def plan_in_steps(self, request: DeleteRequest, context: Context) -> Steps[Draft]:
        require_existing(document := self.state.named_in(request))
        return (yield from draft_removal(self.state.tables, document, context, request.comment))


class Get(Read[Documents]):
    def check(self, request: GetRequest, caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("version", request.version)
        if not caller.host.has_data:
            raise Unavailable("this node has no copy of the data yet")

    def is_stale(self, request: GetRequest) -> bool:
        return request.stale

    def read(self, request: GetRequest, caller: Caller) -> bytes:
        document, epoch = self.state.named_in(request), caller.host.epoch
        version = request.version if request.HasField("version") else document.version
        start_key = ""
        if request.page_token:
            token = _PAGE_TOKEN.fullmatch(request.page_token)
            if not token:
                raise ValidationError("page_token is not one that an earlier page gave")
            if token["epoch"] != epoch:
                raise VersionPruned("the cluster has a new epoch: read from the first page again")
            version, start_key = int(token["version"]), token["key"]
        require_version(document, version)
        key = "get", document.name, version, start_key, epoch
        encoded: bytes | None = self.state.cache.find(key)
        if encoded is None:
            tables = self.state.tables
            page = tables.content(document, version).page("", start_key, limits.PAGE_BYTES)
            encoded = GetResponse(
                version=version,
                epoch=epoch,
                next_page_token=f"{epoch}/{version}/{page.next_key}" if page.next_key else "",
                removed=tables.is_removal(document, version),
            ).SerializeToString() + page.as_map(GetResponse.DATA_FIELD_NUMBER)
            self.state.cache.add(key, encoded, len(encoded))
        return encoded


class History(Read[Documents]):
    def check(self, request: HistoryRequest, _caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("before_version", request.before_version)
        if request.limit > limits.MAX_HISTORY_VERSIONS:
            raise LimitExceeded(f"a page of history is limited to {limits.MAX_HISTORY_VERSIONS:,}")

    def read(self, request: HistoryRequest, caller: Caller) -> HistoryResponse:
        document = self.state.named_in(request)
        start = request.before_version - 1 if request.before_version else document.version
        count = request.limit or limits.DEFAULT_HISTORY_VERSIONS
        response = HistoryResponse(epoch=caller.host.epoch)
        for version, change in self.state.tables.changes(
            document, start, count, limits.FRAME_FILL_BYTES, newest_first=True
        ):
            response.changes.add().MergeFromString(change)
            if not request.accept_removed:
                require_listed_keys(document, response.changes[-1])
            response.more = version > document.oldest_version
        return response


class ListDocuments(Read[Documents]):
    def check(self, request: ListDocumentsRequest, _caller: Caller) -> None:
        check_listing(request)

    def read(self, request: ListDocumentsRequest, caller: Caller) -> ListDocumentsResponse:
        rows, next_token = self.state.tables.listed(
            request, functools.partial(caller.principal.may, READ)
        )
        response = ListDocumentsResponse(next_page_token=next_token)
        for name, version, keys, size in rows:
            project, _, branch = name.partition("/")
            response.documents.add(
                project=project, branch=branch, version=version, key_count=keys, size_bytes=size
            )
        return response


class Watch(Stream[Documents]):
    def check(self, request: WatchRequest, _caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("after_version", request.after_version)
        check_text("the prefix", request.prefix, limits.MAX_KEY_BYTES)
        if request.snapshot and is_resume(request):
            raise ValidationError(
                "ask for a snapshot, or resume with after_version or epoch; not both"
            )

    def open(self, request: WatchRequest, caller: Caller) -> WatchCursor:
        return WatchCursor(self.state, request, caller.host.epoch, caller.host.keepalive_ms)
