"""One watcher's position in a document: `watching`, then any snapshot, then every version."""

import itertools

from raftcast.core import limits
from raftcast.core.errors import VersionPruned
from raftcast.core.wire import message_field, number_field
from raftcast.delivery.subscription import HistoryGoneError, Reading
from raftcast.protos.watch_pb2 import (
    Changes,
    Keepalive,
    SnapshotChunk,
    SnapshotRequired,
    Watching,
    WatchRequest,
    WatchResponse,
)
from raftcast.watch.content import Page
from raftcast.watch.documents import Documents, Span
from raftcast.watch.tables import Document, Tables, document_name
from raftcast.watch.versions import require_listed_keys


def is_resume(request: WatchRequest) -> bool:
    return bool(request.after_version or request.epoch)


def _encode(
    span: Span, after_version: int, prefix: str, accepts_removed: bool
) -> tuple[bytes, int]:
    """Return the notice and the number of versions in it."""
    if not prefix:
        changes = span.encoded + number_field(Changes.VERSION_FIELD_NUMBER, span.last_version)
        notice = message_field(WatchResponse.CHANGES_FIELD_NUMBER, changes)
        return notice, span.last_version - after_version
    response = WatchResponse(changes=Changes(version=span.last_version))
    for change in Changes.FromString(span.encoded).changes:
        changed = {key: change.changed[key] for key in change.changed if key.startswith(prefix)}
        deleted = [key for key in change.deleted if key.startswith(prefix)]
        if changed or deleted or (change.removed and accepts_removed):
            change.ClearField("changed")
            change.changed.update(changed)
            change.deleted[:] = deleted
            change.ClearField("file")
            response.changes.changes.append(change)
    if not response.changes.changes:
        # The watcher must still learn how far it is, or pruning would overtake its cursor.
        return _keepalive(span.last_version), 0
    return response.SerializeToString(), len(response.changes.changes)


def _before_omitted_keys(span: Span, document: Document) -> Span:
    """Cut the span before the first delete whose keys are omitted. Raises if it starts with one."""
    changes = Changes.FromString(span.encoded).changes
    require_listed_keys(document, changes[0])
    listed = list(itertools.takewhile(lambda change: not change.keys_omitted, changes))
    return Span(Changes(changes=listed).SerializeToString(), listed[-1].version)


def snapshot_chunk(
    tables: Tables, name: str, version: int, prefix: str, start_key: str
) -> tuple[bytes, Page]:
    content = tables.content(document := tables.find(name), version)
    page = content.page(prefix, start_key, limits.RUN_BYTES)
    chunk = SnapshotChunk(version=version, last=page.next_key is None)
    chunk.removed = tables.is_removal(document, version)
    encoded = chunk.SerializeToString() + page.as_map(SnapshotChunk.DATA_FIELD_NUMBER)
    if not (prefix or start_key):
        encoded += content.file_field(SnapshotChunk.FILE_FIELD_NUMBER)
    return encoded, page


def _keepalive(version: int) -> bytes:
    return WatchResponse(keepalive=Keepalive(version=version)).SerializeToString()


class WatchCursor:
    """Must be made after a read barrier, or a current watcher could look to be ahead."""

    __slots__ = (
        "_accepts_removed",
        "_documents",
        "_prefix",
        "_snapshot_key",
        "_version",
        "_watching",
        "topic",
    )
    kind = "watch"

    def __init__(
        self, documents: Documents, request: WatchRequest, epoch: str, keepalive_ms: int
    ) -> None:
        self._documents, self._prefix = documents, request.prefix
        self._accepts_removed = request.accept_removed
        self.topic = document_name(request.project, request.branch)
        self._version = request.after_version if is_resume(request) else self.published()
        # The key from which the snapshot goes on; None once it is whole, or not wanted.
        self._snapshot_key = "" if request.snapshot else None
        self._watching: Watching | None = Watching(epoch=epoch, keepalive_ms=keepalive_ms)

        if request.epoch not in ("", epoch):
            raise VersionPruned(f"the cluster has a new epoch: load {self.topic} again")
        if self._version > self.published():
            raise VersionPruned(
                f"{self.topic} is at version {self.published()}, not yet {self._version}"
            )
        if reason := documents.why_gone(self.topic, self._version + 1):
            raise VersionPruned(f"{reason}: load it again")

    def attach(self) -> None:
        pass  # Its topic is all that is needed to wake it.

    def detach(self) -> None:
        pass

    def published(self) -> int:
        return self._documents.tables.find(self.topic).version

    def has_more(self) -> bool:
        return (
            self._version < self._documents.tables.find(self.topic).version
            or self._watching is not None
            or self._snapshot_key is not None
        )

    def read(self) -> Reading | None:
        if self._watching is not None:
            return self._read_opening(self._watching)
        if self._snapshot_key is not None:
            return self._read_snapshot(self._snapshot_key)
        documents, after = self._documents, self._version
        document = documents.tables.find(self.topic)
        if after == document.version:
            return None
        # With no delete ahead, all watchers are sent the same.
        accepts_removed = self._accepts_removed or document.last_removal <= after
        key = self.topic, after, document.version, self._prefix, accepts_removed
        shared: tuple[Reading, int] | None = documents.cache.find(key)
        if shared is None:
            span = documents.span_after(self.topic, after)
            if not accepts_removed:
                span = _before_omitted_keys(span, document)
            notice, events = _encode(span, after, self._prefix, accepts_removed)
            shared = Reading([notice], events, len(span.encoded)), span.last_version
            documents.cache.add(key, shared, len(notice))
        reading, self._version = shared
        return reading

    def keepalive(self) -> bytes:
        return _keepalive(self._version)

    def slow_consumer_notice(self, reason: str) -> bytes:
        sent = self._version if self._snapshot_key is None else 0
        notice = SnapshotRequired(version=sent, reason=reason)
        return WatchResponse(snapshot_required=notice).SerializeToString()

    def _read_opening(self, watching: Watching) -> Reading:
        self._watching = None
        first_chunk = Reading([], 0, 0)
        if self._snapshot_key is not None:  # Of the newest version, as of the first chunk.
            self._version = self.published()
            first_chunk = self._read_snapshot(self._snapshot_key)
        watching.version = self._version
        opening = WatchResponse(watching=watching).SerializeToString()
        return first_chunk._replace(notices=[opening, *first_chunk.notices])

    def _read_snapshot(self, start_key: str) -> Reading:
        tables = self._documents.tables
        document = tables.find(self.topic)
        if not document.retains(self._version) or tables.is_redacted(document, self._version):
            raise HistoryGoneError(f"version {self._version} was pruned before it had been sent")
        key = "snapshot", self.topic, self._version, self._prefix, start_key
        shared: tuple[Reading, str | None] | None = self._documents.cache.find(key)
        if shared is None:
            encoded, page = snapshot_chunk(
                tables, self.topic, self._version, self._prefix, start_key
            )
            notice = message_field(WatchResponse.SNAPSHOT_FIELD_NUMBER, encoded)
            shared = Reading([notice], 0, max(len(notice), page.scanned_bytes)), page.next_key
            self._documents.cache.add(key, shared, len(notice))
        reading, self._snapshot_key = shared
        return reading
