"""The base of all subscriptions: flow control, and reopening from the cursor after a failure."""

import abc
import asyncio
import time
from collections.abc import Awaitable
from typing import Self

from raftcast.client._endpoints import backoff_seconds
from raftcast.client._link import Link, Listener
from raftcast.core import limits
from raftcast.core.errors import InternalError, LimitExceeded, RaftcastError, Unavailable
from raftcast.core.frames import REQUEST_OVERHEAD_BYTES
from raftcast.protos.session_pb2 import Cancel, Request

# Credit is granted in large steps. Once it is used up, small ones show that we are still reading.
GRANT_BYTES = limits.CREDIT_BYTES // 2
_GRANT_SECONDS = 0.25


class Subscription(abc.ABC):
    def __init__(self, link: Link, timeout: float) -> None:
        self._link, self._timeout = link, timeout
        self._listener = Listener(self._subscribe_if_needed, self._fail)
        self._route = 0
        self._unread_bytes = self._ungranted = 0
        self._granted_at = 0.0
        self._failures = 0
        self._retry: asyncio.TimerHandle | None = None
        self._error: RaftcastError | None = None
        self._waiters: list[asyncio.Future[None]] = []  # An asyncio.Event costs twice as much.
        self._is_used = self._is_open = self._is_closed = False

    async def __aenter__(self) -> Self:
        if self._is_used:
            raise RuntimeError("a subscription can be entered only once")
        self._is_used, self._loop = True, asyncio.get_running_loop()
        self._link.attach(self._listener)
        try:
            async with asyncio.timeout(self._timeout):
                while not self._is_open:
                    if self._is_closed and not self._error:
                        raise Unavailable("it was closed before it had opened")
                    await self._next_progress()
        except TimeoutError:
            self._close()
            raise self._link.timed_out(self._timeout) from None
        except BaseException:  # A cancellation may come just as it opens.
            self._close()
            raise
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self._close()

    def _check_entered(self) -> None:
        if not self._is_used:
            raise RuntimeError("enter the subscription with `async with` or `with` to read it")

    def _fail(self, error: RaftcastError) -> None:
        self._error = error
        self._close()

    @abc.abstractmethod
    def _request(self) -> Request:
        """Build the request that opens the subscription from its cursor."""

    @abc.abstractmethod
    def _on_notice(self, encoded: bytes) -> None:
        """Handle a notice. Its whole size must eventually be passed to `_consumed`."""

    def _on_error(self, error: RaftcastError) -> None:
        if isinstance(error, InternalError | LimitExceeded):
            self._retry_later(error)
        else:
            self._fail(error)

    def _next_progress(self) -> Awaitable[object]:
        if not self._is_open:
            self._check_entered()
        if self._error:
            raise self._error
        while self._waiters and self._waiters[-1].done():  # Cancelled.
            self._waiters.pop()
        self._waiters.append(waiter := self._loop.create_future())
        return waiter

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _wait_to_iterate(self) -> Awaitable[object]:
        """Wait for more to yield, or end the iteration if the subscription is closed."""
        if self._is_closed and not self._error:
            raise StopAsyncIteration
        return self._next_progress()

    def _subscribe_if_needed(self) -> None:
        # A new subscription has new credit, so it waits until the old one's data is mostly read.
        has_capacity = self._unread_bytes < GRANT_BYTES
        wanted = has_capacity and not self._is_closed and self._retry is None
        if wanted and self._link.stream and self._route not in self._link.routes:
            try:
                request = self._request()
                if request.ByteSize() + REQUEST_OVERHEAD_BYTES > limits.MAX_FRAME_BYTES:
                    raise LimitExceeded("the cursors of a subscription must fit in one frame")
            except RaftcastError as error:
                self._fail(error)
                return
            request.id = self._route = self._link.route(self._on_response)
            self._ungranted = -self._unread_bytes
            self._link.send(request)

    def _consumed(self, size: int) -> None:
        self._ungranted += size
        if self._route not in self._link.routes:
            self._subscribe_if_needed()
        elif self._ungranted >= GRANT_BYTES or (
            self._ungranted + self._unread_bytes >= limits.CREDIT_BYTES
            and self._ungranted > 0
            and time.monotonic() - self._granted_at >= _GRANT_SECONDS
        ):
            request = Request(id=self._route, credit=self._ungranted)
            self._ungranted, self._granted_at = 0, time.monotonic()
            self._link.send(request)

    def _on_response(self, response: bytes | RaftcastError) -> None:
        try:
            if not isinstance(response, bytes):
                self._on_ended_by_node()
                raise response
            self._on_notice(response)
        except RaftcastError as error:
            self._on_error(error)
        self._wake()

    def _on_ended_by_node(self) -> None:
        del self._link.routes[self._route]

    def _retry_later(self, error: RaftcastError) -> None:
        if not self._is_open:
            self._fail(error)
            return

        def retry() -> None:
            self._retry = None
            self._subscribe_if_needed()

        self._cancel()
        self._retry = self._loop.call_later(backoff_seconds(self._failures), retry)
        self._failures += 1
        self._link.report(error)

    def _cancel(self) -> None:
        if self._link.routes.pop(self._route, None):
            request = Request(id=self._route, cancel=Cancel())
            self._link.send(request)

    def _close(self) -> None:
        self._is_closed = True
        self._link.detach(self._listener)
        self._cancel()
        if self._retry:
            self._retry.cancel()
        self._wake()
