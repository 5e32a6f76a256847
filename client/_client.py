"""The asyncio client."""

from typing import Self

from raftcast.client._admin import AdminCalls
from raftcast.client._documents import DocumentCalls
from raftcast.client._rooms import RoomCalls


class AsyncClient(DocumentCalls, RoomCalls, AdminCalls):
    """A connection to a cluster that moves to another node when its own fails.

    `endpoints` are gRPC addresses, tried in order. With `discover`, the addresses that the nodes
    advertise are tried after them. `ca`, the file of an authority to trust, turns TLS on. `timeout`
    bounds each call, retries included. `on_error` hears of gaps and of trouble in the background,
    which are otherwise logged.
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
