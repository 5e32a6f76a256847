"""One watcher's position among many documents: `watching`, any snapshot, then every version.

It holds a position and, during the snapshot, a name and a key, however many documents there are.
The snapshot shows each document as it was at that position, so any node can go on with it.
"""

import contextlib
import re
from collections.abc import Hashable
from typing import NamedTuple

from raftcast.access.grants import READ
from raftcast.core import limits
from raftcast.core.errors import ValidationError, VersionPruned
from raftcast.core.names import quoted
from raftcast.core.wire import message_field
from raftcast.delivery.subscription import Cursor, HistoryGoneError, Reading
from raftcast.protos.watch_pb2 import (
    DocumentChange,
    DocumentChanges,
    DocumentChunk,
    DocumentChunks,
    Progress,
    WatchAllRequest,
    WatchAllResponse,
    WatchingAll,
)
from raftcast.state.operation import Caller
from raftcast.watch.cursor import snapshot_chunk
from raftcast.watch.documents import Documents
from raftcast.watch.prefixes import WAKE_POSITIONS, topic_of
from raftcast.watch.runs import Run

# The epoch, the position and, within a snapshot, the id of the last document sent.
_CURSOR = re.compile(r"(\w{1,64})-([0-9]{1,18})(?:-([0-9]{1,18}))?", re.ASCII)
_SCANNED_DOCUMENTS = 100
_SCANNED_BYTES = 16  # What a skipped document or position counts for in a frame's work limit.


def parse_cursor(text: str) -> tuple[str, int, int | None]:
    if not (match := _CURSOR.fullmatch(text)):
        raise ValidationError(f"{quoted(text)} is not a cursor that watch_all gave")
    return match[1], int(match[2]), None if match[3] is None else int(match[3])


def _name_fields(name: str) -> bytes:
    project, _, branch = name.encode().partition(b"/")
    return message_field(1, project) + message_field(2, branch)


class _Loading(NamedTuple):
    """Where the snapshot goes on."""

    last_id: int
    name: str
    key: str = ""


