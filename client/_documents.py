"""The client's calls about documents."""

from collections.abc import Iterable, Mapping
from typing import Any

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, list_of_texts, optional_text
from raftcast.client._blocking_subscriptions import BlockingMirror, BlockingWatch
from raftcast.client._direct import stale_get
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, DocumentInfo, Snapshot, decode_values
from raftcast.client._watch import Watch
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_document, check_number, check_text
from raftcast.core.values import check_change, encode_value, value_of
from raftcast.protos.watch_pb2 import (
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


class DocumentCalls(BaseClient):
    async def publish(
        self,
        project: str,
        branch: str,
        values: Mapping[str, Any] | None = None,
        *,
        delete: Iterable[str] = (),
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Set and delete keys atomically, and return the new version."""
        if not isinstance(values, Mapping | None):
            raise ValidationError(f"values must be a mapping, not {type(values).__name__}")
        texts = {
            key: encode_value(value_of(str(key)), value) for key, value in (values or {}).items()
        }
        deleted = list_of_texts("delete", delete)
        check_change(texts, deleted)
        fields = self._write_fields(project, branch, comment, if_version, epoch, idempotency_key)
        return await self._add_version(PublishRequest(set=texts, delete=deleted, **fields), timeout)

    async def rollback(
        self,
        project: str,
        branch: str,
        version: int,
        *,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Make a new version with the content of an old one, and return the new version."""
        check_number("the version to roll back to", version, least=1)
        fields = self._write_fields(project, branch, comment, if_version, epoch, idempotency_key)
        return await self._add_version(RollbackRequest(version=version, **fields), timeout)

    async def delete(
        self,
        project: str,
        branch: str,
        *,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Delete a document, and return the version that does so."""
        fields = self._write_fields(project, branch, comment, if_version, epoch, idempotency_key)
        return await self._add_version(DeleteRequest(**fields), timeout)

    async def get(
        self,
        project: str,
        branch: str,
        *,
        version: int | None = None,
        stale: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read the newest version, or a retained one. `stale` needs no quorum, and may be old."""
        check_document(project, branch)
        check_number("version", 0 if version is None else version)
        request = GetRequest(project=project, branch=branch, version=version, stale=bool(stale))
        deadline = self._deadline(timeout)
        data: dict[str, Any] = {}
        while True:
            if stale:
                page = await stale_get(self._link, request, deadline)
            else:
                page = await self._calls.call(request, GetResponse, deadline)
            data |= decode_values(page.data)
            if not page.next_page_token:
                return Snapshot(page.version, page.epoch, data, page.removed)
            request.page_token = page.next_page_token

    async def history(
        self,
        project: str,
        branch: str,
        *,
        limit: int = limits.DEFAULT_HISTORY_VERSIONS,
        before_version: int | None = None,
        timeout: float | None = None,
    ) -> list[Change]:
        """List up to `limit` retained versions, newest first."""
        check_document(project, branch)
        check_number("limit", limit, least=1)
        check_number("before_version", 1 if before_version is None else before_version, least=1)
        request = HistoryRequest(
            project=project, branch=branch, before_version=before_version, accept_removed=True
        )
        changes: list[Change] = []
        deadline = self._deadline(timeout)
        while len(changes) < limit:
            request.limit = min(limit - len(changes), limits.MAX_HISTORY_VERSIONS)
            page = await self._calls.call(request, HistoryResponse, deadline)
            run = page.changes
            changes += (Change(each.version, run, index) for index, each in enumerate(run))
            if not page.more:
                break
            request.before_version = changes[-1].version
        return changes

    async def list_documents(
        self,
        prefix: str = "",
        *,
        after: str = "",
        limit: int = limits.DEFAULT_LISTED,
        timeout: float | None = None,
    ) -> list[DocumentInfo]:
        """List up to `limit` documents that the token may read, in order of PROJECT/BRANCH."""
        request = ListDocumentsRequest()
        return [
            DocumentInfo(each.project, each.branch, each.version, each.key_count, each.size_bytes)
            for each in await self._pages(
                request, ListDocumentsResponse, prefix, after, limit, timeout
            )
        ]

    def watch(
        self,
        project: str,
        branch: str,
        *,
        after_version: int | None = None,
        epoch: str | None = None,
        prefix: str = "",
        timeout: float | None = None,
    ) -> Watch:
        """Every version after `after_version`, or from now on. `timeout` bounds only entering."""
        check_number("after_version", 0 if after_version is None else after_version)
        epoch = optional_text("epoch", epoch)
        if epoch and after_version is None:
            raise ValidationError("an epoch needs the after_version that belongs to it")
        request = _watch_request(project, branch, prefix, snapshot=False)
        return Watch(self._link, request, after_version, epoch, self._seconds(timeout))

    def mirror(
        self,
        project: str,
        branch: str,
        *,
        prefix: str = "",
        missing_ok: bool = False,
        timeout: float | None = None,
    ) -> Mirror:
        """A mapping that stays current. Entering it waits for the content."""
        request = _watch_request(project, branch, prefix, snapshot=True)
        return Mirror(self._link, request, missing_ok, self._seconds(timeout))

    async def _add_version(
        self, request: PublishRequest | RollbackRequest | DeleteRequest, timeout: float | None
    ) -> int:
        order, key = ("document", request.project, request.branch), request.idempotency_key
        return (await self._write(request, PublishResponse, order, key, timeout)).version

    def _write_fields(
        self,
        project: str,
        branch: str,
        comment: str,
        if_version: int | None,
        epoch: str | None,
        idempotency_key: str | None,
    ) -> dict[str, Any]:
        check_document(project, branch)
        check_text("the comment", comment, limits.MAX_COMMENT_BYTES)
        check_number("if_version", 0 if if_version is None else if_version)
        return {
            "project": project,
            "branch": branch,
            "comment": comment,
            "if_version": if_version,
            "epoch": optional_text("epoch", epoch),
            "idempotency_key": self._idempotency_key(idempotency_key),
        }


class BlockingDocumentCalls:
    _inner: DocumentCalls

    publish = blocking(DocumentCalls.publish)
    rollback = blocking(DocumentCalls.rollback)
    delete = blocking(DocumentCalls.delete)
    get = blocking(DocumentCalls.get)
    history = blocking(DocumentCalls.history)
    list_documents = blocking(DocumentCalls.list_documents)
    watch = subscribing(DocumentCalls.watch, BlockingWatch)
    mirror = subscribing(DocumentCalls.mirror, BlockingMirror)


def _watch_request(project: str, branch: str, prefix: str, *, snapshot: bool) -> WatchRequest:
    check_document(project, branch)
    check_text("the prefix", prefix, limits.MAX_KEY_BYTES)
    return WatchRequest(
        project=project, branch=branch, prefix=prefix, snapshot=snapshot, accept_removed=True
    )
