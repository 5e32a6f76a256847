"""A local copy of a document that stays current."""

import asyncio
import contextlib
import threading
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    ItemsView,
    Iterator,
    Mapping,
    ValuesView,
)
from pathlib import Path
from typing import Any, Self

from raftcast.client._cache import Cache
from raftcast.client._cache_file import Cached, CacheFile
from raftcast.client._link import Link, Listener
from raftcast.client._models import Snapshot, decode_page, decode_values, file_of
from raftcast.client._runs import ReceivedRun
from raftcast.client._versions import VersionSubscription
from raftcast.core import limits
from raftcast.core.errors import (
    NotFound,
    RaftcastError,
    Unavailable,
    ValidationError,
    VersionPruned,
)
from raftcast.core.names import check_number, not_found
from raftcast.protos.session_pb2 import Request
from raftcast.protos.views_pb2 import GetResponseView, SnapshotChunkView, WatchResponseView
from raftcast.protos.watch_pb2 import Change, GetRequest, WatchRequest

# With a sound cache, entering waits this long for a silent cluster. A healthy one needs far less.
_CACHED_START_SECONDS = 2.0
_NO_FILE: tuple[str | None, str | None] = None, None


class Mirror(VersionSubscription, Mapping[str, Any]):
    """A read-only mapping that follows a document, and always shows one whole version.

    It keeps its last values during an outage, and when the document is deleted, which it reports to
    `on_error`. Its lists and dicts are shared by all readers, and must not be changed.
    """

    def __init__(
        self,
        link: Link,
        template: WatchRequest,
        missing_ok: bool,
        cache: Path | None,
        timeout: float,
    ) -> None:
        super().__init__(link, template, timeout)
        self._missing_ok = missing_ok
        self._data: dict[str, Any] = {}
        self._is_sorted = True
        self._file = self._loading_file = _NO_FILE  # The text and its format.
        self._version, self._epoch = 0, ""
        self._removed_at = 0  # While the document is deleted, the version of the delete.
        self._loading: dict[str, Any] = {}
        self._lock = threading.RLock()  # So that another thread never sees half of a version.
        # The newest version when this subscription opened. None until that is known.
        self._newest: int | None = None
        self._cache = cache and Cache(
            CacheFile(cache, self._name, template.prefix), link, self._to_cache
        )
        self._is_starting = False  # It has the cache's content, and entering waits for better.
        self._listener = Listener(self._subscribe_if_needed, self._fail, self._stop_starting)

    async def __aenter__(self) -> Self:
        if not self._cache or self._is_used:
            return await super().__aenter__()
        if cached := await self._cache.read():
            self._start_from(cached)
        await super().__aenter__()
        try:
            await self._wait_while_starting()
            await self._cache.wait_for_first_write(_CACHED_START_SECONDS)
        except BaseException:
            self._close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await super().__aexit__(*exception)
        if self._cache:
            await self._cache.wait_closed(self._timeout)

    @property
    def version(self) -> int:
        """The version that it shows."""
        return self._version

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._epoch

    @property
    def removed(self) -> bool:
        """Whether the document is deleted. The mirror then keeps the values that it had."""
        return bool(self._removed_at)

    @property
    def is_stale(self) -> bool:
        """Whether it may lack versions: it is out of touch, still catching up, or closed."""
        with self._lock:
            is_following = self._route in self._link.routes
            return not is_following or self._newest is None or self._received < self._newest

    def snapshot(self) -> Snapshot:
        """Return a copy of the current content, which later versions do not change."""
        with self._lock:
            is_removal = 0 < self._version == self._removed_at
            return Snapshot(
                self._version, self._epoch, dict(self._sorted()), is_removal, *self._file
            )

    def updates(self) -> AsyncIterator[Snapshot]:
        """Yield the content now, and after each change. A slow reader skips to the newest."""
        return _Updates(self)

    async def wait_for(self, version: int, *, timeout: float | None = None) -> None:
        """Wait until the mirror has received a version, as to read your own write.

        Args:
            version: The version to wait for. A later one also ends the wait, and so does a delete
                with this version or a later one.
            timeout: Seconds to wait. By default, the mirror's.

        Raises:
            Unavailable: The version did not arrive in time, or the mirror was closed.

        Example:
            await config.wait_for(await client.publish("shop", "prod", {"db.pool": 30}))
        """
        check_number("version", version, least=-limits.MAX_NUMBER)
        if not isinstance(seconds := self._timeout if timeout is None else timeout, int | float):
            raise ValidationError(f"timeout must be a number, not {type(timeout).__name__}")
        try:
            async with asyncio.timeout(seconds):
                while self._received < version or self._is_of_another_cluster:
                    if self._is_closed and not self._error:
                        raise Unavailable("the mirror was closed")
                    await self._next_progress()
        except TimeoutError:
            raise Unavailable(f"version {version} did not arrive in {seconds:g} s") from None

    def _fail(self, error: RaftcastError) -> None:
        # Nobody iterates over a mirror, so nothing else would say that it has stopped.
        if self._is_open and not self._is_starting and not self._link.is_closed:
            self._link.report(type(error)(f"a mirror has stopped following changes: {error}"))
        super()._fail(error)

    def _close(self) -> None:
        super()._close()
        if self._cache:
            self._cache.close()

    def __getitem__(self, key: str) -> Any:
        with self._lock:
            return self._data[key]

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(list(self._sorted()))

    def __len__(self) -> int:
        with self._lock:
            return len(self._data)

    def items(self) -> ItemsView[str, Any]:
        """Return the keys and values of one version."""
        return self.snapshot().data.items()

    def values(self) -> ValuesView[Any]:
        """Return the values of one version."""
        return self.snapshot().data.values()

    def __repr__(self) -> str:
        shown = self.snapshot()
        return f"Mirror(version={shown.version}, data={shown.data!r})"

    def _sorted(self) -> dict[str, Any]:
        """A version has one order, whether it was loaded or reached by changes."""
        if not self._is_sorted:
            self._data, self._is_sorted = {key: self._data[key] for key in sorted(self._data)}, True
        return self._data

    @property
    def _received(self) -> int:
        return max(self._version, self._removed_at)

    @property
    def _is_of_another_cluster(self) -> bool:
        """Its version number then says nothing, until it has loaded the document again."""
        return self._cursor is None and self._link.welcome.epoch not in ("", self._epoch)

    def _to_cache(self) -> Cached:
        return Cached(self.snapshot(), self._removed_at)

    def _start_from(self, cached: Cached) -> None:
        """It sets no cursor: a new snapshot is right whatever has happened to the history."""
        shown = cached.snapshot
        if shown.version == cached.removed_at and not self._missing_ok:
            return  # It is of a document that did not exist.
        self._removed_at = cached.removed_at
        self._data, self._version, self._epoch = shown.data, shown.version, shown.epoch
        self._file = shown.file, shown.file_format
        self._is_open = self._is_starting = True

    async def _wait_while_starting(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                while self._is_starting and self.is_stale and not self._retry:
                    async with asyncio.timeout(_CACHED_START_SECONDS):  # For each chunk.
                        await self._next_progress()
        self._is_starting = False
        if self._error:
            raise self._error

    def _stop_starting(self) -> None:
        if self._is_starting:
            self._is_starting = False
            self._wake()

    def _request(self) -> Request:
        self._newest = None
        return super()._request()

    def _ask_for_newest(self) -> None:
        """A resume does not say where its replay ends. Reading any one key does."""
        link, route = self._link, self._route

        def on_answer(answer: bytes | RaftcastError) -> None:
            del link.routes[request.id]
            if isinstance(answer, bytes) and route == self._route:
                self._newest = GetResponseView.FromString(answer).version

        get = GetRequest(project=self._template.project, branch=self._template.branch, key="-")
        link.send(request := Request(id=link.route(on_answer), get=get))

    def _on_run(self, run: ReceivedRun) -> None:
        with self._changing():
            for position in range(-len(run.versions), 0):
                self._apply_change(run[position])
        self._consumed(len(run.encoded))

    def _on_other_notice(self, kind: str | None, notice: WatchResponseView) -> None:
        with self._changing():
            match kind:
                case "watching":
                    self._cursor_epoch, self._loading = notice.watching.epoch, {}
                    self._loading_file = _NO_FILE
                    if self._cursor is not None:
                        self._ask_for_newest()
                case "keepalive" if self._newest is None:  # The read was refused.
                    self._newest = self._cursor
                case "snapshot":
                    self._load(notice.snapshot)
                case "snapshot_required":
                    self._cursor = None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        was_open, was_removed_at = self._is_open, self._removed_at
        was_at = self._version, self._removed_at, self._cursor is None
        with self._lock:
            yield
            if self._cursor is not None and self._cursor != self._removed_at:
                self._reset_if_removed()
                self._version = self._cursor
        if self._cache and was_at != (self._version, self._removed_at, self._cursor is None):
            self._cache.note_change()
        if was_open and self._removed_at not in (0, was_removed_at):
            cause = not_found(self._name, self._removed_at)
            self._link.report(NotFound(f"{cause}: the mirror keeps version {self._version}"))

    def _apply_change(self, change: Change) -> None:
        self._reset_if_removed()
        if change.removed:
            self._version, self._removed_at = change.version - 1, change.version
            return
        count = len(self._data)
        self._data.update(decode_values(change.changed))
        self._is_sorted &= len(self._data) == count
        for key in change.deleted:
            self._data.pop(key, None)
        if change.file_dropped or change.HasField("file"):
            self._file = file_of(change)

    def _reset_if_removed(self) -> None:
        """Drop the values kept after a delete: the next version starts from an empty document."""
        if self._removed_at:
            self._data, self._removed_at, self._epoch = {}, 0, self._cursor_epoch
            self._file = _NO_FILE

    @property
    def _name(self) -> str:
        return f"{self._template.project}/{self._template.branch}"

    def _load(self, chunk: SnapshotChunkView) -> None:
        self._loading.update(decode_page(chunk.data))
        if chunk.HasField("file"):
            self._loading_file = file_of(chunk)
        if not chunk.last:
            return
        keeps_values = chunk.removed and self._is_open
        if (chunk.removed or not chunk.version) and not (self._missing_ok or keeps_values):
            cause = not_found(self._name, chunk.version)
            raise NotFound(f"{cause}; missing_ok=True allows that") from cause
        if not keeps_values:
            self._data, self._file, self._is_sorted = self._loading, self._loading_file, False
            self._version, self._epoch = chunk.version, self._cursor_epoch
        self._loading, self._loading_file = {}, _NO_FILE
        self._cursor = self._newest = chunk.version
        self._removed_at = chunk.version if chunk.removed else 0
        self._is_open, self._failures = True, 0

    def _on_error(self, error: RaftcastError) -> None:
        if isinstance(error, VersionPruned) and self._cursor is not None:
            self._cursor = None
            self._subscribe_if_needed()
        elif isinstance(error, VersionPruned | NotFound):
            # The reload failed, or the cluster came back empty. Keep the old values and retry.
            self._retry_later(error)
        else:
            super()._on_error(error)


class _Updates(AsyncGenerator[Snapshot, None]):
    """A generator function would end for good at the first wait that timed out."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._is_closed = mirror, False
        self._seen: tuple[str, int] | None = None

    async def asend(self, _value: None, /) -> Snapshot:
        mirror = self._mirror
        while not self._is_closed:
            if mirror._is_open and self._seen != (mirror.epoch, mirror.version):
                self._seen = mirror.epoch, mirror.version
                return mirror.snapshot()
            await mirror._wait_to_iterate()
        raise StopAsyncIteration

    async def athrow(self, error: Any, _value: Any = None, _traceback: Any = None, /) -> Snapshot:
        self._is_closed = True
        raise error
