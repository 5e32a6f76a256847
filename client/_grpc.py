"""Channels to nodes, and their failures as our errors."""

import grpc
from google.rpc import error_details_pb2, status_pb2

from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unavailable, error_from_code

Metadata = tuple[tuple[str, str], ...]

# How long a node may take to answer when it has nothing to wait for.
CONNECT_SECONDS = 3.0

_OPTIONS = {
    # Otherwise a new channel inherits an old one's backoff, which grows to minutes.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_retries": 0,
    # Probing for the best window answers each lone event with a ping, which doubles its cost.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": limits.FRAME_FILL_BYTES,
    # Pings find a node that is suspended or cut off with its sockets open.
    "grpc.keepalive_time_ms": 4000,
    "grpc.keepalive_timeout_ms": 4000,
    "grpc.http2.ping_timeout_ms": 4000,
    "grpc.http2.max_pings_without_data": 0,
}


def open_channel(endpoint: Address) -> grpc.aio.Channel:
    options = _OPTIONS | {"grpc.enable_http_proxy": int(not endpoint.is_loopback)}
    return grpc.aio.insecure_channel(f"dns:///{endpoint}", list(options.items()))


def error_from_rpc(failure: grpc.aio.AioRpcError) -> RaftcastError:
    """A failure that does not carry one of our codes came from the network, or from a stranger."""
    info = error_details_pb2.ErrorInfo()
    if details := (failure.trailing_metadata() or grpc.aio.Metadata()).get(
        "grpc-status-details-bin"
    ):
        status = status_pb2.Status.FromString(details)
        if any(detail.Unpack(info) for detail in status.details):
            return error_from_code(info.reason, status.message)
    if failure.code() is grpc.StatusCode.UNIMPLEMENTED:
        return Unavailable("it is not a Raftcast node")
    # gRPC nests its causes, and the last is the one that helps.
    return Unavailable((failure.details() or failure.code().name).rpartition(": ")[2])
