"""Opens gRPC channels to nodes, and converts gRPC failures to Raftcast errors."""

import asyncio
import os
import urllib.parse
from typing import Any, TypeVar

import grpc
from google.rpc import error_details_pb2, status_pb2

from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.certificates import read_certificates
from raftcast.core.errors import RaftcastError, Unavailable, error_from_code

M = TypeVar("M")

# How long a node may take to answer when it has nothing to wait for.
CONNECT_SECONDS = 3.0

_OPTIONS = {
    # Otherwise a new channel inherits an old one's backoff, which grows to minutes.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_retries": 0,
    "grpc.max_receive_message_length": limits.MAX_SESSION_FRAME_BYTES,
    # BDP probing sends a ping after each isolated event, which doubles the event's cost.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": limits.FRAME_FILL_BYTES,
    # Pings find a node that is suspended or cut off with its sockets open.
    "grpc.keepalive_time_ms": 4000,
    "grpc.keepalive_timeout_ms": 4000,
    "grpc.http2.ping_timeout_ms": 4000,
    "grpc.http2.max_pings_without_data": 0,
}


# gRPC tells these apart only in its text.
_TLS_ERRORS = {
    "Hostname Verification Check failed": "its certificate does not name this host",
    "certificate has expired": "its certificate has expired",
    "certificate is not yet valid": "its certificate is not valid yet",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not from the authority given",
    "WRONG_VERSION_NUMBER": "it does not use TLS, so give no authority",
    "missing selected ALPN": "it is not a gRPC port",
}


class TlsMismatch(Unavailable):
    """The node's TLS setup does not match the client's, so a retry will not help."""


class Dialer:
    """Opens channels, with TLS if there is an authority to trust."""

    def __init__(self, token: str, ca: str | os.PathLike[str] | None) -> None:
        bearer = f"Bearer {urllib.parse.quote(token)}"
        self.metadata = (("authorization", bearer),) if token else ()
        self._authority = None if ca is None else read_certificates(ca)

    def open(self, endpoint: Address) -> grpc.aio.Channel:
        target, proxy = f"dns:///{endpoint}", int(not endpoint.is_loopback)
        options = [*_OPTIONS.items(), ("grpc.enable_http_proxy", proxy)]
        if self._authority is None:
            return grpc.aio.insecure_channel(target, options)
        credentials = grpc.ssl_channel_credentials(self._authority)
        return grpc.aio.secure_channel(target, credentials, options)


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
    # gRPC nests its causes, and the last is the most specific.
    return Unavailable(causes.rpartition(": ")[2])


async def read_message(stream: Any, kind: type[M], seconds: float) -> M | None:
    """Read the next message, or return None at the end of the stream."""
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    try:
        async with asyncio.timeout(seconds):
            message = await stream.read()
    except TimeoutError:
        raise Unavailable(f"silent for {seconds:g} s") from None
    except grpc.aio.AioRpcError as failure:
        raise error_from_rpc(failure) from None
    finally:
        # gRPC swallows a cancellation that comes just as the call fails to start.
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError
    return message if isinstance(message, kind) else None
