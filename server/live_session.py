"""A Session for a transport that runs on asyncio."""

import asyncio
import math
import urllib.parse
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from raftcast.access.authenticator import Principal, UnknownTokenError
from raftcast.cluster.proposals import Outcomes
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable, error_from_code
from raftcast.core.steps import Steps
from raftcast.delivery.accounts import UNSENT_BYTES, NoRoom, Resource
from raftcast.delivery.subscription import END, ERROR, Outgoing
from raftcast.protos.session_pb2 import Error, Request
from raftcast.server.node import Node
from raftcast.server.session import Session

T = TypeVar("T")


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


class AsyncSession(Session):
    """It waits on bare futures, since an asyncio.Event costs a kilobyte."""

    __slots__ = ("_capacity",)

    def __init__(
        self,
        node: Node,
        principal: Principal,
        wake: Callable[[], None],
        credit: float,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self._capacity: asyncio.Future[None] | None = None
        super().__init__(node, principal, wake, credit, positions)

    async def work(self, steps: Steps[T], size: int) -> T:
        """See `take`."""
        future: asyncio.Future[T | Exception] = asyncio.get_running_loop().create_future()
        self.take(steps, size, lambda result: None if future.done() else future.set_result(result))
        if isinstance(result := await future, Exception):
            raise result
        return result

    async def wait_for_capacity(self) -> None:
        while not (self.has_capacity or self.connection.error):
            self._capacity = asyncio.get_running_loop().create_future()
            await self._capacity

    def written(self) -> None:
        self.connection.written()
        if self._capacity and not self._capacity.done():
            self._capacity.set_result(None)

    def take_socket(self, resource: Resource) -> None:
        try:
            self.account.take(resource)
        except NoRoom as error:
            raise Unavailable(str(error)) from None


class LiveSession(AsyncSession):
    """For a transport that writes from a task."""

    def __init__(self, node: Node, principal: Principal, credit: float = math.inf) -> None:
        self._loop = asyncio.get_running_loop()
        self._turn: asyncio.Future[list[Outgoing] | None] = self._loop.create_future()
        super().__init__(node, principal, self._on_turn, credit)

    async def pump(
        self, write: Callable[[list[Outgoing]], Awaitable[None]], is_done: Callable[[], bool]
    ) -> None:
        """Write a frame at each turn until done. Raises the error that closes the session."""
        while self._turn.done() or not (self.connection.error or is_done()):
            frame, self._turn = await self._turn, self._loop.create_future()
            if frame is not None:
                await self.write(write(frame), sum([len(body) for _, _, body in frame]))
            self.written()
        if self.connection.error:
            raise self.connection.error

    async def write(self, writing: Awaitable[None], size: int) -> None:
        self.account.add(UNSENT_BYTES, size)
        try:
            await writing
        finally:
            self.account.release(UNSENT_BYTES, size)

    async def ask(self, request: Request) -> bytes:
        """For a session that carries one call at a time. Return the answer, or raise it."""
        answers: list[Outgoing] = []

        async def keep(frame: list[Outgoing]) -> None:
            answers.extend(frame)

        await self._submit(request)
        try:
            await self.pump(keep, lambda: bool(answers))
        except RaftcastError:
            if not answers:
                raise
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
        await self._submit(request)
        await self.pump(write_each, lambda: self.is_idle)

    async def _submit(self, request: Request) -> None:
        size = len(request.call.request)
        await self.work(self.handle_in_steps([request], size), size)

    def _on_turn(self) -> None:
        """The frame is made now, so that its cost is charged to this turn."""
        if not self._turn.done():
            self._turn.set_result(None if self.connection.error else self.connection.take_frame())
