"""A message received in a room."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from raftcast.client._models import Receipt, from_unix_ms
from raftcast.protos.broker_pb2 import Envelope

if TYPE_CHECKING:
    from raftcast.client._rooms import RoomCalls


class MessageFields:
    __slots__ = ("_envelope", "epoch", "mentioned", "payload")

    def __init__(self, envelope: Envelope, epoch: str, mentioned: bool, payload: Any) -> None:
        self._envelope, self.epoch, self.mentioned, self.payload = (
            envelope,
            epoch,
            mentioned,
            payload,
        )

    @property
    def room(self) -> str:
        return self._envelope.room_id

    @property
    def seq(self) -> int:
        return self._envelope.seq

    @property
    def sender(self) -> str:
        """The identity that authenticated."""
        return self._envelope.sender.agent_id

    @property
    def sender_name(self) -> str:
        return self._envelope.sender.name

    @property
    def sender_type(self) -> str:
        return self._envelope.sender.agent_type

    @property
    def to(self) -> list[str] | None:
        """None for a broadcast."""
        return list(self._envelope.to.names) if self._envelope.HasField("to") else None

    @property
    def mentions(self) -> list[str]:
        return list(self._envelope.mentions)

    @property
    def kind(self) -> str:
        return self._envelope.kind

    @property
    def message_id(self) -> str:
        return self._envelope.message_id

    @property
    def trace_id(self) -> str:
        return self._envelope.trace_id

    @property
    def hop(self) -> int:
        """How many more times it can be answered or passed on."""
        return self._envelope.hop

    @property
    def delivery_mode(self) -> str:
        return self._envelope.delivery_mode

    @property
    def time(self) -> datetime:
        return from_unix_ms(self._envelope.timestamp)

    def __repr__(self) -> str:
        return (
            f"Message(room={self.room!r}, seq={self.seq}, sender={self.sender!r}, "
            f"payload={self.payload!r})"
        )


class Message(MessageFields):
    __slots__ = ("_client",)

    def __init__(self, envelope: Envelope, epoch: str, reader: str, client: "RoomCalls") -> None:
        payload = json.loads(envelope.payload) if envelope.payload else None
        super().__init__(envelope, epoch, reader in envelope.mentions, payload)
        self._client = client

    async def reply(
        self,
        payload: Any,
        *,
        mentions: Iterable[str] = (),
        kind: str = "",
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Answer a direct message to its sender only, and any other to the room."""
        return await self._client.send(
            self.room,
            payload,
            to=None if self.to is None else [self.sender],
            mentions=mentions,
            kind=kind,
            hop=self.hop,
            trace_id=self.trace_id,
            idempotency_key=idempotency_key,
            timeout=timeout,
        )

    async def forward(
        self,
        room: str,
        *,
        to: Iterable[str] | None = None,
        mentions: Iterable[str] = (),
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Send its payload and kind on, under this client's identity."""
        return await self._client.send(
            room,
            self.payload,
            to=to,
            mentions=mentions,
            kind=self.kind,
            delivery_mode=self.delivery_mode,
            hop=self.hop,
            trace_id=self.trace_id,
            idempotency_key=idempotency_key,
            timeout=timeout,
        )

    async def ack(self, *, timeout: float | None = None) -> None:
        """Acknowledge it, and all before it in its room."""
        await self._client.ack(self.room, self.seq, epoch=self.epoch, timeout=timeout)
