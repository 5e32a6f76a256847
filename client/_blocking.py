"""The client for programs without asyncio. Each call runs AsyncClient's on a background thread."""

import os
import weakref
from collections.abc import Callable, Iterable
from typing import Self

from raftcast.client._admin import BlockingAdminCalls
from raftcast.client._background import BACKGROUND
from raftcast.client._client import AsyncClient
from raftcast.client._documents import BlockingDocumentCalls
from raftcast.client._rooms import BlockingRoomCalls
from raftcast.core.errors import RaftcastError
from raftcast.core.limits import DEFAULT_TIMEOUT_SECONDS


class Client(BlockingDocumentCalls, BlockingRoomCalls, BlockingAdminCalls):
    """AsyncClient's methods, blocking. Any number of threads may share one.

    It may be made before a fork, but must first be used after it. `on_error` runs on the
    background thread, and so must neither block nor call the client.
    """

    _inner: AsyncClient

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
