"""The asyncio client."""

from typing import Self

from raftcast.client._admin import AdminCalls
from raftcast.client._content import ContentCalls
from raftcast.client._documents import DocumentCalls
from raftcast.client._locks import LockCalls
from raftcast.client._publishing import PublishingCalls
from raftcast.client._queues import QueueCalls


class AsyncClient(PublishingCalls, DocumentCalls, ContentCalls, QueueCalls, LockCalls, AdminCalls):
    """An asyncio connection to a cluster, which fails over to another node when its own fails.

    It connects at the first call. A call is retried until its timeout, and then raises
    `Unavailable`. A write may still have happened then: repeat it with the error's
    `idempotency_key`, and it takes effect once. Every error from a node is a `RaftcastError`.

    Args:
        endpoints: The nodes to try, in order, in a list or joined by commas. HOST:PORT is gRPC.
            ws://HOST:PORT and wss://HOST:PORT are a WebSocket on the HTTP port.
        token: The token's secret or, on a cluster without authentication, the name to use.
        ca: The PEM file of a certificate authority to trust. It turns TLS on for gRPC.
        timeout: The default for each call, in seconds, retries included. At most 300.
        discover: Also try the addresses that the nodes advertise, after `endpoints`.
        spread: Choose among all those nodes at random, and return to that choice after a restart.
        on_error: Called with gaps, outages and other background errors. By default they are logged.
            It may be async, and then runs in a task of its own and may use the client.

    Example:
        async with AsyncClient("127.0.0.1:7401,127.0.0.1:7402", token="alice") as client:
            await client.publish("shop", "prod", {"db.pool": 20})
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
