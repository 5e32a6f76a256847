"""The gRPC services. Each call, unary or streaming, runs as a Session.

Handlers take and give bytes: events are sent as they were encoded in apply, and a malformed
request gets our error rather than the library's.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, TypeAlias

import grpc

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.core.rpcs import RPCS, Rpc
from raftcast.delivery.accounts import GRPC_SOCKETS, Account
from raftcast.delivery.subscription import as_client_error
from raftcast.server.grpc.errors import abort
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret
from raftcast.server.liveness import GrpcSockets, Liveness
from raftcast.server.node import Node
from raftcast.server.session_frames import FrameEncoder, welcome_frame
from raftcast.state.operation import Read

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[bytes, bytes]"


def _secret(context: Context) -> str | None:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            return bearer_secret(str(value))
    return None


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
    def __init__(self, node: Node, port: int) -> None:
        self._node, self._encoder = node, FrameEncoder()
        self._liveness, self._sockets = Liveness(), GrpcSockets(port)
        self._calls_on = Counter[tuple[Account, str]]()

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
            with (
                contextlib.closing(LiveSession(self._node, principal, credit)) as session,
                self._holding_socket(session, context.peer()),
            ):
                yield session
        except Exception as error:
            await _end_with(context, error)

    @contextlib.contextmanager
    def _holding_socket(self, session: LiveSession, peer: str) -> Iterator[None]:
        """A token's calls from one address share a socket."""
        account, key = session.account, (session.account, peer)
        if not self._calls_on[key]:
            session.take_socket(GRPC_SOCKETS)
        self._calls_on[key] += 1
        try:
            yield
        finally:
            self._calls_on[key] -= 1
            if not self._calls_on[key]:
                del self._calls_on[key]
                account.release(GRPC_SOCKETS)

    def _follow_liveness(self, session: LiveSession, context: Context) -> None:
        probe = partial(self._sockets.silence, context.peer(), time.monotonic())
        self._liveness.follow(session, probe)

    def _unary(self, rpc: Rpc) -> Handler:
        async def handle(data: bytes, context: Context) -> bytes:
            async with self._session(context) as session:
                return await session.ask(rpc.as_call(data))

        async def handle_read(data: bytes, context: Context) -> None:
            """The same on the wire, but its answer counts until the client has taken it."""
            async with self._session(context) as session:
                answer = await session.ask(rpc.as_call(data))
                await session.write(context.write(answer), len(answer))

        if isinstance(self._node.dispatcher.operations[rpc.name], Read):
            return grpc.unary_stream_rpc_method_handler(handle_read)
        return grpc.unary_unary_rpc_method_handler(handle)

    def _streaming(self, rpc: Rpc) -> Handler:
        async def handle(data: bytes, context: Context) -> None:
            async def write(response: bytes | None) -> None:
                if response is not None:
                    await context.write(response)

            async with self._session(context) as session:
                self._follow_liveness(session, context)
                await session.follow(rpc.as_call(data), write)

        return grpc.unary_stream_rpc_method_handler(handle)

    async def _connect(self, _requests: Any, context: Context) -> None:
        async with self._session(context, limits.CREDIT_BYTES) as session:
            await context.write(welcome_frame(session))
            self._follow_liveness(session, context)
            reader = asyncio.create_task(_read_frames(context, session))
            try:
                await session.pump(
                    lambda frame: context.write(self._encoder.encode(frame)),
                    lambda: reader.done() and session.is_idle,
                )
            finally:
                reader.cancel()


async def _read_frames(context: Context, session: LiveSession) -> None:
    try:
        while isinstance(data := await context.read(), bytes):
            await session.work(session.handle_frame(data), len(data))
            del data  # Or an idle stream would keep its last frame.
            await session.wait_for_capacity()
        session.connection.request_turn()  # So that the writer sees that the client is done.
    except grpc.aio.BaseError:
        session.close()
    except Exception as error:
        session.close(as_client_error(error))
