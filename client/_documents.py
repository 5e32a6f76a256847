"""The client's calls that read and follow documents."""

import os
from typing import Any

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, optional_text
from raftcast.client._blocking_subscriptions import BlockingMirror, BlockingWatch, BlockingWatchAll
from raftcast.client._cache import cache_path
from raftcast.client._direct import stale_get
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, DocumentInfo, Snapshot, decode_page, file_of
from raftcast.client._watch import Watch
from raftcast.client._watch_all import WatchAll
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_document, check_key, check_number, check_text
from raftcast.protos.views_pb2 import GetResponseView
from raftcast.protos.watch_pb2 import (
    GetRequest,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
    WatchAllRequest,
    WatchRequest,
)


class DocumentCalls(BaseClient):
    async def get(
        self,
        project: str,
        branch: str,
        *,
        version: int | None = None,
        key: str | None = None,
        prefix: str = "",
        stale: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read a document. One that was never published is empty, at version 0.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            version: A retained version to read. By default, the newest.
            key: Read only this key, if the document has it, and not the file.
            prefix: Read only keys that start with this, and not the file.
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
        if key is not None:
            check_key(key)
            request.key = key
        if prefix != "":
            request.prefix = optional_text("the prefix", prefix)
        deadline, file, file_format = self._deadline(timeout), None, None
        data: dict[str, Any] = {}
        while True:
            if stale:
                page = await stale_get(self._link, request, deadline)
            else:
                page = await self._calls.call(request, GetResponseView, deadline)
            data |= decode_page(page.data)
            if page.HasField("file"):
                file, file_format = file_of(page)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        if key or prefix:  # A node of the first release ignores both.
            data = {k: data[k] for k in data if k.startswith(prefix) and key in (None, k)}
        return Snapshot(page.version, page.epoch, data, page.removed, file, file_format)

    async def history(
        self,
        project: str,
        branch: str,
        *,
        limit: int = limits.DEFAULT_HISTORY_VERSIONS,
        before_version: int | None = None,
        key: str | None = None,
        timeout: float | None = None,
    ) -> list[Change]:
        """List a document's retained versions, newest first.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            limit: The most versions to return.
            before_version: List only versions below this one, as for the next page.
            key: List only versions that changed this key or one nested in it, and only such keys.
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
        if key is not None:
            check_key(key)
            request.key = key
        changes: list[Change] = []
        deadline = self._deadline(timeout)
        while len(changes) < limit:
            request.limit = min(limit - len(changes), limits.MAX_HISTORY_VERSIONS)
            page = await self._calls.call(request, HistoryResponse, deadline)
            run = page.changes
            changes += (Change(each.version, run, index) for index, each in enumerate(run))
            if not page.more:
                break
            request.before_version = page.next_before_version or changes[-1].version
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

    def watch_all(
        self,
        prefix: str = "",
        *,
        snapshot: bool = False,
        after: str | None = None,
        timeout: float | None = None,
    ) -> WatchAll:
        """Receive the versions of many documents, in one order and each once, across failovers.

        It covers those that the token may read, including any that are created later.

        Args:
            prefix: Follow the documents whose PROJECT/BRANCH starts with this.
            snapshot: First receive each document's content, all as of one moment.
            after: Resume from this `cursor` of an earlier watch. By default, start from now.
            timeout: Seconds to wait on entering. By default, the client's. Reading has no timeout.

        Raises:
            VersionPruned: On entering or reading, if what comes next is no longer retained, or the
                cursor is from another epoch. Start again with a snapshot.

        Example:
            async with client.watch_all("svc/", snapshot=True) as changes:
                async for change in changes:
                    handle(change.project, change.branch, change.changed)
                    save_cursor(changes.cursor)
        """
        if after == "":  # As from a file that was never written. Starting now would be a gap.
            raise ValidationError("the cursor is empty")
        request = WatchAllRequest(
            prefix=optional_text("the prefix", prefix, limits.MAX_VALUE_BYTES),
            snapshot=bool(snapshot),
            after=optional_text("the cursor", after),
        )
        return WatchAll(self._link, request, self._seconds(timeout))

    def mirror(
        self,
        project: str,
        branch: str,
        *,
        prefix: str = "",
        missing_ok: bool = False,
        cache: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
    ) -> Mirror:
        """Keep a local, read-only copy of a document current. Entering it waits for the content.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            prefix: Hold only keys that start with this.
            missing_ok: Start empty if the document was never published, or is deleted.
            cache: A file to keep the content in. If the cluster is away, the mirror then starts
                from it within 2 s, and `is_stale` until it has caught up.
            timeout: Seconds to wait on entering and in `wait_for`. By default, the client's.

        Raises:
            NotFound: On entering, if the document does not exist and `missing_ok` is false.

        Example:
            async with client.mirror("shop", "prod") as config:
                print(config["db.pool"])
        """
        request = _watch_request(project, branch, prefix, snapshot=True)
        path = None if cache is None else cache_path(cache)
        return Mirror(self._link, request, missing_ok, path, self._seconds(timeout))


class BlockingDocumentCalls:
    _inner: DocumentCalls

    get = blocking(DocumentCalls.get)
    history = blocking(DocumentCalls.history)
    list_documents = blocking(DocumentCalls.list_documents)
    watch = subscribing(DocumentCalls.watch, BlockingWatch)
    watch_all = subscribing(DocumentCalls.watch_all, BlockingWatchAll)
    mirror = subscribing(DocumentCalls.mirror, BlockingMirror)


def _watch_request(project: str, branch: str, prefix: str, *, snapshot: bool) -> WatchRequest:
    check_document(project, branch)
    check_text("the prefix", prefix, limits.MAX_KEY_BYTES)
    return WatchRequest(
        project=project, branch=branch, prefix=prefix, snapshot=snapshot, accept_removed=True
    )
