"""A document's versions, in order, each once."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from raftcast.client._link import Link
from raftcast.client._models import Change
from raftcast.client._versions import VersionSubscription
from raftcast.protos import watch_pb2


@dataclass(slots=True)
class _UnreadBatch:
    """Changes as they arrived. An object for each would slow the garbage collector."""

    changes: Sequence[watch_pb2.Change]
    versions: Sequence[int]
    position: int  # Counted from the end, since `versions` leaves out repeats at the start.
    credit_bytes: int  # Returned to the node for each change that is read.


class Watch(VersionSubscription):
    """A document's versions. Enter it with `async with`, then read it with `async for`."""

    def __init__(
        self,
        link: Link,
        template: watch_pb2.WatchRequest,
        after_version: int | None,
        epoch: str,
        timeout: float,
    ) -> None:
        super().__init__(link, template, timeout)
        self._cursor, self._cursor_epoch = after_version, epoch
        self._unread: deque[_UnreadBatch] = deque()

    @property
    def version(self) -> int:
        """The version up to which all has been read. Save it, with `epoch`, to resume later."""
        if not self._unread:
            return self._cursor or 0
        return self._unread[0].versions[self._unread[0].position] - 1

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._cursor_epoch

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        while not self._unread:
            await self._wait_to_iterate()
        batch = self._unread[0]
        change = Change(batch.versions[batch.position], batch.changes, batch.position)
        batch.position += 1
        if not batch.position:
            self._unread.popleft()
        self._unread_bytes -= batch.credit_bytes
        self._consumed(batch.credit_bytes)
        return change

    def _on_watch_notice(
        self, kind: str | None, notice: watch_pb2.WatchResponse, size: int
    ) -> None:
        match kind:
            case "watching":
                self._cursor, self._cursor_epoch = notice.watching.version, notice.watching.epoch
                self._is_open = True
            case "changes":
                versions = self._advance(changes := notice.changes)
                if count := len(versions):
                    share, size = divmod(size, count)
                    self._unread.append(_UnreadBatch(changes.changes, versions, -count, share))
                    self._unread_bytes += share * count
            case "keepalive":
                self._move_cursor(self._cursor or 0, notice.keepalive.version)
        self._consumed(size)  # After snapshot_required this resumes, if history allows.
