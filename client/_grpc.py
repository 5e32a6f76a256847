"""Streams and calls over gRPC, and its failures as Raftcast errors."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from raftcast.client._stream import PING_SECONDS, Stream, TlsMismatch
from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unavailable, error_from_code
from raftcast.core.rpcs import Rpc
from raftcast.protos.views_pb2 import ServerFrameView

_CONNECT = "/raftcast.v1.SessionService/Connect"
_PING_MS = round(1000 * PING_SECONDS)
_OPTIONS = {
    # Otherwise a new channel inherits an old one's backoff, which grows to minutes.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_retries": 0,
    "grpc.max_receive_message_length": limits.MAX_SESSION_FRAME_BYTES,
    # BDP probing sends a ping after each isolated event, which doubles the event's cost.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": limits.FRAME_FILL_BYTES,
    "grpc.keepalive_time_ms": _PING_MS,
    "grpc.keepalive_timeout_ms": _PING_MS,
    "grpc.http2.ping_timeout_ms": _PING_MS,
    "grpc.http2.max_pings_without_data": 0,
}


# gRPC tells these apart only in its text.
_TLS_ERRORS = {
    "Hostname Verification Check failed": "its certificate does not name this host",
    "is not in peer certificate": "its certificate does not name this host",
    "certificate has expired": "its certificate has expired",
    "certificate is not yet valid": "its certificate is not valid yet",
    "CERTIFICATE_VERIFY_FAILED: ": "its certificate is not from the authority given",
    # An older gRPC gives no reason.
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not from the authority given, or has expired",
    "WRONG_VERSION_NUMBER": "it does not use TLS, so give no authority",
    "missing selected ALPN": "it is not a gRPC port; for an HTTP port, write wss://",
}


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """All of a process's loops share gRPC's one queue of events, and it logs two harmless cases:
    another loop took the event first, or the event is for a cancelled call of a closed loop.
    """
    is_harmless = record.exc_info and isinstance(record.exc_info[1], BlockingIOError | RuntimeError)
    return not (is_harmless and "PollerCompletionQueue._handle_events" in str(record.msg))


logging.getLogger("asyncio").addFilter(_is_worth_logging)


class GrpcTransport:
    """It uses TLS if there is an authority to trust."""

    def __init__(self, authorization: str | None, authority: bytes | None) -> None:
        self.metadata = (("authorization", authorization),) if authorization else ()
        self._authority = authority

    def open(self, address: Address) -> grpc.aio.Channel:
        target, proxy = f"dns:///{address}", int(not address.is_loopback)
        options = [*_OPTIONS.items(), ("grpc.enable_http_proxy", proxy)]
        if self._authority is None:
            return grpc.aio.insecure_channel(target, options)
        credentials = grpc.ssl_channel_credentials(self._authority)
        return grpc.aio.secure_channel(target, credentials, options)

    async def responses(
        self, address: Address, rpc: Rpc, request: bytes, silence_seconds: float
    ) -> AsyncGenerator[bytes, None]:
        async with self.open(address) as channel:
            method: Any = channel.unary_stream(f"/{rpc.service}/{rpc.name}")
            call = method(request, metadata=self.metadata)
            while True:
                try:
                    async with asyncio.timeout(silence_seconds):
                        response = await _read(call)
                except TimeoutError:
                    raise Unavailable(f"silent for {silence_seconds:g} s") from None
                if response is None:
                    return
                yield response


class GrpcStream(Stream):
    def __init__(
        self,
        transport: GrpcTransport,
        address: Address,
        receive: Callable[[ServerFrameView], None],
        next_frame: Callable[[], bytes | None],
    ) -> None:
        super().__init__(receive, next_frame)
        self._channel = transport.open(address)
        self._call: Any = self._channel.stream_stream(_CONNECT)(metadata=transport.metadata)
        self._writer: asyncio.Task[None] | None = None

    def wake(self) -> None:
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_all(), name="raftcast writer")

    async def _write_all(self) -> None:
        # A failed write also fails the reader, which reports the cause.
        with contextlib.suppress(grpc.aio.BaseError, asyncio.InvalidStateError):
            while (frame := self._next_frame()) is not None:
                await self._call.write(frame)
            self._writer = None

    async def _carry(self) -> None:
        while (data := await _read(self._call)) is not None:
            self._on_data(data)
        raise Unavailable("the node ended the stream")

    async def _close(self) -> None:
        if self._writer:
            self._writer.cancel()
        self._call.cancel()
        await self._channel.close()


def error_from_rpc(failure: grpc.aio.AioRpcError) -> RaftcastError:
    """A failure without a Raftcast code came from the network, or from another kind of server."""
    info = error_details_pb2.ErrorInfo()
    if details := (failure.trailing_metadata() or grpc.aio.Metadata()).get(
        "grpc-status-details-bin"
    ):
        status = status_pb2.Status.FromString(details)
        if any(detail.Unpack(info) for detail in status.details):
            return error_from_code(info.reason, status.message)
    if failure.code() is grpc.StatusCode.UNIMPLEMENTED:
        return Unavailable("it is not a Raftcast node")
    causes = failure.details() or failure.code().name
    for sign, meaning in _TLS_ERRORS.items():
        if sign in causes:
            return TlsMismatch(meaning)
    if "failed to connect" in causes and causes.endswith("Socket closed"):
        return Unavailable("it hung up, as a node with TLS does if no authority (--ca) is given")
    if "Failed parsing HTTP/2" in causes or "an http1.x server" in causes:
        return Unavailable("it is not a gRPC port; for an HTTP port, write ws://")
    # gRPC nests its causes, and the last is the most specific.
    return Unavailable(causes.rpartition(": ")[2])


async def _read(call: Any) -> bytes | None:
    """Read the next message, or return None at the end of the stream."""
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    try:
        message = await call.read()
    except grpc.aio.AioRpcError as failure:
        raise error_from_rpc(failure) from None
    finally:
        # gRPC swallows a cancellation that comes just as the call fails to start.
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError
    return message if isinstance(message, bytes) else None
