"""The one thread on which all of a process's blocking clients run. It starts at the first call."""

import asyncio
import atexit
import contextlib
import functools
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast

from raftcast.client._base import BaseClient
from raftcast.client._forks import FORKS

A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)
B = TypeVar("B", bound="_Block")
S = TypeVar("S")
P = ParamSpec("P")
T = TypeVar("T")


class _Block(Protocol):
    async def __aenter__(self) -> object: ...
    async def __aexit__(self, *exception: object) -> None: ...


def _run(loop: asyncio.AbstractEventLoop) -> None:
    """If a callback's `sys.exit` ended this thread, every later call would wait for ever."""
    while True:
        with contextlib.suppress(KeyboardInterrupt, SystemExit):  # Its task has the exception too.
            loop.run_forever()


class _Background:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self.clients: set[BaseClient] = set()  # Those not yet closed.

    def run(self, start: Callable[[], Awaitable[T]]) -> T:
        FORKS.note_use()
        if threading.current_thread() is self._thread:
            raise RuntimeError("a callback runs on the client's own thread, and must not call it")

        async def call() -> T:
            return await start()

        future = asyncio.run_coroutine_threadsafe(call(), self._running_loop())
        try:
            return future.result()
        finally:
            future.cancel()  # Stops the call if a KeyboardInterrupt ended the wait.

    def finish(self, start: Callable[[], Coroutine[Any, Any, object]], wait: bool = True) -> None:
        """For closing, which no interrupt may stop, and which a callback may ask for too."""
        if not FORKS.is_inherited:
            FORKS.note_use()
            future = asyncio.run_coroutine_threadsafe(start(), self._running_loop())
            if wait and threading.current_thread() is not self._thread:
                future.result()

    def close(self, client: BaseClient) -> None:
        if self._loop is None:  # Nothing has connected, and a fork is still safe.
            client._link.is_closed = True
        else:
            self.finish(client.close)
        self.clients.discard(client)

    def close_soon(self, client: BaseClient) -> None:
        """For the garbage collector, which may run on any thread and must not wait."""
        if client in self.clients and self._loop and not FORKS.is_inherited:
            asyncio.run_coroutine_threadsafe(client.close(), self._loop)
        self.clients.discard(client)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                self._thread = threading.Thread(None, _run, "raftcast", [loop], daemon=True)
                self._thread.start()
                atexit.register(self._close_all)
            return self._loop

    def _close_all(self) -> None:
        for client in list(self.clients):
            self.close(client)


BACKGROUND = _Background()


class BlockingWrapper(Protocol[A_co]):
    """A blocking object that forwards its calls to an asyncio one."""

    @property
    def _inner(self) -> A_co: ...


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[BlockingWrapper[A], P], T]:
    @functools.wraps(method)
    def call(self: BlockingWrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return BACKGROUND.run(lambda: method(self._inner, *args, **kwargs))

    return call


def subscribing(
    method: Callable[Concatenate[A, P], S], wrap: Callable[[S, object], T]
) -> Callable[Concatenate[BlockingWrapper[A], P], T]:
    @functools.wraps(method)
    def call(self: BlockingWrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wrap(method(self._inner, *args, **kwargs), self)

    return call


def blocking_as(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, S]], wrap: Callable[[S], T]
) -> Callable[Concatenate[BlockingWrapper[A], P], T]:
    """For a result that has asyncio methods of its own."""

    @functools.wraps(method)
    def call(self: BlockingWrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wrap(BACKGROUND.run(lambda: method(self._inner, *args, **kwargs)))

    return call


class Reader(Generic[T]):
    """An item that comes just as a signal's handler raises is kept for the next read."""

    def __init__(self, items: AsyncIterator[T]) -> None:
        self._items = items
        self.kept: deque[T] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while True:
            if self.kept:
                with contextlib.suppress(IndexError):  # Another thread has taken it.
                    return self.kept.popleft()
            try:
                BACKGROUND.run(self._fetch)
            except StopAsyncIteration:
                raise StopIteration from None

    async def _fetch(self) -> None:
        if not self.kept:
            self.kept.append(await anext(self._items))


class BlockingBlock(Generic[B]):
    def __init__(self, inner: B, client: object) -> None:
        self._inner = inner
        self._client = client  # Keeps the client from being garbage collected, which closes it.

    def open(self) -> Self:
        """Enter it without a `with` block, and return it. It stays open until `close`."""
        is_entered = False

        async def enter() -> None:
            nonlocal is_entered
            await self._inner.__aenter__()
            is_entered = True

        async def undo(error: BaseException) -> None:
            if is_entered:
                await self._inner.__aexit__(type(error), error, None)

        try:
            BACKGROUND.run(enter)
        except BaseException as error:  # An interrupt must not leave a lock held by nobody.
            BACKGROUND.finish(functools.partial(undo, error), wait=False)
            raise
        return self

    def close(self) -> None:
        """Close it. Called from another thread, this ends a loop that is waiting on it."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        BACKGROUND.finish(lambda: self._leave(*exception))

    async def _leave(self, *exception: object) -> None:
        await self._inner.__aexit__(*exception)


class BlockingStream(BlockingBlock[B], Generic[B, T]):
    def __init__(self, inner: B, client: object) -> None:
        super().__init__(inner, client)
        self._reader = Reader(cast(AsyncIterator[T], inner))

    def __iter__(self) -> Self:
        return self
