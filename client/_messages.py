"""Room subscriptions, and the messages that they yield."""

import asyncio
import json
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple, Protocol, Self

from raftcast.client._acks import Acks
from raftcast.client._link import Link
from raftcast.client._models import Gap, Receipt, from_unix_ms
from raftcast.client._subscription import Subscription
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.session_pb2 import Request

_STARVED_ACKS_SECONDS = 1.0


class _RoomCalls(Protocol):
    """What a message needs of the client that received it."""

    async def send(
        self,
        room: str,
        payload: Any,
        *,
        to: Iterable[str] | None,
        mentions: Iterable[str],
        kind: str,
        delivery_mode: str = ...,
        queue: str | None = ...,
        reply_to: int | None = ...,
        once: bool = ...,
        hop: int,
        trace_id: str | None,
        idempotency_key: str | None,
        timeout: float | None,
    ) -> Receipt: ...

    async def ack(
        self, room: str, seq: int, *, only: bool, epoch: str | None, timeout: float | None
    ) -> None: ...


def payload_of(envelope: Envelope) -> Any:
    return json.loads(envelope.payload) if envelope.payload else None


class MessageFields:
    """The fields of `Message` and `BlockingMessage`."""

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
        """The name of the room that it was sent in."""
        return self._envelope.room_id

    @property
    def seq(self) -> int:
        """Its position in the room. Seqs may skip, since some messages are for others."""
        return self._envelope.seq

    @property
    def sender(self) -> str:
        """The identity of the token that sent it. The node sets this, so it cannot be forged."""
        return self._envelope.sender.agent_id

    @property
    def sender_name(self) -> str:
        """The `display_name` of the sender's token."""
        return self._envelope.sender.name

    @property
    def sender_type(self) -> str:
        """The `agent_type` of the sender's token."""
        return self._envelope.sender.agent_type

    @property
    def to(self) -> list[str] | None:
        """The recipients of a direct message, or None for a broadcast."""
        return list(self._envelope.to.names) if self._envelope.HasField("to") else None

    @property
    def mentions(self) -> list[str]:
        """The identities that the sender wants it highlighted for."""
        return list(self._envelope.mentions)

    @property
    def kind(self) -> str:
        """The sender's label for it, or an empty string."""
        return self._envelope.kind

    @property
    def reply_to(self) -> int | None:
        """The seq that its sender says it answers, or None."""
        return self._envelope.reply_to or None

    @property
    def outcome(self) -> str | None:
        """How the task at `reply_to` has ended, "done" or "dead", if it is such a notice."""
        return self._envelope.outcome or None

    @property
    def queue(self) -> str | None:
        """For a task, the name of its queue. Otherwise None."""
        return self._envelope.queue or None

    @property
    def message_id(self) -> str:
        """The same in every redelivery. The node generates it unless the sender gave one."""
        return self._envelope.message_id

    @property
    def trace_id(self) -> str:
        """Shared by a message and all replies to it and forwards of it."""
        return self._envelope.trace_id

    @property
    def hop(self) -> int:
        """The hops left. At 0, a reply or a forward is dropped."""
        return self._envelope.hop

    @property
    def delivery_mode(self) -> str:
        """Either "store_if_offline" or "online_only"."""
        return self._envelope.delivery_mode

    @property
    def time(self) -> datetime:
        """When it was sent, in UTC: by the node's clock, unless the sender gave a timestamp."""
        return from_unix_ms(self._envelope.timestamp)

    def __repr__(self) -> str:
        return (
            f"Message(room={self.room!r}, seq={self.seq}, sender={self.sender!r}, "
            f"payload={self.payload!r})"
        )


