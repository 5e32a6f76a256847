"""The gRPC calls. But for a backup, each is a Session with a different way in and out.

Handlers take and give bytes: events are sent as they were encoded in apply, and a malformed
request gets our error rather than the library's.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError, Message

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.wire import field_header, number_field
from raftcast.delivery.subscription import Outgoing, as_client_error
from raftcast.protos.cluster_pb2 import BackupPart, BackupRequest
from raftcast.protos.session_pb2 import ClientFrame, Request, Response, ServerFrame
from raftcast.server.backups import Backups
from raftcast.server.grpc.errors import abort
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret, body_or_error
from raftcast.server.node import Node
from raftcast.server.plans import Caller

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[bytes, bytes]"

_RESPONSE_FIELDS = {field.name: field.number for field in Response.DESCRIPTOR.fields}
_ID_FIELD, _FRAME_FIELD = Response.ID_FIELD_NUMBER, ServerFrame.RESPONSES_FIELD_NUMBER


def _parse(into: Message, data: bytes) -> None:
    try:
        into.MergeFromString(data)
    except DecodeError:
        name = into.DESCRIPTOR.name
        raise ValidationError(f"the request is not a {name} whose text is UTF-8") from None


def _secret(context: Context) -> str | None:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            return bearer_secret(str(value))
    return None


def _request(kind: str, data: bytes) -> Request:
    request = Request()
    body = getattr(request, kind)
    body.SetInParent()
    _parse(body, data)
    return request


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


class GrpcApi:
    def __init__(self, node: Node) -> None:
        self._node, self._backups = node, Backups(node)

    def services(self) -> dict[str, dict[str, Handler]]:
        unary, streaming = self._unary, self._streaming
        return {
            "raftcast.v1.WatchService": {
                "Publish": unary("publish"),
                "Rollback": unary("rollback"),
                "Get": unary("get"),
                "History": unary("history"),
                "ListDocuments": unary("list_documents"),
                "Watch": streaming("watch"),
            },
            "raftcast.v1.BrokerService": {
                "Send": unary("send"),
                "Subscribe": streaming("subscribe"),
                "Ack": unary("ack"),
                "Leave": unary("leave"),
                "Who": unary("who"),
                "ListRooms": unary("list_rooms"),
                "Peek": unary("peek"),
            },
            "raftcast.v1.AccessService": {
                "CreateToken": unary("create_token"),
                "ListTokens": unary("list_tokens"),
                "RevokeToken": unary("revoke_token"),
            },
            "raftcast.v1.ClusterService": {
                "Status": unary("status"),
                "Settings": unary("settings"),
                "TransferLeader": unary("transfer_leader"),
                "Backup": grpc.unary_stream_rpc_method_handler(self._backup),
            },
            "raftcast.v1.SessionService": {
                "Connect": grpc.stream_stream_rpc_method_handler(self._connect),
            },
        }

    @contextlib.asynccontextmanager
    async def _session(
        self, context: Context, credit: float = math.inf
    ) -> AsyncIterator[LiveSession]:
        try:
            caller = Caller(self._node, await authenticate(self._node, _secret(context)))
            with contextlib.closing(LiveSession(caller, credit)) as session:
                yield session
        except Exception as error:
            await _end_with(context, error)

    def _unary(self, kind: str) -> Handler:
        async def handle(data: bytes, context: Context) -> bytes:
            async with self._session(context) as session:
                return await session.ask(_request(kind, data))

        return grpc.unary_unary_rpc_method_handler(handle)

    def _streaming(self, kind: str) -> Handler:
        async def handle(data: bytes, context: Context) -> None:
            async def write(frame: list[Outgoing]) -> None:
                for outgoing in frame:
                    await context.write(body_or_error(outgoing))

            async with self._session(context) as session:
                session.mark_online()
                session.handle([_request(kind, data)])
                await session.pump(write, lambda: session.is_idle)

        return grpc.unary_stream_rpc_method_handler(handle)

    async def _backup(self, data: bytes, context: Context) -> None:
        def write(part: bytes) -> Awaitable[None]:
            return context.write(BackupPart(data=part).SerializeToString())

        try:
            _parse(request := BackupRequest(), data)
            await self._backups.send(_secret(context), request.stale, write)
        except Exception as error:
            await _end_with(context, error)

    async def _connect(self, _requests: Any, context: Context) -> None:
        async with self._session(context, limits.CREDIT_BYTES) as session:
            welcome = self._node.welcome()
            welcome.identity = session.identity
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
            frame = ClientFrame()
            _parse(frame, data)
            session.handle(frame.requests)
            await session.wait_for_capacity()
        session.connection.request_turn()  # So that the writer sees that the client is done.
    except grpc.aio.BaseError:
        session.close()
    except Exception as error:
        session.close(as_client_error(error))
