"""The client for programs without asyncio. Each call runs AsyncClient's on a background thread."""

import os
import weakref
from collections.abc import Iterable
from typing import Self

from raftcast.client._admin import BlockingAdminCalls
from raftcast.client._background import BACKGROUND
from raftcast.client._client import AsyncClient
from raftcast.client._content import BlockingContentCalls
from raftcast.client._documents import BlockingDocumentCalls
from raftcast.client._locks import BlockingLockCalls
from raftcast.client._messaging import BlockingMessageCalls
from raftcast.client._notices import OnError
from raftcast.client._publishing import BlockingPublishingCalls
from raftcast.client._queues import BlockingQueueCalls
from raftcast.client._rooms import BlockingRoomCalls
from raftcast.core.limits import DEFAULT_TIMEOUT_SECONDS


class Client(
    BlockingPublishingCalls,
    BlockingDocumentCalls,
    BlockingContentCalls,
    BlockingRoomCalls,
    BlockingMessageCalls,
    BlockingQueueCalls,
    BlockingLockCalls,
    BlockingAdminCalls,
):
    """`AsyncClient` for programs without asyncio. Any number of threads may share one.

    Its methods are the same, and their examples apply without `await` and `async`. It may be
    created before a fork, but its first call must come after the fork.

    Args:
        endpoints: The nodes to try, in order, in a list or joined by commas. HOST:PORT is gRPC.
            ws://HOST:PORT and wss://HOST:PORT are a WebSocket on the HTTP port.
        token: The token's secret or, on a cluster without authentication, the name to use.
        ca: The PEM file of a certificate authority to trust. It turns TLS on for gRPC.
        timeout: The default for each call, in seconds, retries included. At most 300.
        discover: Also try the addresses that the nodes advertise, after `endpoints`.
        spread: Choose among all those nodes at random, and return to that choice after a restart.
        on_error: Called with gaps, outages and other background errors. By default they are logged.
            It runs on the client's thread, so it must not block, and can only close things.

    Example:
        with Client("127.0.0.1:7401,127.0.0.1:7402", token="alice") as client:
            client.publish("shop", "prod", {"db.pool": 20})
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
        spread: bool = False,
        on_error: OnError | None = None,
    ) -> None:
        self._inner = AsyncClient(
            endpoints,
            token=token,
            ca=ca,
            timeout=timeout,
            discover=discover,
            spread=spread,
            on_error=on_error,
        )
        BACKGROUND.clients.add(self._inner)
        weakref.finalize(self, BACKGROUND.close_soon, self._inner).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect, as `AsyncClient.close` does. The end of a `with` block calls this.

        Example:
            client.close()
        """
        BACKGROUND.close(self._inner)
