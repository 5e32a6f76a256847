"""A Session for a transport that runs on asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from raftcast.access.gate import Principal, UnknownTokenError
from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import RaftcastError
from raftcast.delivery.subscription import Outgoing
from raftcast.server.node import Node
from raftcast.server.plans import Caller
from raftcast.server.session import Session


async def authenticate(node: Node, secret: str | None) -> Principal:
    """A token that was made a moment ago, on another node, works here too."""
    try:
        return node.gate.identify(secret)
    except UnknownTokenError:
        pass
    barrier: asyncio.Queue[Sequence[Outcome] | RaftcastError] = asyncio.Queue(1)
    node.replica.propose([], barrier.put_nowait)
    if isinstance(result := await barrier.get(), RaftcastError):
        raise result
    return node.gate.identify(secret)


class LiveSession(Session):
    def __init__(self, caller: Caller, credit: float) -> None:
        self._turn, self._written = asyncio.Event(), asyncio.Event()
        super().__init__(caller, self._turn.set, credit)

    async def pump(
        self, write: Callable[[list[Outgoing]], Awaitable[None]], is_done: Callable[[], bool]
    ) -> None:
        """Write a frame at each turn until done. Raises the error that closes the session."""
        while self.connection.error or not is_done():
            await self._turn.wait()
            self._turn.clear()
            if (frame := self.connection.take_frame()) is not None:
                await write(frame)
            self.connection.written()
            self._written.set()

    async def wait_for_room(self) -> None:
        while not self.has_room:
            self._written.clear()
            await self._written.wait()
