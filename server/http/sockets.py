"""What both WebSockets share. A session's turn writes straight to the socket, with no task."""

import asyncio
import contextlib
import math
import struct
from collections.abc import Callable
from typing import Any, Protocol

from aiohttp import WSCloseCode, WSMsgType, web

from raftcast.access.authenticator import Principal
from raftcast.core import limits
from raftcast.core.acceptor import descriptor_of
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable
from raftcast.core.steps import Steps
from raftcast.delivery.accounts import UNSENT_BYTES
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.server.live_session import AsyncSession
from raftcast.server.liveness import PING_AFTER_SECONDS, quiet_seconds
from raftcast.server.node import Node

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


class TextMessages:
    """Sockets that are in step get the same texts one after another, so they are framed once."""

    def __init__(self) -> None:
        self._texts: list[bytes] = []
        self._messages = b""

    def of(self, texts: list[bytes]) -> bytes:
        if texts != self._texts:
            self._texts = texts
            self._messages = b"".join(framed(text, WSMsgType.TEXT) for text in texts)
        return self._messages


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


class Encoder(Protocol):
    def encode(self, frame: list[Outgoing], /) -> bytes:
        """Its bytes for the wire."""

    def written(self) -> None:
        """The socket has taken those."""


class SocketSession(AsyncSession):
    __slots__ = (
        "_draining",
        "_is_reading",
        "_protocol",
        "_request",
        "_socket",
        "_task",
        "_writes",
        "encoder",
    )
    encoder: Encoder

    def __init__(
        self,
        node: Node,
        principal: Principal,
        request: web.Request,
        socket: web.WebSocketResponse,
        credit: float = math.inf,
        positions: dict[str, Any] | None = None,
    ) -> None:
        self._request, self._socket = request, socket
        self._protocol, self._task = request.protocol, asyncio.current_task()
        self._draining: asyncio.Task[None] | None = None
        self._is_reading, self._writes = False, node.hub.pacer.writes
        super().__init__(node, principal, self._on_turn, credit, positions)

    async def read(self, handle: Callable[[str | bytes], Steps[None]]) -> None:
        """Until the client leaves. Raises the error that ends the session before that."""
        try:
            self._is_reading = True
            while not self.connection.error:
                data, self.connection.is_unread = await receive(self._socket), True
                await self.work(handle(data), len(data))
                del data  # Or an idle socket would keep its last frame.
                await self.wait_for_capacity()
                self.connection.is_unread = False
        except asyncio.CancelledError:
            assert self._task
            if self._is_reading or self._task.uncancel():  # It was not `_stop_reading` alone.
                raise
        finally:
            self._is_reading = False
            if self._draining and self._draining.cancel() and self._protocol.transport:
                self._protocol.transport.abort()  # Closing would keep what it has yet to take.
        assert self.connection.error
        raise self.connection.error

    async def silence(self) -> float:
        """It pings a client that has been quiet, and waits for no answer."""
        transport = self._protocol.transport
        if self.connection.is_unread and self.connection.writing_since is None:
            return 0.0  # It is the node that is not reading.
        seconds = quiet_seconds(descriptor_of(transport))[1]
        is_open = transport and not (transport.is_closing() or self._socket.closed)
        if transport and is_open and self._is_online and seconds >= PING_AFTER_SECONDS:
            transport.write(framed(b"", WSMsgType.PING))
        return seconds

    def _on_turn(self) -> None:
        connection, transport = self.connection, self._protocol.transport
        if connection.error:
            self._stop_reading()
            return
        if transport is None or transport.is_closing() or self._socket.closed:
            self.close()
            return
        try:
            if (frame := connection.take_frame()) is not None:
                self._writes.write(transport, self.encoder.encode(frame))
        except Exception as error:
            self.close(as_client_error(error))
            return
        if self._protocol.writing_paused:
            self.account.add(UNSENT_BYTES, size := transport.get_write_buffer_size())
            self._draining = asyncio.create_task(self._drain())
            self._draining.add_done_callback(lambda _: self.account.release(UNSENT_BYTES, size))
        else:
            self.encoder.written()
            self.written()

    async def _drain(self) -> None:
        try:
            await self._request.writer.drain()
        except ConnectionError:
            self.close()
        else:
            self.encoder.written()
            self.written()

    def _stop_reading(self) -> None:
        if self._is_reading and self._task and self._task is not asyncio.current_task():
            self._is_reading = False
            self._task.cancel()
