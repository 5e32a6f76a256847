"""The versions of many documents, in one order, each once."""

from collections import deque
from typing import NamedTuple, Self

from raftcast.client._link import Link
from raftcast.client._models import DocumentChange
from raftcast.client._subscription import Subscription
from raftcast.core.errors import VersionPruned
from raftcast.core.rpcs import RPCS
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import Change, DocumentChunk, WatchAllRequest, WatchAllResponse

_RPC = RPCS["WatchAll"]


class _Unread(NamedTuple):
    change: DocumentChange
    before: str  # The cursor from which it would come again.
    credit_bytes: int


class WatchAll(Subscription):
    """Many documents' versions. Enter it with `async with`, then read it with `async for`."""

    def __init__(self, link: Link, template: WatchAllRequest, timeout: float) -> None:
        super().__init__(link, timeout)
        self._template, self._cursor = template, template.after  # After all that is in `_unread`.
        self._unread: deque[_Unread] = deque()
        self._before_last = ""  # The cursor before the change that was read last.
        self._is_receiving_snapshot = False
        # A snapshot's latest document waits for what follows, so that `is_loading` is exact.
        self._held: DocumentChange | None = None
        self._held_cursor = ""  # Empty until it is whole.

    @property
    def cursor(self) -> str:
        """Where to resume, with `after`, so as to get all that has not been read."""
        return self._unread[0].before if self._unread else self._cursor

    @property
    def is_loading(self) -> bool:
        """Whether documents of the snapshot are yet to be read."""
        if self._unread:
            return self._unread[0].change.is_snapshot
        return self._is_receiving_snapshot

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> DocumentChange:
        while not self._unread:
            await self._wait_to_iterate()
        change, self._before_last, credit_bytes = self._unread.popleft()
        self._unread_bytes -= credit_bytes
        self._consumed(credit_bytes)
        return change

    def _request(self) -> Request:
        if error := self._link.format_error(_RPC.first_format, "watch_all"):
            raise error
        request = self._template
        if self._is_open or self._is_receiving_snapshot:
            request = WatchAllRequest(prefix=request.prefix, after=self._cursor)
        return _RPC.as_call(request.SerializeToString())

    def _on_notice(self, encoded: bytes) -> None:
        notice = WatchAllResponse.FromString(encoded)
        match notice.WhichOneof("kind"):
            case "watching":
                self._cursor, self._held = notice.watching.cursor, None
                self._is_receiving_snapshot = notice.watching.loading
                self._is_open |= not notice.watching.loading
            case "snapshot":
                for chunk in notice.snapshot.chunks:
                    self._load(chunk)
            case "loaded":
                self._release_held()
                self._cursor, self._is_receiving_snapshot = notice.loaded.cursor, False
                self._is_open = True
            case "changes":
                for each in notice.changes.changes:
                    self._add(DocumentChange(each.project, each.branch, each.change), each.cursor)
                self._cursor = notice.changes.cursor
            case "keepalive" if not self._is_receiving_snapshot:
                self._cursor = notice.keepalive.cursor
            case "snapshot_required":
                raise VersionPruned(notice.snapshot_required.reason)
        self._failures = 0
        if self._unread:  # Its credit comes back once all before it has been read.
            last = self._unread[-1]
            self._unread[-1] = last._replace(credit_bytes=last.credit_bytes + len(encoded))
            self._unread_bytes += len(encoded)
        else:
            self._consumed(len(encoded))

    def _load(self, part: DocumentChunk) -> None:
        if self._held_cursor:
            self._release_held()
        if self._held is None:
            content = Change(version=part.chunk.version)
            self._held = DocumentChange(part.project, part.branch, content, is_snapshot=True)
        self._held._message.changed.update(part.chunk.data)
        if part.chunk.HasField("file"):
            self._held._message.file.CopyFrom(part.chunk.file)
        self._held_cursor = part.cursor

    def _release_held(self) -> None:
        if self._held:
            self._add(self._held, self._held_cursor)
            self._is_open = True
        self._held, self._held_cursor = None, ""

    def _add(self, change: DocumentChange, cursor: str) -> None:
        self._unread.append(_Unread(change, self._cursor, 0))
        self._cursor = cursor
