"""The operations on documents."""

import functools
import re
from collections.abc import Sequence

from raftcast.access.grants import READ
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, Unavailable, ValidationError, VersionPruned
from raftcast.core.names import check_document, check_idempotency_key, check_number, check_text
from raftcast.core.values import check_change, parse_value, value_of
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
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, Read, Stream, Write
from raftcast.state.paging import check_listing
from raftcast.watch.cursor import WatchCursor, is_resume
from raftcast.watch.documents import Documents
from raftcast.watch.tables import document_name
from raftcast.watch.versions import (
    Draft,
    VersionRequest,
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
# A group holds each key twice, and must still fit in an entry.
_GROUPED_KEYS = 16
_GROUPED_KEY_BYTES = 256


@functools.lru_cache(1)
def _epoch_field(epoch: str) -> bytes:
    return message_field(PublishResponse.EPOCH_FIELD_NUMBER, epoch.encode())


class _NewVersion(Write[Documents]):
    """A write whose plan is the draft of a document's next version."""

    def check_common(self, request: VersionRequest, caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("if_version", request.if_version)
        check_text("the comment", request.comment, limits.MAX_COMMENT_BYTES)
        check_idempotency_key(request.idempotency_key)
        caller.require_epoch(request.epoch)

    def commit(self, draft: Draft) -> bytes:
        self.state.add_version(draft)
        return number_field(PublishResponse.VERSION_FIELD_NUMBER, draft.document.version)

    def local_fields(self, _request: VersionRequest, caller: Caller) -> bytes:
        return _epoch_field(caller.host.epoch)


class Publish(_NewVersion):
    def check(self, request: PublishRequest, caller: Caller) -> Command:
        values = request.set
        return self.command(request, self._check(request, caller, {k: values[k] for k in values}))

    def _check(self, request: PublishRequest, caller: Caller, changed: dict[str, str]) -> bytes:
        """Return its fingerprint."""
        self.check_common(request, caller)
        check_change(changed, listed := request.delete[:])
        deleted = sorted(set(listed)) if listed else ()
        parts = ["publish", request.comment, str(len(deleted)), *deleted]
        for key, text in sorted(changed.items()):
            parse_value(value_of(key), text)
            parts += key, text
        return fingerprint(parts)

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
        digest = self._check(request, caller, changed)
        author, time_ms = caller.principal.identity, caller.host.clock.unix_ms()
        change, sizes = Change(author=author, time_ms=time_ms, comment=request.comment), []
        for key, text in changed.items():
            change.changed[key] = text  # The constructor fills a map far more slowly.
            sizes.append((key, len(text.encode())))
        name = document_name(request.project, request.branch)
        return name, digest, change.SerializeToString(deterministic=True), sizes

    def apply_group(self, writes: Sequence[Prepared], _context: Context) -> Sequence[Outcome]:
        return self.state.add_prepared(writes)

    def plan(self, request: PublishRequest, context: Context) -> Draft:
        require_current(document := self.state.named_in(request), request)
        values: dict[str, bytes | None] = dict.fromkeys(request.delete)
        values |= {key: request.set[key].encode() for key in request.set}
        return draft_version(self.state.tables, document, values, context, request.comment)


class Rollback(_NewVersion):
    def check(self, request: RollbackRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        # A field left out reads as 0, which must not empty a document.
        check_number("the version to roll back to", request.version, least=1)
        digest = fingerprint(["rollback", request.comment, str(request.version)])
        return self.command(request, digest)

    def plan(self, request: RollbackRequest, context: Context) -> Draft:
        require_current(document := self.state.named_in(request), request)
        require_version(document, request.version)
        if self.state.tables.is_removal(document, request.version):
            raise ValidationError(
                f"version {request.version} deleted {document.name}: roll back to another"
            )
        values = difference_to(self.state.tables, document, request.version)
        comment = request.comment or f"rollback to version {request.version}"
        return draft_version(self.state.tables, document, values, context, comment)


class Delete(_NewVersion):
    def check(self, request: DeleteRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        return self.command(request, fingerprint(["delete", request.comment]))

    def plan(self, request: DeleteRequest, context: Context) -> Draft:
        require_current(document := self.state.named_in(request), request)
        require_existing(document)
        return draft_removal(self.state.tables, document, context, request.comment)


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
