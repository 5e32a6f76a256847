"""Streams and calls over a binary WebSocket, which costs far less for each frame than gRPC."""

import asyncio
import functools
import logging
import os
import ssl
from collections.abc import AsyncGenerator, Callable

import picows

from raftcast.client._endpoints import Endpoint
from raftcast.client._proxies import websocket_proxy
from raftcast.client._stream import PING_SECONDS, Stream, TlsMismatch
from raftcast.core import limits
from raftcast.core.errors import NO_TOKEN, Unauthenticated, Unavailable, error_from_code
from raftcast.core.rpcs import Rpc
from raftcast.protos.session_pb2 import ClientFrame, Request
from raftcast.protos.views_pb2 import ResponseView, ServerFrameView

_PATH = "/v1/session"
_BINARY, _CONTINUATION = picows.WSMsgType.BINARY, picows.WSMsgType.CONTINUATION
# By OpenSSL's number for a failed verification.
_CERTIFICATE_ERRORS = {
    9: "its certificate is not valid yet",
    10: "its certificate has expired",
    62: "its certificate does not name this host",
    64: "its certificate does not name this host",
}
# What a status in place of the upgrade usually means. A round number stands for its whole class.
_REFUSALS = {
    200: "it is not a Raftcast node, or a proxy does not pass WebSocket upgrades",
    300: "redirects are not followed, so give the address itself",
    400: "a proxy may not be passing WebSocket upgrades",
    401: "a proxy wants a login of its own",
    403: "a proxy refused, or a node without authentication was sent a Host that is not loopback",
    404: "the endpoint should have no path but a proxy's, which the proxy must strip; "
    "a node of the first release takes only gRPC",
    500: "a proxy cannot reach the node",
}

# The SDK reports every failure itself.
_library_log = logging.getLogger("raftcast.client.websocket")
_library_log.setLevel(logging.CRITICAL)


class WebSocketTransport:
    """Without an authority to trust, wss:// uses the system's."""

    def __init__(self, authorization: str | None, authority: bytes | None) -> None:
        self.headers = {"Authorization": authorization} if authorization else {}
        self.authority = authority

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        text = self.authority.decode("ascii", "ignore") if self.authority else None
        context = ssl.create_default_context(cadata=text)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # gRPC takes the same certificates.
        return context

    async def responses(
        self, endpoint: Endpoint, rpc: Rpc, request: bytes, silence_seconds: float
    ) -> AsyncGenerator[bytes, None]:
        """One call, on a socket of its own. The call's credit bounds the queue."""
        framed = rpc.as_call(request)
        outbox, inbox = [framed], asyncio.Queue[ResponseView | None]()

        def receive(frame: ServerFrameView) -> None:
            for response in frame.responses:
                inbox.put_nowait(response)

        def next_frame() -> bytes | None:
            return ClientFrame(requests=[outbox.pop(0)]).SerializeToString() if outbox else None

        stream = WebSocketStream(self, endpoint, receive, next_frame, query="?welcome=false")
        running = asyncio.create_task(stream.run(silence_seconds))
        running.add_done_callback(lambda _: inbox.put_nowait(None))
        try:
            while (response := await inbox.get()) is not None:
                if response.HasField("error"):
                    raise error_from_code(response.error.code, response.error.reason)
                if response.HasField("end"):
                    return
                yield response.result
                if not rpc.is_stream:
                    return
                outbox.append(Request(id=framed.id, credit=len(response.result)))
                stream.wake()
            raise stream.ended.result()
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)