class WatchAllCursor(Cursor):
    """Must be made after a read barrier. It is dropped only when what it needs is gone."""

    kind = "watch"

    def __init__(self, documents: Documents, request: WatchAllRequest, caller: Caller) -> None:
        self._documents, self._prefix, self._reader = documents, request.prefix, caller.principal
        self._epoch, order = caller.host.epoch, documents.tables.order
        epoch, self._position, last_id = self._epoch, order.last_position, None
        if request.after:
            epoch, self._position, last_id = parse_cursor(request.after)
        if epoch != self._epoch or self._position > order.last_position:
            what = "from another epoch" if epoch != self._epoch else "ahead of the cluster"
            raise VersionPruned(f"the cursor is {what}: start again with a snapshot")
        self._loading = _Loading(0, self._prefix) if request.snapshot or last_id == 0 else None
        if last_id:
            name = documents.tables.name_of(last_id)
            if not (name and name.startswith(self._prefix) and self._reader.may(READ, name)):
                raise ValidationError("the cursor is from the snapshot of another prefix or token")
            self._loading = _Loading(last_id, f"{name}\0")
        try:
            self._require_retained()
        except HistoryGoneError as gone:
            raise VersionPruned(f"{gone}: start again with a snapshot") from None
        self._watching: WatchingAll | None = WatchingAll(
            cursor=self._cursor(),
            epoch=epoch,
            keepalive_ms=caller.host.keepalive_ms,
            loading=self._loading is not None,
        )

    @property
    def topic(self) -> Hashable:
        return topic_of(self._prefix)

    def attach(self) -> None:
        self._documents.prefixes.add(self._prefix)

    def detach(self) -> None:
        self._documents.prefixes.remove(self._prefix)

    def has_more(self) -> bool:
        is_behind = self._position < self._documents.tables.order.last_position
        return is_behind or self._watching is not None or self._loading is not None

    def read(self) -> Reading | None:
        if self._watching is not None:
            opening, self._watching = WatchAllResponse(watching=self._watching), None
            return Reading([opening.SerializeToString()], 0, 0)
        if not self.has_more():
            return None
        cache, last = self._documents.cache, self._documents.tables.order.last_position
        # Watchers that are in step, and may read the same, share the work.
        key = "all", self._prefix, self._reader.grants, self._position, self._loading or last
        shared: tuple[Reading, int, _Loading | None] | None = cache.find(key)
        if shared is None:
            self._require_retained()
            shared = self._read_snapshot(self._loading) if self._loading else self._read_changes()
            cache.add(key, shared, sum(map(len, shared[0].notices)))
        reading, self._position, self._loading = shared
        return reading

    def keepalive(self) -> bytes:
        return WatchAllResponse(keepalive=Progress(cursor=self._cursor())).SerializeToString()

    def slow_consumer_notice(self, reason: str) -> bytes:
        notice = Progress(cursor=self._cursor(), reason=f"{reason}: start again with a snapshot")
        return WatchAllResponse(snapshot_required=notice).SerializeToString()

    def _cursor(self) -> str:
        return f"{self._epoch}-{self._position}" + (
            f"-{self._loading.last_id}" if self._loading else ""
        )

    def _require_retained(self) -> None:
        if not self._documents.tables.order.retains_all_after(self._position):
            raise HistoryGoneError(
                f"the cursor is more than {limits.RETAINED_POSITIONS:,} versions behind"
            )

    def _read_changes(self) -> tuple[Reading, int, None]:
        parts: list[bytes] = []
        size, position, runs = 0, self._position, dict[str, Run]()
        with contextlib.closing(self._documents.tables.order.after(position)) as entries:
            for position, name, version in entries:
                if name.startswith(self._prefix) and self._reader.may(READ, name):
                    change = self._change(name, abs(version), runs)
                    cursor = f"{self._epoch}-{position}".encode()
                    fields = _name_fields(name)
                    fields += message_field(DocumentChange.CHANGE_FIELD_NUMBER, change)
                    fields += message_field(DocumentChange.CURSOR_FIELD_NUMBER, cursor)
                    parts.append(message_field(DocumentChanges.CHANGES_FIELD_NUMBER, fields))
                    size += len(fields)
                is_full = size >= limits.RUN_BYTES or position - self._position >= WAKE_POSITIONS
                if is_full and version > 0:
                    break
        reached = f"{self._epoch}-{position}"
        if parts:
            changes = b"".join(parts) + DocumentChanges(cursor=reached).SerializeToString()
            notice = message_field(WatchAllResponse.CHANGES_FIELD_NUMBER, changes)
        else:
            notice = WatchAllResponse(keepalive=Progress(cursor=reached)).SerializeToString()
        scanned = size + _SCANNED_BYTES * (position - self._position)
        return Reading([notice], len(parts), scanned), position, None

    def _change(self, name: str, version: int, runs: dict[str, Run]) -> bytes:
        documents = self._documents
        if reason := documents.why_gone(name, version):
            raise HistoryGoneError(reason)
        if documents.recent.holds(name, version):
            return next(documents.recent.starting_at(name, version))
        if name not in runs or version > runs[name].last_version:
            runs[name] = documents.tables.run_holding(documents.tables.find(name), version)
        return runs[name].change(version)

    def _read_snapshot(self, loading: _Loading) -> tuple[Reading, int, _Loading | None]:
        names = self._documents.tables.names_from(loading.name, _SCANNED_DOCUMENTS)
        names = [each for each in names if each[1].startswith(self._prefix)]
        parts: list[bytes] = []
        size, is_whole = _SCANNED_BYTES * len(names), len(names) < _SCANNED_DOCUMENTS
        for document_id, name in names:
            after = _Loading(document_id, f"{name}\0")
            if version := self._version_to_show(name):
                chunk, page = snapshot_chunk(self._documents.tables, name, version, "", loading.key)
                fields = _name_fields(name) + message_field(DocumentChunk.CHUNK_FIELD_NUMBER, chunk)
                if page.next_key is None:
                    cursor = f"{self._epoch}-{self._position}-{document_id}"
                    fields += DocumentChunk(cursor=cursor).SerializeToString()
                else:
                    after = _Loading(loading.last_id, name, page.next_key)
                parts.append(message_field(DocumentChunks.CHUNKS_FIELD_NUMBER, fields))
                size += max(len(chunk), page.scanned_bytes)
            else:  # A cursor names only what its reader may see.
                after = after._replace(last_id=loading.last_id)
            loading = after
            if loading.key or size >= limits.RUN_BYTES:
                is_whole = False
                break
        notices = [message_field(WatchAllResponse.SNAPSHOT_FIELD_NUMBER, b"".join(parts))]
        notices = notices if parts else []
        if is_whole:
            loaded = Progress(cursor=f"{self._epoch}-{self._position}")
            notices.append(WatchAllResponse(loaded=loaded).SerializeToString())
        return Reading(notices, 0, size), self._position, None if is_whole else loading

    def _version_to_show(self, name: str) -> int:
        if not self._reader.may(READ, name):
            return 0
        tables = self._documents.tables
        version = tables.version_at(document := tables.find(name), self._position)
        if not document.retains(version) or tables.is_redacted(document, version):
            raise HistoryGoneError(f"{name} was pruned or redacted before it had been sent")
        return 0 if tables.is_removal(document, version) else version
