"""The gRPC services. Each call, unary or streaming, runs as a Session.

Handlers take and give bytes: events are sent as they were encoded in apply, and a malformed
request gets our error rather than the library's.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from typing import Any, TypeAlias

import grpc

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.core.rpcs import RPCS, Rpc, parse
from raftcast.core.wire import field_header, number_field
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.protos.session_pb2 import ClientFrame, Response, ServerFrame
from raftcast.server.grpc.errors import abort
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret
from raftcast.server.node import Node

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[bytes, bytes]"

_RESPONSE_FIELDS = {field.name: field.number for field in Response.DESCRIPTOR.fields}
_ID_FIELD, _FRAME_FIELD = Response.ID_FIELD_NUMBER, ServerFrame.RESPONSES_FIELD_NUMBER


def _secret(context: Context) -> str | None:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            return bearer_secret(str(value))
    return None


def _encode_frame(frame: list[Outgoing]) -> bytes:
    parts: list[bytes] = []
    for request_id, kind, body in frame:
        head = number_field(_ID_FIELD, request_id) + field_header(_RESPONSE_FIELDS[kind], len(body))
        parts += field_header(_FRAME_FIELD, len(head) + len(body)), head, body
    return b"".join(parts)


async def _end_with(context: Context, error: Exception) -> None:
    if isinstance(error, grpc.aio.BaseError):
        raise error  # The client is gone.
    await abort(context, as_client_error(error))


class UnknownMethods(grpc.GenericRpcHandler):
    """Registered last. gRPC's own answer does not say which method it lacks."""

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        async def refuse(_requests: Any, context: Context) -> None:
            error = ValidationError(f"this node has no method {quoted(details.method)}")
            await abort(context, error, grpc.StatusCode.UNIMPLEMENTED)

        return grpc.stream_stream_rpc_method_handler(refuse)


class GrpcApi:
    def __init__(self, node: Node) -> None:
        self._node = node

    def services(self) -> dict[str, dict[str, Handler]]:
        connect: Handler = grpc.stream_stream_rpc_method_handler(self._connect)
        services = {"raftcast.v1.SessionService": {"Connect": connect}}
        for rpc in RPCS.values():
            handler = self._streaming(rpc) if rpc.is_stream else self._unary(rpc)
            services.setdefault(rpc.service, {})[rpc.name] = handler
        return services

    @contextlib.asynccontextmanager
    async def _session(
        self, context: Context, credit: float = math.inf
    ) -> AsyncIterator[LiveSession]:
        try:
            principal = await authenticate(self._node, _secret(context))
            with contextlib.closing(LiveSession(self._node, principal, credit)) as session:
                yield session
        except Exception as error:
            await _end_with(context, error)

    def _unary(self, rpc: Rpc) -> Handler:
        async def handle(data: bytes, context: Context) -> bytes:
            async with self._session(context) as session:
                return await session.ask(rpc.as_call(data))

        return grpc.unary_unary_rpc_method_handler(handle)

    def _streaming(self, rpc: Rpc) -> Handler:
        async def handle(data: bytes, context: Context) -> None:
            async def write(response: bytes | None) -> None:
                if response is not None:
                    await context.write(response)

            async with self._session(context) as session:
                await session.follow(rpc.as_call(data), write)

        return grpc.unary_stream_rpc_method_handler(handle)

    async def _connect(self, _requests: Any, context: Context) -> None:
        async with self._session(context, limits.CREDIT_BYTES) as session:
            welcome = self._node.welcome()
            welcome.identity = session.principal.identity
            session.mark_online()
            await context.write(ServerFrame(welcome=welcome).SerializeToString())
            reader = asyncio.create_task(_read_frames(context, session))
            try:
                await session.pump(
                    lambda frame: context.write(_encode_frame(frame)),
                    lambda: reader.done() and session.is_idle,
                )
            finally:
                reader.cancel()


async def _read_frames(context: Context, session: LiveSession) -> None:
    try:
        while isinstance(data := await context.read(), bytes):
            session.handle(parse(ClientFrame, data).requests)
            await session.wait_for_capacity()
        session.connection.request_turn()  # So that the writer sees that the client is done.
    except grpc.aio.BaseError:
        session.close()
    except Exception as error:
        session.close(as_client_error(error))