class _Listener(picows.WSListener):
    def __init__(self, stream: "WebSocketStream") -> None:
        self._stream = stream
        self._fragments = bytearray()  # A proxy may split a message.

    def on_ws_connected(self, transport: picows.WSTransport) -> None:
        self._stream.on_connected(transport)

    def on_ws_frame(self, transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        kind = frame.msg_type
        # A busy node reads no pings, and sends keepalives instead.
        transport.notify_user_specific_pong_received()
        if kind == _BINARY and frame.fin:
            self._stream._on_data(frame.get_payload_as_bytes())
        elif kind in (_BINARY, _CONTINUATION):
            self._fragments += frame.get_payload_as_bytes()
            if len(self._fragments) > limits.MAX_SESSION_FRAME_BYTES:
                transport.disconnect(graceful=False)
            elif frame.fin:
                data, self._fragments = bytes(self._fragments), bytearray()
                self._stream._on_data(data)
        elif kind == picows.WSMsgType.TEXT:
            self._stream.end(Unavailable("it is not a Raftcast node"))
        elif kind == picows.WSMsgType.CLOSE:
            self._stream.end(Unavailable("the node ended the stream"))

    def on_ws_disconnected(self, _transport: picows.WSTransport) -> None:
        self._stream.end(Unavailable("the connection was closed, or its pings went unanswered"))

    def pause_writing(self) -> None:
        self._stream.is_full = True

    def resume_writing(self) -> None:
        self._stream.is_full = False
        self._stream.wake()


class WebSocketStream(Stream):
    def __init__(
        self,
        transport: WebSocketTransport,
        endpoint: Endpoint,
        receive: Callable[[ServerFrameView], None],
        next_frame: Callable[[], bytes | None],
        query: str = "",
    ) -> None:
        super().__init__(receive, next_frame)
        self._transport, self._endpoint, self._url = (
            transport,
            endpoint,
            f"{endpoint}{_PATH}{query}",
        )
        self._socket: picows.WSTransport | None = None
        self._is_scheduled = self.is_full = False

    def wake(self) -> None:
        if not self._is_scheduled:  # Later, so that all the calls of this turn share a frame.
            self._is_scheduled = True
            self._loop.call_soon(self._write_all)

    def end(self, error: Exception) -> None:
        if self._transport.headers and str(error) == NO_TOKEN:
            error = Unauthenticated(
                f"a token was sent, but {self._endpoint} received none: "
                "a proxy may be dropping the Authorization header"
            )
        super().end(error)

    def on_connected(self, socket: picows.WSTransport) -> None:
        self._socket = socket
        if self.ended.done():
            socket.disconnect(graceful=False)
        self.wake()

    def _write_all(self) -> None:
        self._is_scheduled = False
        while self._socket and not self.is_full and not self.ended.done():
            if (frame := self._next_frame()) is None:
                return
            self._socket.send(_BINARY, frame)

    async def _carry(self) -> None:
        try:
            await picows.ws_connect(
                lambda: _Listener(self),
                self._url,
                ssl_context=self._transport.tls if self._endpoint.scheme == "wss" else None,
                extra_headers=self._transport.headers,
                proxy=websocket_proxy(self._endpoint.address),
                max_redirects=0,  # The token goes only where the user said.
                max_frame_size=limits.MAX_SESSION_FRAME_BYTES,
                enable_auto_ping=True,
                auto_ping_idle_timeout=PING_SECONDS,
                auto_ping_reply_timeout=PING_SECONDS,
                logger_name=_library_log,
            )
            if not self._socket:  # The library takes a close during the handshake for success.
                raise ConnectionResetError
        except Exception as error:  # Its proxy library has errors of its own.
            raise _as_unavailable(error, self._endpoint, self._transport) from None

    async def _close(self) -> None:
        if self._socket:
            self._socket.send_close(picows.WSCloseCode.OK)
            self._socket.disconnect(graceful=False)
            await asyncio.sleep(0)  # The loop closes the socket in its next turn.


def _as_unavailable(
    error: Exception, endpoint: Endpoint, transport: WebSocketTransport
) -> Unavailable:
    if isinstance(error, ssl.SSLCertVerificationError):
        unknown = "its certificate is not from the authority given"
        if not transport.authority:
            unknown = "this system does not trust its certificate, and no authority (--ca) is given"
        return TlsMismatch(_CERTIFICATE_ERRORS.get(error.verify_code, unknown))
    if isinstance(error, ssl.SSLError):
        return TlsMismatch("it does not use TLS, so write ws:// and give no authority")
    if isinstance(error, picows.WSInvalidURL | ValueError) and websocket_proxy(endpoint.address):
        return Unavailable("the proxy's URL cannot be used")  # The error would quote its password.
    if isinstance(error, picows.WSHandshakeError) and error.response:
        status = int(error.response.status)
        cause = _REFUSALS.get(status) or _REFUSALS.get(status // 100 * 100, "that is no upgrade")
        return Unavailable(f"it answered {status} at {endpoint.path}{_PATH}: {cause}")
    if isinstance(error, picows.WSError | ConnectionResetError):
        hint = ", or one with TLS (wss://)" * (endpoint.scheme == "ws")
        return Unavailable(f"it hung up, as a gRPC port does{hint}; give a node's HTTP port")
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return Unavailable(os.strerror(error.errno))
    return Unavailable(str(error) or type(error).__name__)
