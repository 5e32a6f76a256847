"""What `watch` and `mirror` share: a subscription that is reopened from its cursor until closed."""

import abc
import asyncio
import time
from typing import Self

from raftcast.client._endpoints import backoff_seconds
from raftcast.client._link import Link
from raftcast.core import limits
from raftcast.core.errors import (
    InternalError,
    LimitExceeded,
    RaftcastError,
    VersionPruned,
    error_from_code,
)
from raftcast.protos.session_pb2 import Cancel, Request, Response
from raftcast.protos.watch_pb2 import Changes, WatchRequest, WatchResponse

# Credit is granted in large steps. Once it is used up, small ones show that we are still reading.
_GRANT_BYTES = limits.CREDIT_BYTES // 2
_GRANT_SECONDS = 0.25


class Subscription(abc.ABC):
    def __init__(self, link: Link, template: WatchRequest, timeout: float) -> None:
        self._link, self._template, self._timeout = link, template, timeout
        # Everything up to this version has been received. None: there is no cursor yet.
        self._cursor: int | None = None
        self._cursor_epoch = ""
        self._route = 0
        self._unread_bytes = self._ungranted = 0
        self._granted_at = 0.0
        self._failures = 0
        self._retry: asyncio.TimerHandle | None = None
        self._error: RaftcastError | None = None
        self._progress = asyncio.Event()
        self._is_used = self._is_open = self._is_closed = False

    async def __aenter__(self) -> Self:
        if self._is_used:
            raise RuntimeError("a watch or mirror can be entered only once")
        self._is_used = True
        self._link.attach(self)
        try:
            async with asyncio.timeout(self._timeout):
                while not self._is_open:
                    await self._next_progress()
        except TimeoutError:
            raise self._link.timed_out(self._timeout) from None
        finally:
            if not self._is_open:
                self._close()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self._close()

    def on_connected(self) -> None:
        self._subscribe_if_needed()

    def fail(self, error: RaftcastError) -> None:
        self._error = error
        self._close()

    @abc.abstractmethod
    def _on_notice(self, notice: WatchResponse, size: int) -> None:
        """Take a notice, and see that `size` is passed to `_consumed` in the end."""

    @abc.abstractmethod
    def _on_pruned(self, error: VersionPruned) -> None: ...

    async def _next_progress(self) -> None:
        if self._error:
            raise self._error
        self._progress.clear()
        await self._progress.wait()

    def _subscribe_if_needed(self) -> None:
        # A new subscription has new credit, so it waits until the old one's data is mostly read.
        has_room = self._unread_bytes < _GRANT_BYTES
        wanted = has_room and not self._is_closed and self._retry is None
        if wanted and self._link.channel and self._route not in self._link.routes:
            request = Request(id=self._link.route(self._on_response), watch=self._template)
            if self._cursor is not None:
                request.watch.snapshot = False
                request.watch.after_version = self._cursor
                # Version 0 needs an epoch to be a cursor. Any other is checked by the node.
                request.watch.epoch = self._cursor_epoch or self._link.epoch
            self._route, self._ungranted = request.id, -self._unread_bytes
            self._link.send(lambda: [request])

    def _consumed(self, size: int) -> None:
        self._ungranted += size
        if self._route not in self._link.routes:
            self._subscribe_if_needed()
        elif self._ungranted >= _GRANT_BYTES or (
            self._ungranted + self._unread_bytes >= limits.CREDIT_BYTES
            and self._ungranted > 0
            and time.monotonic() - self._granted_at >= _GRANT_SECONDS
        ):
            request = Request(id=self._route, credit=self._ungranted)
            self._ungranted, self._granted_at = 0, time.monotonic()
            self._link.send(lambda: [request])

    def _on_response(self, response: Response) -> None:
        try:
            if response.HasField("error"):
                del self._link.routes[self._route]
                raise error_from_code(response.error.code, response.error.reason)
            if response.watch.HasField("snapshot_required"):
                del self._link.routes[self._route]
            self._on_notice(response.watch, response.watch.ByteSize())
        except VersionPruned as error:
            self._on_pruned(error)
        except (InternalError, LimitExceeded) as error:
            self._retry_later(error)
        except RaftcastError as error:
            self.fail(error)
        self._progress.set()

    def _advance(self, changes: Changes) -> int:
        """Check the order of the changes, and return how many at their start are repeats."""
        repeats, cursor = 0, self._cursor or 0
        for position, change in enumerate(changes.changes):
            version = change.version
            if version == cursor + 1 or (version > cursor and self._template.prefix):
                cursor = version
            elif version <= cursor and position == repeats:
                repeats += 1
            else:
                raise InternalError(f"version {version} arrived after {cursor}")
        self._move_cursor(cursor, changes.version)
        self._failures = 0
        return repeats

    def _move_cursor(self, received: int, announced: int) -> None:
        """Only a prefix lets a node say that it has sent versions which did not arrive."""
        if announced > received and not self._template.prefix:
            raise InternalError(f"versions {received + 1} to {announced} did not arrive")
        self._cursor = max(received, announced)

    def _retry_later(self, error: RaftcastError) -> None:
        if not self._is_open:
            self.fail(error)
            return

        def retry() -> None:
            self._retry = None
            self._subscribe_if_needed()

        self._cancel()
        self._retry = asyncio.get_running_loop().call_later(backoff_seconds(self._failures), retry)
        self._failures += 1
        self._link.report(error)

    def _cancel(self) -> None:
        if self._link.routes.pop(self._route, None):
            request = Request(id=self._route, cancel=Cancel())
            self._link.send(lambda: [request])

    def _close(self) -> None:
        self._is_closed = True
        self._link.detach(self)
        self._cancel()
        if self._retry:
            self._retry.cancel()
        self._progress.set()
