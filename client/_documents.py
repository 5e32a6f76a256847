"""The client's calls about documents."""

from collections.abc import Awaitable, Iterable, Mapping
from typing import Any

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, given_key, list_of_texts, optional_text
from raftcast.client._blocking_subscriptions import BlockingMirror, BlockingWatch
from raftcast.client._direct import stale_get
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, DocumentInfo, Snapshot, decode_page
from raftcast.client._watch import Watch
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_document, check_number, check_text
from raftcast.core.values import check_change, encode_value, value_of
from raftcast.protos.views_pb2 import GetResponseView
from raftcast.protos.watch_pb2 import (
    DeleteRequest,
    GetRequest,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
    PublishRequest,
    PublishResponse,
    RollbackRequest,
    WatchRequest,
)

_Write = PublishRequest | RollbackRequest | DeleteRequest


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
        """Set and delete keys atomically, and return the new version.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            values: The keys to set, with their JSON values. Other keys are left as they are.
            delete: The keys to delete.
            comment: Stored with the new version.
            if_version: Write only if the document is at this version. 0: only if new or deleted.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: `if_version` or `epoch` does not match, or the key was used for other content.

        Example:
            version = await client.publish("shop", "prod", {"db.pool": 20, "debug": True})
            await client.publish("shop", "prod", delete=["debug"], if_version=version)
        """
        if type(values) is not dict and not isinstance(values, Mapping | None):
            raise ValidationError(f"values must be a mapping, not {type(values).__name__}")
        texts = {
            key: encode_value(value_of(str(key)), value) for key, value in (values or {}).items()
        }
        deleted = list_of_texts("delete", delete)
        check_change(texts, deleted)
        request = PublishRequest(delete=deleted) if deleted else PublishRequest()
        for key, text in texts.items():
            request.set[key] = text  # The constructor fills a map far more slowly.
        _fill_write(request, project, branch, comment, if_version, epoch, idempotency_key)
        return (await self._add_version(request, timeout)).version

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
        """Make a new version with the content of an old one, and return the new version.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            version: The version whose content to restore. It must not be a delete.
            comment: Stored with the new version. By default, "rollback to version N".
            if_version: Write only if the document is at this version.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: `if_version` or `epoch` does not match, or the key was used for other content.
            NotFound: `version` does not exist yet.
            VersionPruned: `version` is no longer retained.

        Example:
            await client.rollback("shop", "prod", 1, comment="undo the new database")
        """
        check_number("the version to roll back to", version, least=1)
        request = RollbackRequest(version=version)
        _fill_write(request, project, branch, comment, if_version, epoch, idempotency_key)
        return (await self._add_version(request, timeout)).version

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
        """Delete a document, and return the version that records the delete.

        A rollback to an earlier version undoes it, for 7 days by default.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            comment: Stored with the new version.
            if_version: Write only if the document is at this version.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: `if_version` or `epoch` does not match, or the key was used for other content.
            NotFound: The document was never published, or is already deleted.

        Example:
            version = await client.delete("shop", "prod")
            await client.rollback("shop", "prod", version - 1)  # Undo it.
        """
        request = DeleteRequest()
        _fill_write(request, project, branch, comment, if_version, epoch, idempotency_key)
        return (await self._add_version(request, timeout)).version

    async def get(
        self,
        project: str,
        branch: str,
        *,
        version: int | None = None,
        stale: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read a document. One that was never published is empty, at version 0.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            version: A retained version to read. By default, the newest.
            stale: Read one node's copy. That needs no quorum, but may miss recent writes.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: `version` does not exist yet.
            VersionPruned: `version` is no longer retained.

        Example:
            snapshot = await client.get("shop", "prod")
            print(snapshot.version, snapshot.data["db.pool"])
        """
        check_document(project, branch)
        check_number("version", 0 if version is None else version)
        request = GetRequest(project=project, branch=branch, version=version, stale=bool(stale))
        deadline = self._deadline(timeout)
        data: dict[str, Any] = {}
        while True:
            if stale:
                page = await stale_get(self._link, request, deadline)
            else:
                page = await self._calls.call(request, GetResponseView, deadline)
            data |= decode_page(page.data)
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
        """List a document's retained versions, newest first.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            limit: The most versions to return.
            before_version: List only versions below this one, as for the next page.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for change in await client.history("shop", "prod", limit=5):
                print(change.version, change.author, change.changed)
        """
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
        """List the documents that the token may read, in order of name, which is PROJECT/BRANCH.

        Args:
            prefix: List only names that start with this.
            after: List only names after this one, as for the next page.
            limit: The most documents to return.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for document in await client.list_documents("shop/"):
                print(document.branch, document.version)
        """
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
        """Receive a document's versions in order, each once, across failovers.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            after_version: Start after this version. By default, from now; 0 replays from the first.
            epoch: The epoch that `after_version` was saved with.
            prefix: Receive only keys that start with this, and skip versions that change none.
            timeout: Seconds to wait on entering. By default, the client's. Reading has no timeout.

        Raises:
            VersionPruned: On entering or reading, if the next version is no longer retained, or the
                position is from another epoch or ahead of the document. `get` it again.

        Example:
            # A position is a version and its epoch. The first one comes with the content.
            snapshot = await client.get("shop", "prod")
            save_position(snapshot.version, snapshot.epoch)

            # Now, and after every restart, resume from the saved position.
            version, epoch = load_position()
            async with client.watch("shop", "prod", after_version=version, epoch=epoch) as changes:
                async for change in changes:
                    handle(change)
                    save_position(changes.version, changes.epoch)
        """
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
        """Keep a local, read-only copy of a document current. Entering it waits for the content.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            prefix: Hold only keys that start with this.
            missing_ok: Start empty if the document was never published, or is deleted.
            timeout: Seconds to wait on entering and in `wait_for`. By default, the client's.

        Raises:
            NotFound: On entering, if the document does not exist and `missing_ok` is false.

        Example:
            async with client.mirror("shop", "prod") as config:
                print(config["db.pool"])
        """
        request = _watch_request(project, branch, prefix, snapshot=True)
        return Mirror(self._link, request, missing_ok, self._seconds(timeout))

    def _add_version(self, request: _Write, timeout: float | None) -> Awaitable[PublishResponse]:
        order, deadline = ("document", request.project, request.branch), self._deadline(timeout)
        return self._calls.call(request, PublishResponse, deadline, order, request)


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


def _fill_write(
    request: _Write,
    project: str,
    branch: str,
    comment: str,
    if_version: int | None,
    epoch: str | None,
    idempotency_key: str | None,
) -> None:
    check_document(project, branch)
    request.project, request.branch = project, branch
    if comment != "":
        check_text("the comment", comment, limits.MAX_COMMENT_BYTES)
        request.comment = comment
    if if_version is not None:
        check_number("if_version", if_version)
        request.if_version = if_version
    if epoch is not None:
        request.epoch = optional_text("epoch", epoch)
    if idempotency_key is not None:
        request.idempotency_key = given_key(idempotency_key)


def _watch_request(project: str, branch: str, prefix: str, *, snapshot: bool) -> WatchRequest:
    check_document(project, branch)
    check_text("the prefix", prefix, limits.MAX_KEY_BYTES)
    return WatchRequest(
        project=project, branch=branch, prefix=prefix, snapshot=snapshot, accept_removed=True
    )
