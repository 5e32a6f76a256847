"""The WebSocket at /ws: the socket itself, and the hello."""

import asyncio
import contextlib

from aiohttp import WSMsgType, web

from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unauthenticated
from raftcast.delivery.subscription import as_client_error
from raftcast.server.http import ws_requests
from raftcast.server.http.frames import error_frame, frame
from raftcast.server.http.holding import LIVENESS, serving
from raftcast.server.http.socket_groups import SocketGroups
from raftcast.server.http.sockets import SocketSession, accept, close_with, receive
from raftcast.server.http.ws_conversation import Conversation
from raftcast.server.http.ws_requests import FrameId, Hello
from raftcast.server.live_session import authenticate
from raftcast.server.node import Node

_HELLO_CHARS = 4 * limits.KIB


class JsonSockets:
    def __init__(self, node: Node) -> None:
        self.node, self.groups = node, SocketGroups(node)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        try:
            socket = await accept(request)
        except ConnectionError:  # The client has left, as after this node was suspended.
            return web.Response()
        with contextlib.suppress(ConnectionError):
            await _Client(self, request, socket).serve()
        return socket


class _Client:
    def __init__(
        self, sockets: JsonSockets, request: web.Request, socket: web.WebSocketResponse
    ) -> None:
        self._sockets, self._request, self._socket = sockets, request, socket
        self._hello_id: FrameId = None

    async def serve(self) -> None:
        node = self._sockets.node
        try:
            hello = await self._wait_for_hello()
            principal = await authenticate(node, hello.token)
            session = SocketSession(node, principal, self._request, self._socket, positions={})
            with serving(self._request, session):
                await self._send(self._welcome(session))
                self._request.app[LIVENESS].follow(session, session.silence)
                if not (transport := self._request.transport):
                    raise ConnectionError
                conversation = Conversation(session, hello, self._sockets.groups, transport)
                session.encoder = conversation
                await session.read(conversation.receive)
        except ConnectionError:
            raise
        except Exception as error:
            await self._close_with(as_client_error(error))

    async def _wait_for_hello(self) -> Hello:
        try:
            async with asyncio.timeout(limits.HELLO_SECONDS):
                while True:
                    data, self._hello_id = await receive(self._socket), None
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

    def _welcome(self, session: SocketSession) -> bytes:
        welcome, principal = session.node.welcome(), session.principal
        fields = {
            "id": self._hello_id,
            "identity": {"id": principal.identity, "displayName": principal.display_name},
            "epoch": welcome.epoch,
            "keepaliveMs": welcome.keepalive_ms,
        }
        self._hello_id = None
        session.mark_online()
        return frame("welcome", fields)

    async def _send(self, text: bytes) -> None:
        await self._socket.send_frame(text, WSMsgType.TEXT)

    async def _close_with(self, error: RaftcastError) -> None:
        last = error_frame(error, self._hello_id)
        if isinstance(error, Unauthenticated):
            last = frame("auth_error", {"id": self._hello_id, "reason": str(error)})
        await close_with(self._socket, error, last, WSMsgType.TEXT)
