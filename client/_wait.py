"""Waiting for one thing, such as a lock, on whichever node the client is connected to."""

import asyncio
import math
from typing import Generic, TypeVar

from google.protobuf.message import Message

from raftcast.client._link import Link
from raftcast.client._subscription import Subscription
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE
from raftcast.protos.session_pb2 import Request

M = TypeVar("M", bound=Message)


class Wait(Subscription, Generic[M]):
    """For a stream whose keepalives are empty, and whose first other response is its last."""

    def __init__(self, link: Link, request: Message, answer_type: type[M]) -> None:
        super().__init__(link, math.inf)
        self._rpc, self._encoded = RPC_BY_REQUEST_TYPE[type(request)], request.SerializeToString()
        self._answer = answer_type()
        self._is_used = self._is_open = True
        self._loop = asyncio.get_running_loop()

    async def answer(self) -> M:
        """It is empty if `stop` came first."""
        self._link.attach(self._listener)
        try:
            while self._error or not self._is_closed:
                await self._next_progress()
        finally:
            self._close()
        return self._answer

    def stop(self) -> None:
        self._close()

    def _request(self) -> Request:
        return self._rpc.as_call(self._encoded)

    def _on_notice(self, encoded: bytes) -> None:
        if self._answer.MergeFromString(encoded):
            self._on_ended_by_node()
            self._close()