class Message(MessageFields):
    """A message received from a room.

    Attributes:
        payload: The decoded JSON value.
        epoch: The id of the cluster that `seq` belongs to. Save the two together.
        mentioned: Whether this client's identity is in `mentions`.
    """

    __slots__ = ("_client", "_is_auto_acked")

    def __init__(
        self,
        envelope: Envelope,
        epoch: str,
        reader: str,
        client: _RoomCalls,
        is_auto_acked: bool = False,
    ) -> None:
        super().__init__(envelope, epoch, reader in envelope.mentions, payload_of(envelope))
        self._client, self._is_auto_acked = client, is_auto_acked

    async def reply(
        self,
        payload: Any,
        *,
        mentions: Iterable[str] = (),
        kind: str = "",
        once: bool = False,
        new_trace: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Reply to the room, or only to the sender if this is a direct message or a task.

        The reply continues this message's trace and hop count, so that loops are stopped.

        Args:
            payload: Any JSON value.
            mentions: Identities to highlight it for. This does not change who receives it.
            kind: A label for the recipients, passed through unchanged.
            once: If this identity has replied to the message with `once` before, send nothing,
                whatever the words. The receipt is then "duplicate". Use it against redelivery.
            new_trace: Start the loop guards afresh, for a conversation that is rightly long.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            ValidationError: The sender of a direct message no longer has a token for the room.

        Example:
            await message.reply({"text": "done"}, once=True)
        """
        return await self._client.send(
            self.room,
            payload,
            to=None if self.to is None and not self.queue else [self.sender],
            mentions=mentions,
            kind=kind,
            reply_to=self.seq,
            once=once,
            hop=limits.DEFAULT_HOPS if new_trace else self.hop,
            trace_id=None if new_trace else self.trace_id,
            idempotency_key=idempotency_key,
            timeout=timeout,
        )

    async def forward(
        self,
        room: str,
        *,
        to: Iterable[str] | None = None,
        mentions: Iterable[str] = (),
        queue: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Send this payload on, under this client's identity.

        It keeps its kind and delivery mode, and continues its trace and hop count.

        Args:
            room: The room to send it to.
            to: Deliver only to these identities, members or not. By default, to every member.
            mentions: Identities to highlight it for. This does not change who receives it.
            queue: Make it a task in this queue of that room.
            idempotency_key: Derive it from `message_id` to forward a redelivery only once.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            await message.forward("audit")
        """
        return await self._client.send(
            room,
            self.payload,
            to=to,
            mentions=mentions,
            kind=self.kind,
            delivery_mode=self.delivery_mode,
            queue=queue,
            hop=self.hop,
            trace_id=self.trace_id,
            idempotency_key=idempotency_key,
            timeout=timeout,
        )

    async def ack(self, *, only: bool = False, timeout: float | None = None) -> None:
        """Acknowledge this message and all before it in its room. For `auto_ack=False`.

        Args:
            only: Leave the earlier ones waiting.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            LimitExceeded: With `only`, 1,000 are acknowledged ahead of a waiting one already.

        Example:
            await message.ack(only=True)
        """
        if self.queue:
            raise ValidationError("a task is not acknowledged: end it with done, retry or fail")
        if only and self._is_auto_acked:
            raise ValidationError("`only` needs auto_ack=False, or the loop acknowledges the rest")
        await self._client.ack(self.room, self.seq, only=only, epoch=self.epoch, timeout=timeout)


class _Unread(NamedTuple):
    item: Envelope | broker_pb2.Gap
    epoch: str
    credit_bytes: int  # Returned to the node once the item is read.


class Messages(Subscription):
    """A room subscription. Enter it with `async with`, then read it with `async for`.

    The loop ends when the identity leaves the room that it subscribed to.
    """

    def __init__(
        self,
        client: _RoomCalls,
        link: Link,
        acks: Acks | None,
        first_request: broker_pb2.SubscribeRequest,
        timeout: float,
    ) -> None:
        super().__init__(link, timeout)
        self._client, self._acks, self._first_request = client, acks, first_request
        self._epoch, self._resume_mark = "", 0
        # A resume starts here, since another connection may have moved the acknowledged seqs.
        self._received: dict[str, int] = {}
        self._unread: deque[_Unread] = deque()
        self._last_yielded: Message | None = None
        self._hearing: asyncio.Future[Any] | None = None  # Of the gap that is first in `_unread`.

    @property
    def epoch(self) -> str:
        """The cluster's current epoch. To save a position, use the message's own `epoch`."""
        return self._epoch

    async def __aexit__(self, *exception: object) -> None:
        raised = exception[1] if exception else None
        if raised is None:
            self._acknowledge_last()
        self._close()
        if self._acks and isinstance(raised, Exception | None):  # A cancellation does not wait.
            await self._acks.flush(self._timeout)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        self._acknowledge_last()
        if self._acks and self._acks.is_starved:
            await self._acks.flush(_STARVED_ACKS_SECONDS)
        while True:
            while not self._unread:
                await self._wait_to_iterate()
            item, epoch, credit_bytes = first = self._unread[0]
            if not isinstance(item, Envelope):
                await self._report(item)
                if not (self._unread and self._unread[0] is first):
                    continue
                self._hearing = None
            self._unread.popleft()
            self._unread_bytes -= credit_bytes
            self._consumed(credit_bytes)
            if isinstance(item, Envelope):
                reader, is_auto_acked = self._link.welcome.identity, self._acks is not None
                self._last_yielded = Message(item, epoch, reader, self._client, is_auto_acked)
                return self._last_yielded
            if self._acks and item.reason == "retention":  # It repeats until acknowledged.
                self._acks.add(item.room, epoch, item.seq)

    async def _report(self, gap: broker_pb2.Gap) -> None:
        """Before anything acknowledges it, and once, even if its reader is cancelled meanwhile."""
        self._hearing = self._hearing or self._link.report(Gap(gap.room, gap.seq, gap.reason))
        if self._hearing:
            await self._link.notices.wait(self._hearing)

    def _acknowledge_last(self) -> None:
        message, self._last_yielded = self._last_yielded, None
        if self._acks and message:
            self._acks.add(message.room, message.epoch, message.seq)

    def _request(self) -> Request:
        if not self._is_open:
            return Request(subscribe=self._first_request)
        request = broker_pb2.SubscribeRequest(epoch=self._epoch, moved=self._link.has_moved)
        if self._first_request.HasField("room"):
            request.room = self._first_request.room
            request.after_seq, request.no_join = self._received[request.room], True
        else:
            request.after_seqs.update(self._received)
            request.resume_mark = self._resume_mark
        return Request(subscribe=request)

    def _on_notice(self, encoded: bytes) -> None:
        notice = broker_pb2.SubscribeResponse.FromString(encoded)
        fresh: list[Envelope | broker_pb2.Gap] = []
        match notice.WhichOneof("kind"):
            case "subscribed":
                self._epoch, self._is_open = notice.subscribed.epoch, True
                self._received = dict(notice.subscribed.after_seqs)
                self._resume_mark = notice.subscribed.resume_mark
            case "messages":
                self._failures = 0
                fresh += [e for e in notice.messages.envelopes if self._advance(e.room_id, e.seq)]
            case "gap":
                self._advance(notice.gap.room, notice.gap.seq)
                fresh.append(notice.gap)
            case "left":
                self._on_ended_by_node()
                self._unread = deque(u for u in self._unread if _is_direct(u.item))
                self._close()
        share, rest = divmod(len(encoded), len(fresh) or 1)
        self._unread.extend(_Unread(item, self._epoch, share) for item in fresh)
        self._unread_bytes += share * len(fresh)
        self._consumed(rest if fresh else share)

    def _advance(self, room: str, seq: int) -> bool:
        is_new = seq > self._received.get(room, 0)
        if is_new:
            self._received[room] = seq
        return is_new


def _is_direct(item: Envelope | broker_pb2.Gap) -> bool:
    return isinstance(item, Envelope) and item.HasField("to")
