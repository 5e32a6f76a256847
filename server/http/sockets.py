"""What both WebSockets share. A session's turn writes straight to the socket, with no task."""

import asyncio
import contextlib
import math
import struct
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from raftcast.access.authenticator import Principal
from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable
from raftcast.delivery.pacer import SLICE_SECONDS
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.server.node import Node
from raftcast.server.session import Session

CLOSE_UNAUTHENTICATED = 4401
_PING_SECONDS = 60.0  # Frees the socket of a client whose machine has vanished.
_CLOSE_SECONDS = 2.0


def framed(payload: bytes, opcode: int) -> bytes:
    """A whole, unmasked message (RFC 6455, section 5.2). aiohttp sends one only from a task."""
    if (size := len(payload)) < 126:
        return struct.pack("!BB", 0x80 | opcode, size) + payload
    if size < 2**16:
        return struct.pack("!BBH", 0x80 | opcode, 126, size) + payload
    return struct.pack("!BBQ", 0x80 | opcode, 127, size) + payload


async def accept(request: web.Request) -> web.WebSocketResponse:
    # Compression would be work for each subscriber, where the frames are now made once for all.
    socket = web.WebSocketResponse(
        max_msg_size=limits.MAX_FRAME_BYTES + 1,  # aiohttp refuses a frame of exactly this size.
        compress=False,
        heartbeat=_PING_SECONDS,
    )
    await socket.prepare(request)
    return socket


async def receive(socket: web.WebSocketResponse) -> str | bytes:
    message = await socket.receive()
    if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
        raise ConnectionError
    data: str | bytes = message.data
    return data


async def close_with(
    socket: web.WebSocketResponse, error: RaftcastError, last: bytes, opcode: WSMsgType
) -> None:
    code: int = WSCloseCode.INTERNAL_ERROR
    if isinstance(error, Unauthenticated | Unavailable):
        is_temporary = isinstance(error, Unavailable)
        code = WSCloseCode.TRY_AGAIN_LATER if is_temporary else CLOSE_UNAUTHENTICATED
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await socket.send_frame(last, opcode)
            await socket.close(code=code)


class SocketWriter:
    """Writes for the sessions that have answers, in one callback for all of them."""

    def __init__(self) -> None:
        self._due: deque[SocketSession] = deque()
        self._is_scheduled = False

    def add(self, session: "SocketSession") -> None:
        self._due.append(session)
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._write_some)

    def _write_some(self) -> None:
        due, deadline = self._due, time.monotonic() + SLICE_SECONDS
        while due and time.monotonic() < deadline:
            due.popleft().write()
        if due:
            asyncio.get_running_loop().call_soon(self._write_some)
        else:
            self._is_scheduled = False


class SocketSession(Session):
    """`encode` gives a frame's bytes for the wire, and `after_write` runs once those are taken."""

    encode: Callable[[list[Outgoing]], bytes]
    after_write: Callable[[], None] | None = None

    def __init__(
        self,
        node: Node,
        principal: Principal,
        request: web.Request,
        socket: web.WebSocketResponse,
        writer: SocketWriter,
        credit: float = math.inf,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self._request, self._socket, self._writer = request, socket, writer
        self._protocol, self._task = request.protocol, asyncio.current_task()
        self._draining: asyncio.Task[None] | None = None
        self._capacity: asyncio.Future[None] | None = None
        self._is_reading = False
        super().__init__(node, principal, self._on_turn, credit, positions)
        self.connection.write_now = self.write

    async def read(self, handle: Callable[[str | bytes], None]) -> None:
        """Until the client leaves. Raises the error that ends the session before that."""
        try:
            self._is_reading = True
            while not self.connection.error:
                handle(await receive(self._socket))
                while not (self.has_capacity or self.connection.error):
                    self._capacity = asyncio.get_running_loop().create_future()
                    await self._capacity
        except asyncio.CancelledError:
            assert self._task
            if self._is_reading or self._task.uncancel():  # It was not `_on_turn` alone.
                raise
        finally:
            self._is_reading = False
            if self._draining:
                self._draining.cancel()
        assert self.connection.error
        raise self.connection.error

    def write(self) -> None:
        connection, transport = self.connection, self._protocol.transport
        if connection.error:
            return
        if transport is None or transport.is_closing() or self._socket.closed:
            self.close()
            return
        try:
            if (frame := connection.take_frame()) is not None:
                transport.write(self.encode(frame))
        except Exception as error:
            self.close(as_client_error(error))
            return
        if self._protocol.writing_paused:
            self._draining = asyncio.create_task(self._drain())
        else:
            self._written()

    async def _drain(self) -> None:
        try:
            await self._request.writer.drain()
        except ConnectionError:
            self.close()
        else:
            self._written()

    def _written(self) -> None:
        if self.after_write:
            self.after_write()
        self.connection.written()
        if self._capacity and not self._capacity.done():
            self._capacity.set_result(None)

    def _on_turn(self) -> None:
        if not self.connection.error:
            self._writer.add(self)
        elif self._is_reading and self._task and self._task is not asyncio.current_task():
            self._is_reading = False
            self._task.cancel()
