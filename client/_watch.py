"""A document's versions, in order, each once."""

from collections import deque
from collections.abc import Sequence
from typing import Self

from raftcast.client._link import Link
from raftcast.client._models import Change
from raftcast.client._runs import ReceivedRun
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
        # Each run, how many of its changes are new, and the credit that reading one returns.
        self._unread: deque[tuple[ReceivedRun, int, int]] = deque()
        self._read = 0  # Of the first run's new changes.

    @property
    def version(self) -> int:
        """The version up to which all has been read. Save it, with `epoch`, to resume later."""
        if not self._unread:
            return self._cursor or 0
        run, count, _ = self._unread[0]
        return run.versions[self._read - count] - 1

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._cursor_epoch

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        while not self._unread:
            await self._wait_to_iterate()
        run, count, credit_bytes = self._unread[0]
        if (position := self._read - count) == -1:
            self._unread.popleft()
            self._read = 0
        else:
            self._read += 1
        self._unread_bytes -= credit_bytes
        self._consumed(credit_bytes)
        return Change(run.versions[position], run, position)

    def _on_run(self, run: ReceivedRun, versions: Sequence[int]) -> None:
        size = len(run.encoded)
        if count := len(versions):
            share, size = divmod(size, count)
            self._unread.append((run, count, share))
            self._unread_bytes += share * count
        if size:
            self._consumed(size)

    def _on_other_notice(self, kind: str | None, notice: WatchResponseView) -> None:
        if kind == "watching":
            self._cursor, self._cursor_epoch = notice.watching.version, notice.watching.epoch
            self._is_open = True
