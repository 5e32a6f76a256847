"""A local copy of a document that stays current."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, ItemsView, Iterator, Mapping, ValuesView
from typing import Any

from raftcast.client._link import Link
from raftcast.client._models import Snapshot, decode_values
from raftcast.client._versions import VersionSubscription
from raftcast.core.errors import NotFound, RaftcastError, Unavailable, VersionPruned
from raftcast.protos.watch_pb2 import SnapshotChunk, WatchRequest, WatchResponse


class Mirror(VersionSubscription, Mapping[str, Any]):
    """A read-only mapping that always shows one whole version, the last during an outage.

    Its lists and maps are shared by all readers, and must not be changed.
    """

    def __init__(
        self, link: Link, template: WatchRequest, missing_ok: bool, timeout: float
    ) -> None:
        super().__init__(link, template, timeout)
        self._missing_ok = missing_ok
        self._data: dict[str, Any] = {}
        self._version, self._epoch = 0, ""
        self._loading: dict[str, Any] = {}
        self._lock = threading.RLock()  # So that another thread never sees half of a version.

    @property
    def version(self) -> int:
        return self._version

    @property
    def epoch(self) -> str:
        return self._epoch

    def snapshot(self) -> Snapshot:
        """The content now, which later versions leave alone."""
        with self._lock:
            return Snapshot(self._version, self._epoch, dict(self._data))

    async def updates(self) -> AsyncIterator[Snapshot]:
        """The content now, and again whenever it has moved on. Versions between are skipped."""
        seen = None
        with contextlib.suppress(StopAsyncIteration):
            while True:
                while not self._is_open or seen == (self._epoch, self._version):
                    await self._wait_to_iterate()
                seen = self._epoch, self._version
                yield self.snapshot()

    async def wait_for(self, version: int, *, timeout: float | None = None) -> None:
        """Wait until the mirror shows this version or a later one."""
        seconds = self._timeout if timeout is None else timeout
        try:
            async with asyncio.timeout(seconds):
                while self._version < version:
                    if self._is_closed and not self._error:
                        raise Unavailable("the mirror was closed")
                    await self._next_progress()
        except TimeoutError:
            raise Unavailable(f"version {version} did not arrive in {seconds:g} s") from None

    def _fail(self, error: RaftcastError) -> None:
        # Nobody iterates over a mirror, so nothing else would say that it has stopped.
        if self._is_open and not self._link.is_closed:
            self._link.report(type(error)(f"a mirror has stopped following changes: {error}"))
        super()._fail(error)

    def __getitem__(self, key: str) -> Any:
        with self._lock:
            return self._data[key]

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(list(self._data))

    def __len__(self) -> int:
        with self._lock:
            return len(self._data)

    def items(self) -> ItemsView[str, Any]:
        return self.snapshot().data.items()

    def values(self) -> ValuesView[Any]:
        return self.snapshot().data.values()

    def __repr__(self) -> str:
        shown = self.snapshot()
        return f"Mirror(version={shown.version}, data={shown.data!r})"

    def _on_watch_notice(self, kind: str | None, notice: WatchResponse, size: int) -> None:
        with self._lock:
            self._apply(kind, notice)
        self._consumed(size)

    def _apply(self, kind: str | None, notice: WatchResponse) -> None:
        match kind:
            case "watching":
                self._cursor_epoch, self._loading = notice.watching.epoch, {}
            case "snapshot":
                self._load(notice.snapshot)
            case "changes":
                changes = notice.changes.changes
                for change in changes[len(changes) - len(self._advance(notice.changes)) :]:
                    self._data.update(decode_values(change.changed))
                    for key in change.deleted:
                        self._data.pop(key, None)
            case "keepalive":
                self._move_cursor(self._version, notice.keepalive.version)
            case "snapshot_required":
                self._cursor = None
        if self._cursor is not None:
            self._version = self._cursor

    def _load(self, chunk: SnapshotChunk) -> None:
        self._loading.update(decode_values(chunk.data))
        if not chunk.last:
            return
        if not (chunk.version or self._missing_ok):
            name = f"{self._template.project}/{self._template.branch}"
            raise NotFound(f"nothing has been published to {name}; missing_ok=True allows that")
        self._data, self._loading = self._loading, {}
        self._cursor, self._epoch = chunk.version, self._cursor_epoch
        self._is_open, self._failures = True, 0

    def _on_error(self, error: RaftcastError) -> None:
        if isinstance(error, VersionPruned) and self._cursor is not None:
            self._cursor = None
            self._subscribe_if_needed()
        elif isinstance(error, VersionPruned | NotFound):
            # The reload failed, or found a cluster that has come back blank. Old values are
            # better than none.
            self._retry_later(error)
        else:
            super()._on_error(error)
