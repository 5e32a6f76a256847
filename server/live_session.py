"""A Session for a transport that runs on asyncio."""

import asyncio
import math
import urllib.parse
from collections.abc import Awaitable, Callable
from typing import Any

from raftcast.access.authenticator import Principal, UnknownTokenError
from raftcast.cluster.proposals import Outcomes
from raftcast.core.errors import RaftcastError, Unauthenticated, error_from_code
from raftcast.delivery.subscription import END, ERROR, Outgoing
from raftcast.protos.session_pb2 import Error, Request
from raftcast.server.node import Node
from raftcast.server.session import Session


def bearer_secret(authorization: str) -> str:
    """Percent-encoding lets a name in any script be the token when there is no authentication."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("authorization must be 'Bearer TOKEN'")
    return urllib.parse.unquote(token.strip().encode(errors="replace"))


def body_or_error(outgoing: Outgoing) -> bytes:
    _, kind, body = outgoing
    if kind == ERROR:
        error = Error.FromString(body)
        raise error_from_code(error.code, error.reason)
    return body


async def barrier(node: Node) -> None:
    """Wait until the node has applied every write that was acknowledged before now."""
    results: asyncio.Queue[Outcomes | RaftcastError] = asyncio.Queue(1)
    node.replica.propose([], results.put_nowait)
    if isinstance(result := await results.get(), RaftcastError):
        raise result


async def authenticate(node: Node, secret: str | None) -> Principal:
    """A token that was made a moment ago, on another node, works here too."""
    try:
        return node.authenticator.identify(secret)
    except UnknownTokenError:
        pass
    await barrier(node)
    return node.authenticator.identify(secret)


class LiveSession(Session):
    """It waits on bare futures, since an asyncio.Event costs a kilobyte."""

    def __init__(
        self,
        node: Node,
        principal: Principal,
        credit: float = math.inf,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._turn: asyncio.Future[None] = self._loop.create_future()
        self._capacity: asyncio.Future[None] | None = None
        super().__init__(node, principal, self._on_turn, credit, positions)

    async def pump(
        self, write: Callable[[list[Outgoing]], Awaitable[None]], is_done: Callable[[], bool]
    ) -> None:
        """Write a frame at each turn until done. Raises the error that closes the session."""
        while self.connection.error or not is_done():
            await self._turn
            self._turn = self._loop.create_future()
            if (frame := self.connection.take_frame()) is not None:
                await write(frame)
            self.connection.written()
            if self._capacity and not self._capacity.done():
                self._capacity.set_result(None)

    async def ask(self, request: Request) -> bytes:
        """For a session that carries one call at a time. Return the answer, or raise it."""
        answers: list[Outgoing] = []

        async def keep(frame: list[Outgoing]) -> None:
            answers.extend(frame)

        self.handle([request])
        await self.pump(keep, lambda: bool(answers))
        return body_or_error(answers[0])

    async def follow(
        self, request: Request, write: Callable[[bytes | None], Awaitable[None]]
    ) -> None:
        """For a session that carries one stream. `write` gets None for a keepalive."""

        async def write_each(frame: list[Outgoing]) -> None:
            for outgoing in frame:
                if outgoing[1] != END:
                    await write(body_or_error(outgoing))
            if not frame:
                await write(None)

        self.mark_online()
        self.handle([request])
        await self.pump(write_each, lambda: self.is_idle)

    async def wait_for_capacity(self) -> None:
        while not self.has_capacity:
            self._capacity = self._loop.create_future()
            await self._capacity

    def _on_turn(self) -> None:
        if not self._turn.done():
            self._turn.set_result(None)
