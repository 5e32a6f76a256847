"""The operations that read and follow documents."""

import functools
import re
from collections.abc import Iterable

from raftcast.access.grants import READ
from raftcast.core import limits
from raftcast.core.errors import (
    LimitExceeded,
    Unavailable,
    ValidationError,
    VersionPruned,
)
from raftcast.core.names import (
    check_document,
    check_number,
    check_text,
)
from raftcast.protos.watch_pb2 import (
    Change,
    GetRequest,
    GetResponse,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
    WatchAllRequest,
    WatchRequest,
)
from raftcast.state.operation import Caller, Read, Stream
from raftcast.state.paging import NAME_BYTES, check_listing
from raftcast.watch.all_cursor import WatchAllCursor, parse_cursor
from raftcast.watch.content import Page
from raftcast.watch.cursor import WatchCursor, is_resume
from raftcast.watch.documents import Documents
from raftcast.watch.versions import (
    require_listed_keys,
    require_version,
)

_PAGE_TOKEN = re.compile(
    rf"(?P<epoch>\w*)/(?P<version>[0-9]{{1,18}})/(?P<key>.{{1,{limits.MAX_KEY_BYTES}}})", re.DOTALL
)
_SCANNED_VERSIONS = 1000


class Get(Read[Documents]):
    def check(self, request: GetRequest, caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("version", request.version)
        if request.prefix or request.key:
            check_text("the prefix", request.prefix, limits.MAX_KEY_BYTES)
            check_text("the key", request.key, limits.MAX_KEY_BYTES)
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
        require_version(tables := self.state.tables, document, version)
        key = "get", document.name, version, start_key, epoch, request.prefix, request.key
        encoded: bytes | None = self.state.cache.find(key)
        if encoded is None:
            content = tables.content(document, version)
            if request.key:
                value = (
                    content.value(request.key) if request.key.startswith(request.prefix) else None
                )
                page = Page({} if value is None else {request.key: value}, None, 0)
            else:
                page = content.page(request.prefix, start_key, limits.PAGE_BYTES)
            encoded = GetResponse(
                version=version,
                epoch=epoch,
                next_page_token=f"{epoch}/{version}/{page.next_key}" if page.next_key else "",
                removed=tables.is_removal(document, version),
            ).SerializeToString() + page.as_map(GetResponse.DATA_FIELD_NUMBER)
            if not (start_key or request.prefix or request.key):
                encoded += content.file_field(GetResponse.FILE_FIELD_NUMBER)
            self.state.cache.add(key, encoded, len(encoded))
        return encoded


class History(Read[Documents]):
    def check(self, request: HistoryRequest, _caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("before_version", request.before_version)
        check_text("the key", request.key, limits.MAX_KEY_BYTES)
        if request.limit > limits.MAX_HISTORY_VERSIONS:
            raise LimitExceeded(f"a page of history is limited to {limits.MAX_HISTORY_VERSIONS:,}")

    def read(self, request: HistoryRequest, caller: Caller) -> HistoryResponse:
        document = self.state.named_in(request)
        start = request.before_version - 1 if request.before_version else document.version
        count = request.limit or limits.DEFAULT_HISTORY_VERSIONS
        response = HistoryResponse(epoch=caller.host.epoch)
        scanned = _SCANNED_VERSIONS if request.key else count
        for version, encoded in self.state.tables.changes(
            document, start, scanned, limits.FRAME_FILL_BYTES, newest_first=True
        ):
            change = Change.FromString(encoded)
            if not request.key or _narrow(change, request.key):
                response.changes.append(change)
                if not request.accept_removed:
                    require_listed_keys(document, change)
            response.more = version > document.oldest_version
            response.next_before_version = version if request.key and response.more else 0
            if len(response.changes) == count:
                break
        return response


def _narrow(change: Change, key: str) -> bool:
    """Leave only that key and those nested in it. Return whether the change touched any."""

    def matching(keys: Iterable[str]) -> list[str]:
        return [each for each in keys if each == key or each.startswith(f"{key}.")]

    changed = {each: change.changed[each] for each in matching(change.changed)}
    for name in ("changed", "file", "file_dropped"):
        change.ClearField(name)
    change.changed.update(changed)
    change.deleted[:] = matching(change.deleted)
    change.redacted_changes[:] = matching(change.redacted_changes)
    return bool(changed or change.deleted or change.redacted_changes or change.keys_omitted)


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


class WatchAll(Stream[Documents]):
    def check(self, request: WatchAllRequest, _caller: Caller) -> None:
        check_text("the prefix", request.prefix, NAME_BYTES)
        if request.after:
            parse_cursor(request.after)
            if request.snapshot:
                raise ValidationError("ask for a snapshot, or resume after a cursor; not both")

    def open(self, request: WatchAllRequest, caller: Caller) -> WatchAllCursor:
        return WatchAllCursor(self.state, request, caller)
