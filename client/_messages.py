"""The messages owed to an identity, in room order, each once."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple, Self

from raftcast.client._acks import Acks
from raftcast.client._link import Link
from raftcast.client._message import Message
from raftcast.client._models import Gap
from raftcast.client._subscription import Subscription
from raftcast.protos import broker_pb2
from raftcast.protos.session_pb2 import Request, Response

if TYPE_CHECKING:
    from raftcast.client._rooms import RoomCalls


class _Unread(NamedTuple):
    item: broker_pb2.Envelope | broker_pb2.Gap
    epoch: str
    share: int  # Of the credit.


class Messages(Subscription):
    """Enter it with `async with`, then read it with `async for`. Leaving the room ends it."""

    def __init__(
        self,
        client: "RoomCalls",
        link: Link,
        acks: Acks | None,
        first_request: broker_pb2.SubscribeRequest,
        timeout: float,
    ) -> None:
        super().__init__(link, timeout)
        self._client, self._acks, self._first_request = client, acks, first_request
        self._epoch, self._resume_mark = "", 0
        # Our own cursors, not the acknowledged ones, which another connection may have moved.
        self._received: dict[str, int] = {}
        self._unread: deque[_Unread] = deque()
        self._in_hand: Message | None = None

    @property
    def epoch(self) -> str:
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
        while True:
            while not self._unread:
                await self._wait_to_iterate()
            item, epoch, share = self._unread.popleft()
            self._unread_bytes -= share
            self._consumed(share)
            if isinstance(item, broker_pb2.Envelope):
                self._in_hand = Message(item, epoch, self._link.identity, self._client)
                return self._in_hand
            self._link.report(Gap(item.room, item.seq, item.reason))
            if self._acks and item.reason == "retention":  # Or it would be reported for ever.
                self._acks.add(item.room, epoch, item.seq)

    def _acknowledge_last(self) -> None:
        message, self._in_hand = self._in_hand, None
        if self._acks and message:
            self._acks.add(message.room, message.epoch, message.seq)

    def _request(self) -> Request:
        if not self._is_open:
            return Request(subscribe=self._first_request)
        request = broker_pb2.SubscribeRequest(epoch=self._epoch)
        if self._first_request.HasField("room"):
            request.room = self._first_request.room
            request.after_seq, request.no_join = self._received[request.room], True
        else:
            request.after_seqs.update(self._received)
            request.resume_mark = self._resume_mark
        return Request(subscribe=request)

    def _on_notice(self, response: Response) -> None:
        notice = response.subscribe
        fresh: list[broker_pb2.Envelope | broker_pb2.Gap] = []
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
        share, rest = divmod(notice.ByteSize(), len(fresh) or 1)
        self._unread.extend(_Unread(item, self._epoch, share) for item in fresh)
        self._unread_bytes += share * len(fresh)
        self._consumed(rest if fresh else share)

    def _advance(self, room: str, seq: int) -> bool:
        is_new = seq > self._received.get(room, 0)
        if is_new:
            self._received[room] = seq
        return is_new


def _is_direct(item: broker_pb2.Envelope | broker_pb2.Gap) -> bool:
    return isinstance(item, broker_pb2.Envelope) and item.HasField("to")
