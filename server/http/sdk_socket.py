"""The WebSocket at /v1/session: the frames of session.proto, one in each binary message."""

from aiohttp import WSMsgType, web

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.steps import Steps
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.server.http.holding import LIVENESS, serving
from raftcast.server.http.sockets import SocketSession, accept, close_with, framed
from raftcast.server.live_session import authenticate, bearer_secret
from raftcast.server.node import Node
from raftcast.server.session_frames import FrameEncoder, error_frame, welcome_frame

PATH = "/v1/session"


class SdkSockets:
    def __init__(self, node: Node) -> None:
        self._node, self._encoder = node, FrameEncoder()
        self._payload, self._message = b"", framed(b"", WSMsgType.BINARY)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        try:
            socket = await accept(request)
        except ConnectionError:  # The client has left, as after this node was suspended.
            return web.Response()
        try:
            await self._converse(request, socket)
        except ConnectionError:
            pass
        except Exception as error:
            known = as_client_error(error)
            await close_with(socket, known, error_frame(known), WSMsgType.BINARY)
        return socket

    async def _converse(self, request: web.Request, socket: web.WebSocketResponse) -> None:
        node, header = self._node, request.headers.get("Authorization")
        principal = await authenticate(node, None if header is None else bearer_secret(header))
        session = SocketSession(node, principal, request, socket, limits.CREDIT_BYTES)
        session.encoder = self

        def handle(data: str | bytes) -> Steps[None]:
            if isinstance(data, str):
                raise ValidationError(f"frames at {PATH} are binary; JSON frames go to /ws")
            return session.handle_frame(data)

        with serving(request, session):
            # Without a welcome it is for the calls that work without a quorum.
            if request.query.get("welcome") != "false":
                await socket.send_bytes(welcome_frame(session))
                request.app[LIVENESS].follow(session, session.silence)
            await session.read(handle)

    def encode(self, frame: list[Outgoing]) -> bytes:
        if (payload := self._encoder.encode(frame)) is not self._payload:
            self._payload, self._message = payload, framed(payload, WSMsgType.BINARY)
        return self._message

    def written(self) -> None:
        pass
