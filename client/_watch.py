"""A document's versions, in order, each once."""

from collections import deque
from typing import Self

from raftcast.client._link import Link
from raftcast.client._models import Change
from raftcast.client._runs import ReceivedRun
from raftcast.client._subscription import GRANT_BYTES
from raftcast.client._versions import VersionSubscription
from raftcast.protos import watch_pb2
from raftcast.protos.views_pb2 import WatchResponseView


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
        self._unread: deque[ReceivedRun] = deque()
        self._read = self._credited = 0  # Of the first run's changes, and of its bytes.

    @property
    def version(self) -> int:
        """The version up to which all has been read. Save it, with `epoch`, to resume later."""
        if not self._unread:
            return self._cursor or 0
        return self._unread[0].versions[self._read] - 1

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._cursor_epoch

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        while not self._unread:
            await self._wait_to_iterate()
        run = self._unread[0]
        position = self._read - len(run.versions)
        self._read += 1
        # Credit goes back for a whole run, unless the node may be waiting for it.
        if position == -1 or self._unread_bytes >= GRANT_BYTES:
            self._return_credit(run, -position)
        return Change(run.versions[position], run, position)

    def _return_credit(self, run: ReceivedRun, left: int) -> None:
        """For the first of the `left` changes that were unread."""
        size = (len(run.encoded) - self._credited) // left
        if left == 1:
            self._unread.popleft()
            self._read = self._credited = 0
        else:
            self._credited += size
        self._unread_bytes -= size
        self._consumed(size)

    def _on_run(self, run: ReceivedRun) -> None:
        if run.versions:
            self._unread.append(run)
            self._unread_bytes += len(run.encoded)
        else:
            self._consumed(len(run.encoded))

    def _on_other_notice(self, kind: str | None, notice: WatchResponseView) -> None:
        if kind == "watching":
            self._cursor, self._cursor_epoch = notice.watching.version, notice.watching.epoch
            self._is_open = True
