"""The gRPC server: its options, health and reflection."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError
from raftcast.server.grpc.services import GrpcApi, UnknownMethods
from raftcast.server.liveness import PING_AFTER_SECONDS
from raftcast.server.node import Node

_PING_TIMEOUT_MS = round(1000 * (120 - PING_AFTER_SECONDS))
_OPTIONS = {
    "grpc.so_reuseport": 0,  # Otherwise a second node silently shares the port.
    "grpc.max_receive_message_length": limits.MAX_FRAME_BYTES,
    # Clients may ping as they like, without being sent GOAWAY.
    "grpc.http2.max_ping_strikes": 0,
    "grpc.keepalive_permit_without_calls": 1,
    # Our own pings show who is online, and at last free what a vanished client holds.
    "grpc.keepalive_time_ms": round(1000 * PING_AFTER_SECONDS),
    "grpc.keepalive_timeout_ms": _PING_TIMEOUT_MS,
    "grpc.http2.ping_timeout_ms": _PING_TIMEOUT_MS,
    "grpc.http2.max_pings_without_data": 0,
    # Sockets that carry no call must not use up the node's. A client opens a new one when needed.
    "grpc.server_handshake_timeout_ms": 5000,
    "grpc.max_connection_idle_ms": 30_000,
    # When a node dies, all its clients arrive at once.
    "grpc.server.max_pending_requests": limits.MAX_SUBSCRIPTIONS,
    "grpc.server.max_pending_requests_hard_limit": limits.MAX_SUBSCRIPTIONS,
}
_HEALTH_PERIOD_SECONDS = 0.05
_STOP_GRACE_SECONDS = 1.0


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback for each client that leaves during a write."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


@contextlib.asynccontextmanager
async def running(server: grpc.aio.Server, grace_seconds: float | None) -> AsyncIterator[None]:
    """gRPC logs an error if its start is cancelled, and crashes if it is stopped during that."""
    starting = asyncio.create_task(server.start())
    try:
        await asyncio.shield(starting)
        yield
    finally:
        await starting
        await server.stop(grace_seconds)


async def serve_grpc(
    node: Node, address: Address, tls: grpc.ServerCredentials | None, most_sockets: int
) -> None:
    """Serve until cancelled."""
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
    options = _OPTIONS | {"grpc.max_allowed_incoming_connections": most_sockets}
    server = grpc.aio.server(options=list(options.items()))
    services = GrpcApi(node, address.port).services()
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    )
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflection.enable_server_reflection(
        [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    server.add_generic_rpc_handlers([UnknownMethods()])
    try:
        if tls:
            server.add_secure_port(str(address), tls)
        else:
            server.add_insecure_port(str(address))
    except RuntimeError:
        raise FatalError(f"cannot listen for gRPC on {address}") from None

    async def report(ready: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *services):
            await health_service.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)

    reported = False
    await report(reported)
    async with running(server, _STOP_GRACE_SECONDS):
        while True:
            if reported != (ready := node.why_not_ready() is None):
                await report(reported := ready)
            await asyncio.sleep(_HEALTH_PERIOD_SECONDS)
