"""The one thread on which all of a process's blocking clients run. It starts at the first call."""

import asyncio
import atexit
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar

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


class _Background:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self.clients: set[BaseClient] = set()  # Those not yet closed.

    def run(self, start: Callable[[], Awaitable[T]]) -> T:
        FORKS.note_use()
        if threading.current_thread() is self._thread:
            raise RuntimeError("on_error runs on the client's own thread, and must not call it")

        async def call() -> T:
            return await start()

        future = asyncio.run_coroutine_threadsafe(call(), self._running_loop())
        try:
            return future.result()
        finally:
            future.cancel()  # Stops the call if a KeyboardInterrupt ended the wait.

    def close(self, client: BaseClient) -> None:
        if self._loop is None:  # Nothing has connected, and a fork is still safe.
            client._link.is_closed = True
        elif not FORKS.is_inherited:
            self.run(client.close)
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
                self._thread = threading.Thread(None, loop.run_forever, "raftcast", daemon=True)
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


def next_of(items: AsyncIterator[T]) -> T:
    try:
        return BACKGROUND.run(items.__anext__)
    except StopAsyncIteration:
        raise StopIteration from None


class BlockingBlock(Generic[B]):
    def __init__(self, inner: B, client: object) -> None:
        self._inner = inner
        self._client = client  # Keeps the client from being garbage collected, which closes it.

    def open(self) -> Self:
        """Enter it without a `with` block, and return it. It stays open until `close`."""
        BACKGROUND.run(self._inner.__aenter__)
        return self

    def close(self) -> None:
        """Close it. Called from another thread, this ends a loop that is waiting on it."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        if not FORKS.is_inherited:
            BACKGROUND.run(lambda: self._inner.__aexit__(*exception))
