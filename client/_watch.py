"""A document's versions, in order, each once."""

from collections import deque
from typing import Self

from raftcast.client._link import Link
from raftcast.client._models import Change
from raftcast.client._subscription import Subscription
from raftcast.core.errors import VersionPruned
from raftcast.protos import watch_pb2


class Watch(Subscription):
    """Enter it with `async with`, then read it with `async for`."""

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
        # Each with its share of the credit.
        self._unread: deque[tuple[watch_pb2.Change, int]] = deque()
        self._unread_size = 0

    @property
    def version(self) -> int:
        """Everything up to this version has been read. With `epoch`, it resumes a later watch."""
        return self._unread[0][0].version - 1 if self._unread else self._cursor or 0

    @property
    def epoch(self) -> str:
        return self._cursor_epoch

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        if not self._is_used:
            raise RuntimeError("enter the watch first: async with client.watch(...) as events")
        while not self._unread:
            if self._is_closed and not self._error:
                raise StopAsyncIteration
            await self._next_progress()
        change, size = self._unread.popleft()
        self._unread_size -= size
        self._consumed(size)
        return Change(change)

    def _unread_bytes(self) -> int:
        return self._unread_size

    def _on_notice(self, notice: watch_pb2.WatchResponse, size: int) -> None:
        match notice.WhichOneof("kind"):
            case "watching":
                self._cursor, self._cursor_epoch = notice.watching.version, notice.watching.epoch
                self._is_open = True
            case "changes" if changes := self._advance(notice.changes):
                share, size = divmod(size, len(changes))
                self._unread.extend([(change, share) for change in changes])
                self._unread_size += share * len(changes)
            case "keepalive":
                self._move_cursor(self._cursor or 0, notice.keepalive.version)
        self._consumed(size)  # After snapshot_required this resumes, if history allows.

    def _on_pruned(self, error: VersionPruned) -> None:
        self.fail(error)
