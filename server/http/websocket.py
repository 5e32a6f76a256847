"""The WebSocket at /ws: the socket itself, and the hello."""

import asyncio
import contextlib

from aiohttp import WSCloseCode, WSMsgType, web

from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.server.http import ws_requests
from raftcast.server.http.frames import error_frame, frame
from raftcast.server.http.ws_conversation import Conversation
from raftcast.server.http.ws_requests import FrameId, Hello
from raftcast.server.live_session import LiveSession, authenticate
from raftcast.server.node import Node

CLOSE_UNAUTHENTICATED = 4401
_PING_SECONDS = 60.0  # Frees the socket of a client whose machine has vanished.
_HELLO_CHARS = 4 * limits.KIB
_CLOSE_SECONDS = 2.0


async def serve_websocket(node: Node, request: web.Request) -> web.StreamResponse:
    # Compression would be work for each subscriber, where the frames are now made once for all.
    socket = web.WebSocketResponse(
        max_msg_size=limits.MAX_FRAME_BYTES + 1,  # aiohttp refuses a frame of exactly this size.
        compress=False,
        heartbeat=_PING_SECONDS,
    )
    try:
        await socket.prepare(request)
    except ConnectionError:  # The client has left, as after this node was suspended.
        return web.Response()
    with contextlib.suppress(ConnectionError):
        await _Client(node, socket).serve()
    return socket


class _Client:
    def __init__(self, node: Node, socket: web.WebSocketResponse) -> None:
        self._node, self._socket = node, socket
        self._hello_id: FrameId = None

    async def serve(self) -> None:
        try:
            hello = await self._wait_for_hello()
            principal = await authenticate(self._node, hello.token)
            with contextlib.closing(LiveSession(self._node, principal, positions={})) as session:
                await self._converse(session, hello)
        except ConnectionError:
            raise
        except Exception as error:
            await self._close_with(as_client_error(error))

    async def _wait_for_hello(self) -> Hello:
        try:
            async with asyncio.timeout(limits.HELLO_SECONDS):
                while True:
                    data, self._hello_id = await self._receive(), None
                    try:
                        if len(data) > _HELLO_CHARS:  # Bounds the work before authentication.
                            raise Unauthenticated("the first frame must be a hello, under 4 KiB")
                        fields, self._hello_id = ws_requests.read_frame(data)
                        if fields.text("type") != "hello":
                            raise Unauthenticated("the first frame must be a hello")
                        return ws_requests.hello(fields)
                    except RaftcastError as error:
                        await self._send(error_frame(error, self._hello_id))
                        await asyncio.sleep(0)  # Frames already buffered would never yield.
        except TimeoutError:
            self._hello_id = None
            raise Unauthenticated(f"no hello came within {limits.HELLO_SECONDS:g} s") from None

    async def _converse(self, session: LiveSession, hello: Hello) -> None:
        welcome, principal = self._node.welcome(), session.principal
        fields = {
            "id": self._hello_id,
            "identity": {"id": principal.identity, "displayName": principal.display_name},
            "epoch": welcome.epoch,
            "keepaliveMs": welcome.keepalive_ms,
        }
        self._hello_id = None
        session.mark_online()
        conversation = Conversation(session, hello)
        await self._send(frame("welcome", fields))

        async def write(outgoing: list[Outgoing]) -> None:
            frames, deliveries = conversation.render(outgoing)
            for text in frames:
                await self._send(text)
            conversation.written(deliveries)

        async def read() -> None:
            try:
                while True:
                    conversation.receive(await self._receive())
                    await session.wait_for_capacity()
            except ConnectionError:
                session.close()
            except Exception as error:
                session.close(as_client_error(error))

        reader = asyncio.create_task(read())
        try:
            await session.pump(write, is_done=lambda: False)
        finally:
            reader.cancel()
            await asyncio.wait([reader])  # Closing reads the socket too.

    async def _receive(self) -> str | bytes:
        message = await self._socket.receive()
        if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            raise ConnectionError
        data: str | bytes = message.data
        return data

    async def _send(self, text: bytes) -> None:
        await self._socket.send_frame(text, WSMsgType.TEXT)

    async def _close_with(self, error: RaftcastError) -> None:
        if isinstance(error, Unauthenticated):
            last = frame("auth_error", {"id": self._hello_id, "reason": str(error)})
            code = CLOSE_UNAUTHENTICATED
        else:
            last = error_frame(error, self._hello_id)
            is_temporary = isinstance(error, Unavailable)
            code = WSCloseCode.TRY_AGAIN_LATER if is_temporary else WSCloseCode.INTERNAL_ERROR
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._send(last)
                await self._socket.close(code=code)
