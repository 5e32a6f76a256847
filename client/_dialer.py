"""Reaches an endpoint by the transport that it names."""

import contextlib
import os
import urllib.parse
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from google.protobuf.message import Message

from raftcast.client._endpoints import Endpoint
from raftcast.client._grpc import GrpcStream, GrpcTransport
from raftcast.client._stream import Stream
from raftcast.client._websocket import WebSocketStream, WebSocketTransport
from raftcast.core.certificates import read_certificates
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE
from raftcast.protos.views_pb2 import ServerFrameView

M = TypeVar("M", bound=Message)


class Dialer:
    def __init__(self, token: str, ca: str | os.PathLike[str] | None) -> None:
        authorization = f"Bearer {urllib.parse.quote(token)}" if token else None
        authority = None if ca is None else read_certificates(ca)
        self._grpc = GrpcTransport(authorization, authority)
        self._websocket = WebSocketTransport(authorization, authority)

    def stream(
        self,
        endpoint: Endpoint,
        receive: Callable[[ServerFrameView], None],
        next_frame: Callable[[], bytes | None],
    ) -> Stream:
        if endpoint.scheme:
            return WebSocketStream(self._websocket, endpoint, receive, next_frame)
        return GrpcStream(self._grpc, endpoint.address, receive, next_frame)

    async def responses(
        self, endpoint: Endpoint, request: Message, answer_type: type[M], silence_seconds: float
    ) -> AsyncGenerator[M, None]:
        """Make one call on a connection of its own, which needs no quorum to open."""
        rpc, encoded = RPC_BY_REQUEST_TYPE[type(request)], request.SerializeToString()
        if endpoint.scheme:
            responses = self._websocket.responses(endpoint, rpc, encoded, silence_seconds)
        else:
            responses = self._grpc.responses(endpoint.address, rpc, encoded, silence_seconds)
        async with contextlib.aclosing(responses):
            async for response in responses:
                yield answer_type.FromString(response)
