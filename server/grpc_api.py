"""The gRPC calls. Each is a Session with a different way in and out.

Handlers take and give bytes: events are sent as they were encoded in apply, and a malformed
request gets our error rather than the library's.
"""

import asyncio
import contextlib
import math
import urllib.parse
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from raftcast.core import limits
from raftcast.core.errors import ValidationError, error_from_code
from raftcast.core.names import check_name
from raftcast.core.wire import message_field, number_field
from raftcast.delivery.subscription import ERROR, Outgoing
from raftcast.protos.session_pb2 import ClientFrame, Error, Request, Response, ServerFrame
from raftcast.server.grpc_errors import abort
from raftcast.server.node import Node
from raftcast.server.session import Session, as_client_error

Context = grpc.aio.ServicerContext[bytes, bytes]

ANONYMOUS = "anonymous"
_RESPONSE_FIELDS = {field.name: field.number for field in Response.DESCRIPTOR.fields}


def _parse(into: Message, data: bytes) -> None:
    try:
        into.MergeFromString(data)
    except DecodeError:
        name = into.DESCRIPTOR.name
        raise ValidationError(f"the request is not a {name} whose text is UTF-8") from None


def _author(context: Context) -> str:
    """Without authentication, the token is the name claimed, percent-encoded."""
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            scheme, _, token = str(value).partition(" ")
            if scheme.lower() != "bearer":
                raise ValidationError("authorization must be 'Bearer TOKEN'")
            name = urllib.parse.unquote(token.strip())
            check_name("the name given as token", name)
            return name
    return ANONYMOUS


def _encode_frame(frame: list[Outgoing]) -> bytes:
    return b"".join(
        message_field(
            ServerFrame.RESPONSES_FIELD_NUMBER,
            number_field(Response.ID_FIELD_NUMBER, request_id)
            + message_field(_RESPONSE_FIELDS[kind], body),
        )
        for request_id, kind, body in frame
    )


def _body(outgoing: Outgoing) -> bytes:
    if outgoing.kind == ERROR:
        error = Error.FromString(outgoing.body)
        raise error_from_code(error.code, error.reason)
    return outgoing.body


class _Call:
    def __init__(self, node: Node, context: Context, credit: float) -> None:
        self._turn = asyncio.Event()
        self.session = Session(node, _author(context), self._turn.set, credit)

    def submit(self, kind: str, data: bytes) -> None:
        request = Request()
        body = getattr(request, kind)
        body.SetInParent()
        _parse(body, data)
        self.session.handle([request])

    async def next_frame(self) -> list[Outgoing]:
        await self._turn.wait()
        self._turn.clear()
        return self.session.connection.take_frame()


class GrpcApi:
    def __init__(self, node: Node) -> None:
        self._node = node

    def services(self) -> dict[str, dict[str, "grpc.RpcMethodHandler[bytes, bytes]"]]:
        unary = grpc.unary_unary_rpc_method_handler
        return {
            "raftcast.v1.WatchService": {
                "Publish": unary(self._unary("publish")),
                "Rollback": unary(self._unary("rollback")),
                "Get": unary(self._unary("get")),
                "History": unary(self._unary("history")),
                "Watch": grpc.unary_stream_rpc_method_handler(self._watch),
            },
            "raftcast.v1.ClusterService": {
                "Status": unary(self._status),
                "Settings": unary(self._unary("settings")),
            },
            "raftcast.v1.SessionService": {
                "Connect": grpc.stream_stream_rpc_method_handler(self._connect),
            },
        }

    @contextlib.asynccontextmanager
    async def _call(self, context: Context, credit: float = math.inf) -> AsyncIterator[_Call]:
        try:
            call = _Call(self._node, context, credit)
            with contextlib.closing(call.session):
                yield call
        except grpc.aio.BaseError:
            raise  # The client is gone.
        except Exception as error:
            await abort(context, as_client_error(error))

    async def _status(self, _data: bytes, _context: Context) -> bytes:
        return self._node.status().SerializeToString()

    def _unary(self, kind: str) -> Callable[[bytes, Context], Awaitable[bytes]]:
        async def handle(data: bytes, context: Context) -> bytes:
            async with self._call(context) as call:
                call.submit(kind, data)
                while not (frame := await call.next_frame()):
                    call.session.connection.written()
                return _body(frame[0])

        return handle

    async def _watch(self, data: bytes, context: Context) -> None:
        async with self._call(context) as call:
            call.submit("watch", data)
            while call.session.connection.error or not call.session.is_idle:
                for outgoing in await call.next_frame():
                    await context.write(_body(outgoing))
                call.session.connection.written()

    async def _connect(self, _requests: Any, context: Context) -> None:
        async with self._call(context, limits.CREDIT_BYTES) as call:
            await context.write(ServerFrame(welcome=self._node.welcome()).SerializeToString())
            session, written = call.session, asyncio.Event()
            reader = asyncio.create_task(self._read_frames(context, session, written))
            try:
                while session.connection.error or not (reader.done() and session.is_idle):
                    await context.write(_encode_frame(await call.next_frame()))
                    session.connection.written()
                    written.set()
            finally:
                reader.cancel()

    @staticmethod
    async def _read_frames(context: Context, session: Session, written: asyncio.Event) -> None:
        try:
            while isinstance(data := await context.read(), bytes):
                frame = ClientFrame()
                _parse(frame, data)
                session.handle(frame.requests)
                while not session.has_room:
                    written.clear()
                    await written.wait()
            session.connection.request_turn()  # So that the writer sees that the client is done.
        except Exception as error:
            session.close(as_client_error(error))
