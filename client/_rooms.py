"""The client's calls about rooms."""

from collections.abc import Iterable
from typing import Any

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, given_key, list_of_texts, optional_text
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
    LeaveRequest,
    LeaveResponse,
    ListRoomsRequest,
    ListRoomsResponse,
    Recipients,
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
        """Send a message to a room. The sender does not join the room, or get its own message.

        Args:
            room: The room's name. It need not exist yet.
            payload: Any JSON value.
            to: Deliver only to these identities, members or not. By default, to every member.
            mentions: Identities to highlight it for. This does not change who receives it.
            kind: A label for the recipients, passed through unchanged.
            delivery_mode: "store_if_offline", or "online_only" to reach only current subscribers.
            hop: The hop limit. Each delivery lowers it by one, and at 0 a message is dropped.
            trace_id: The trace to continue, for loop detection. By default, a new one.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Returns:
            A receipt. A message that reaches nobody raises no error, so check its `status`.

        Raises:
            Conflict: The idempotency key was used for other content.
            LimitExceeded: The message is too large, or the token's send rate is exceeded.
            ValidationError: An identity in `to` has no valid token for the room.

        Example:
            receipt = await client.send("deploys", {"text": "v2 is out"}, mentions=["bob"])
            print(receipt.status, receipt.seq)
        """
        check_name("room", room)
        check_number("hop", hop, -limits.MAX_HOPS, limits.MAX_HOPS)
        check_text("payload", text := encode_value("payload", payload), limits.MAX_VALUE_BYTES)
        # Filled in place, and only with what is given: each field is a fiftieth of the call's cost.
        envelope = (request := SendRequest()).envelope
        envelope.room_id, envelope.payload, envelope.hop = room, text, hop
        envelope.delivery_mode = optional_text("delivery_mode", delivery_mode)
        envelope.sender.SetInParent()
        if to is not None:
            envelope.to.CopyFrom(Recipients(names=list_of_texts("to", to)))
        if mentions != ():
            envelope.mentions.extend(list_of_texts("mentions", mentions))
        if kind != "":
            envelope.kind = optional_text("kind", kind)
        if trace_id is not None:
            envelope.trace_id = optional_text("trace_id", trace_id)
        if idempotency_key is not None:
            envelope.idempotency_key = given_key(idempotency_key)
        receipt = await self._calls.call(
            request, broker_pb2.Receipt, self._deadline(timeout), ("room", room), envelope
        )
        # With a generated key, a duplicate can only come from this call's own retry.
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
        """Join a room and receive its messages in order, at least once, across failovers.

        Lost messages are reported to the client's `on_error`, as a `Gap`.

        Args:
            room: The room to join. With None, join nothing and receive all of this identity's
                messages, from every room.
            after_seq: Start after this seq of `room`. By default, after the last acknowledged.
            epoch: The epoch that `after_seq` was saved with. If the cluster has another, a `Gap` is
                reported and `after_seq` is ignored.
            auto_ack: Acknowledge a message when the loop asks for the next, or the block ends
                without an exception. If false, only `ack` acknowledges.
            timeout: Seconds to wait on entering and on leaving the block. By default, the client's.

        Example:
            # The cluster stores the acknowledged position, so this resumes by itself.
            async with client.subscribe("deploys") as messages:
                async for message in messages:
                    handle(message)

            # To keep your own position, save a seq with its epoch. Both are None at first.
            seq, epoch = load_position()
            async with client.subscribe("deploys", after_seq=seq, epoch=epoch) as messages:
                async for message in messages:
                    handle(message)
                    save_position(message.seq, message.epoch)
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
        """Acknowledge a room's messages up to `seq`, so that later subscriptions start after it.

        Args:
            room: The room's name.
            seq: The last message to acknowledge. Repeating an acknowledgement does no harm.
            epoch: The epoch that `seq` belongs to.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The cluster has another epoch.
            ValidationError: `seq` is beyond the last message addressed to this identity.

        Example:
            async with client.subscribe("deploys", auto_ack=False) as messages:
                message = await anext(messages)
                await client.ack(message.room, message.seq, epoch=message.epoch)
        """
        check_name("room", room)
        check_number("seq", seq)
        request = AckRequest(room=room, seq=seq, epoch=optional_text("epoch", epoch))
        await self._calls.call(request, AckResponse, self._deadline(timeout))

    async def leave(
        self, room: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> None:
        """Leave a room, and end this identity's subscriptions to it on every node.

        Its unacknowledged broadcasts are discarded. Its direct messages are kept.

        Args:
            room: The room's name.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            await client.leave("deploys")
        """
        check_name("room", room)
        key = given_key(idempotency_key)
        request = LeaveRequest(room=room, idempotency_key=key)
        await self._calls.call(
            request, LeaveResponse, self._deadline(timeout), ("room", room), request
        )

    async def who(self, room: str, *, timeout: float | None = None) -> list[Member]:
        """List a room's members in order of identity, and whether each is online.

        Args:
            room: The room's name.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            online = [member.id for member in await client.who("deploys") if member.online]
        """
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
        """List the rooms that the token may use, in order of name.

        Args:
            prefix: List only names that start with this.
            after: List only names after this one, as for the next page.
            limit: The most rooms to return.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for room in await client.list_rooms():
                print(room.name, room.member_count)
        """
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
