"""Get, history and the list of documents, answered a page at a time."""

import re
from collections.abc import Callable

from raftcast.core import limits
from raftcast.core.errors import ValidationError, VersionPruned
from raftcast.protos.watch_pb2 import (
    GetRequest,
    GetResponse,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
)
from raftcast.watch.tables import Tables, document_name
from raftcast.watch.writes import require_version

_PAGE_TOKEN = re.compile(r"(?P<epoch>\w*)/(?P<version>[0-9]{1,18})/(?P<key>.+)", re.DOTALL)


def get(tables: Tables, epoch: str, request: GetRequest) -> GetResponse:
    document = tables.find(document_name(request.project, request.branch))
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
    data, next_key, _ = tables.page(document, version, "", start_key, limits.PAGE_BYTES)
    next_token = f"{epoch}/{version}/{next_key}" if next_key else ""
    return GetResponse(version=version, epoch=epoch, data=data, next_page_token=next_token)


def history(tables: Tables, epoch: str, request: HistoryRequest) -> HistoryResponse:
    document = tables.find(document_name(request.project, request.branch))
    start = request.before_version - 1 if request.before_version else document.version
    count = request.limit or limits.DEFAULT_HISTORY_VERSIONS
    response = HistoryResponse(epoch=epoch)
    for version, change in tables.changes(
        document, start, count, limits.FRAME_FILL_BYTES, newest_first=True
    ):
        response.changes.add().MergeFromString(change)
        response.more = version > document.oldest_version
    return response


def list_documents(
    tables: Tables, request: ListDocumentsRequest, may_see: Callable[[str], bool]
) -> ListDocumentsResponse:
    rows, next_token = tables.listed(request, may_see)
    response = ListDocumentsResponse(next_page_token=next_token)
    for name, version, key_count, size in rows:
        project, _, branch = name.partition("/")
        response.documents.add(
            project=project, branch=branch, version=version, key_count=key_count, size_bytes=size
        )
    return response
