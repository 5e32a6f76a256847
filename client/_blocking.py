"""The client for programs without asyncio. Each call runs AsyncClient's on a background thread."""

import functools
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Concatenate, ParamSpec, Self, TypeVar

from raftcast.client._background import BACKGROUND, Twin, blocking
from raftcast.client._blocking_subscriptions import BlockingMessages, BlockingMirror, BlockingWatch
from raftcast.client._client import AsyncClient
from raftcast.core.errors import RaftcastError
from raftcast.core.limits import DEFAULT_TIMEOUT_SECONDS

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def _subscribing(
    method: Callable[Concatenate[AsyncClient, P], S], twin: Callable[[S, object], T]
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return twin(method(self._inner, *args, **kwargs), self)

    return call


class Client(Twin[AsyncClient]):
    """AsyncClient's methods, blocking. Any number of threads may share one.

    It may be made before a fork, but must first be used after it. `on_error` runs on the
    background thread, and so must neither block nor call the client.
    """

    def __init__(
        self,
        endpoints: str | Iterable[str],
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        discover: bool = True,
        on_error: Callable[[RaftcastError], None] | None = None,
    ) -> None:
        self._inner = AsyncClient(
            endpoints, token=token, ca=ca, timeout=timeout, discover=discover, on_error=on_error
        )
        BACKGROUND.clients.add(self._inner)
        weakref.finalize(self, BACKGROUND.close_soon, self._inner).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        BACKGROUND.close(self._inner)

    publish = blocking(AsyncClient.publish)
    rollback = blocking(AsyncClient.rollback)
    get = blocking(AsyncClient.get)
    history = blocking(AsyncClient.history)
    list_documents = blocking(AsyncClient.list_documents)
    watch = _subscribing(AsyncClient.watch, BlockingWatch)
    mirror = _subscribing(AsyncClient.mirror, BlockingMirror)

    send = blocking(AsyncClient.send)
    subscribe = _subscribing(AsyncClient.subscribe, BlockingMessages)
    ack = blocking(AsyncClient.ack)
    leave = blocking(AsyncClient.leave)
    who = blocking(AsyncClient.who)
    list_rooms = blocking(AsyncClient.list_rooms)

    settings = blocking(AsyncClient.settings)
    nodes = blocking(AsyncClient.nodes)
    transfer_leader = blocking(AsyncClient.transfer_leader)
    backup = blocking(AsyncClient.backup)
    create_token = blocking(AsyncClient.create_token)
    list_tokens = blocking(AsyncClient.list_tokens)
    revoke_token = blocking(AsyncClient.revoke_token)
