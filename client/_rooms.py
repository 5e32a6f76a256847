"""The client's calls about rooms."""

from collections.abc import Iterable
from typing import Any

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, list_of_texts, optional_text
from raftcast.client._blocking_subscriptions import BlockingMessages
from raftcast.client._messages import Messages
from raftcast.client._models import Member, Receipt, RoomInfo
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_name, check_number, check_text
from raftcast.core.values import encode_value
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2 import (
    AckRequest,
    AckResponse,
    Envelope,
    LeaveRequest,
    LeaveResponse,
    ListRoomsRequest,
    ListRoomsResponse,
    Recipients,
    Sender,
    SendRequest,
    SubscribeRequest,
    WhoRequest,
    WhoResponse,
)


class RoomCalls(BaseClient):
    async def send(
        self,
        room: str,
        payload: Any,
        *,
        to: Iterable[str] | None = None,
        mentions: Iterable[str] = (),
        kind: str = "",
        delivery_mode: str = "store_if_offline",
        hop: int = limits.DEFAULT_HOPS,
        trace_id: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Send to the whole room or, with `to`, to exactly those identities."""
        check_name("room", room)
        check_number("hop", hop, -limits.MAX_HOPS, limits.MAX_HOPS)
        check_text("payload", text := encode_value("payload", payload), limits.MAX_VALUE_BYTES)
        envelope = Envelope(
            room_id=room,
            idempotency_key=self._idempotency_key(idempotency_key),
            sender=Sender(),
            payload=text,
            to=None if to is None else Recipients(names=list_of_texts("to", to)),
            mentions=list_of_texts("mentions", mentions),
            kind=optional_text("kind", kind),
            delivery_mode=optional_text("delivery_mode", delivery_mode),
            hop=hop,
            trace_id=optional_text("trace_id", trace_id),
        )
        request, key = SendRequest(envelope=envelope), envelope.idempotency_key
        receipt = await self._write(request, broker_pb2.Receipt, ("room", room), key, timeout)
        # With a key of our own making, only our own hidden retry can have been the repeat.
        is_first = receipt.status == "duplicate" and not idempotency_key
        return Receipt("accepted" if is_first else receipt.status, receipt.seq)

    def subscribe(
        self,
        room: str | None = None,
        *,
        after_seq: int | None = None,
        epoch: str | None = None,
        auto_ack: bool = True,
        timeout: float | None = None,
    ) -> Messages:
        """Join a room and receive from it. With none, join nothing and receive from all.

        A message is acknowledged when the loop asks for the next or the block ends normally,
        never when the body raised. `timeout` bounds only entering and leaving.
        """
        if room is not None:
            check_name("room", room)
        if after_seq is not None:
            check_number("after_seq", after_seq)
        elif epoch:
            raise ValidationError("an epoch needs the after_seq that belongs to it")
        request = SubscribeRequest(
            room=room, after_seq=after_seq, epoch=optional_text("epoch", epoch)
        )
        acks = self._acks if auto_ack else None
        return Messages(self, self._link, acks, request, self._seconds(timeout))

    async def ack(
        self, room: str, seq: int, *, epoch: str | None = None, timeout: float | None = None
    ) -> None:
        """Acknowledge everything in the room up to `seq`. A repeat does no harm."""
        check_name("room", room)
        check_number("seq", seq)
        request = AckRequest(room=room, seq=seq, epoch=optional_text("epoch", epoch))
        await self._calls.call(request, AckResponse, self._deadline(timeout))

    async def leave(
        self, room: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> None:
        """Give up the room's unacknowledged broadcasts, and end all subscriptions to it."""
        check_name("room", room)
        key = self._idempotency_key(idempotency_key)
        request = LeaveRequest(room=room, idempotency_key=key)
        await self._write(request, LeaveResponse, ("room", room), key, timeout)

    async def who(self, room: str, *, timeout: float | None = None) -> list[Member]:
        """List the room's members, and whether each is connected to any node."""
        check_name("room", room)
        deadline, request = self._deadline(timeout), WhoRequest(room=room)
        members: list[Member] = []
        while True:
            page = await self._calls.call(request, WhoResponse, deadline)
            members += [Member(member.id, member.online) for member in page.members]
            if not page.more:
                return members
            request.after_id = members[-1].id

    async def list_rooms(
        self,
        prefix: str = "",
        *,
        after: str = "",
        limit: int = limits.DEFAULT_LISTED,
        timeout: float | None = None,
    ) -> list[RoomInfo]:
        """List up to `limit` rooms that the token may use, in order of name."""
        rooms = await self._pages(
            ListRoomsRequest(), ListRoomsResponse, prefix, after, limit, timeout
        )
        return [RoomInfo(room.name, room.last_seq, room.member_count) for room in rooms]


class BlockingRoomCalls:
    _inner: RoomCalls

    send = blocking(RoomCalls.send)
    subscribe = subscribing(RoomCalls.subscribe, BlockingMessages)
    ack = blocking(RoomCalls.ack)
    leave = blocking(RoomCalls.leave)
    who = blocking(RoomCalls.who)
    list_rooms = blocking(RoomCalls.list_rooms)
