"""Which rooms a subscription begins with, and where in each."""

from collections.abc import Callable
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.read_position import ReadPosition, gap_notice
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded
from raftcast.protos.broker_pb2 import Subscribed, SubscribeRequest, SubscribeResponse


class Subscriber(NamedTuple):
    identity: str
    may_use: Callable[[str], bool]
    # Subscriptions that share these never deliver the same message twice.
    positions: dict[str, ReadPosition]


class Opening:
    def __init__(
        self,
        audience: Audience,
        subscriber: Subscriber,
        request: SubscribeRequest,
        epoch: str,
        keepalive_ms: int,
    ) -> None:
        self.audience, self.subscriber = audience, subscriber
        self.room = request.room if request.HasField("room") else None
        self.is_live = not request.backlog_only
        self._request, self._is_same_epoch = request, request.epoch in ("", epoch)
        self._subscribed = Subscribed(epoch=epoch, keepalive_ms=keepalive_ms)

    def run(self) -> tuple[dict[str, ReadPosition], list[bytes]]:
        """Return the position in each room, and the first notices."""
        rooms = [self.room] if self.room else self._active_rooms()
        unusable = [room for room in rooms if not self._start(room)]
        positions = {room: self.subscriber.positions[room] for room in rooms}
        subscribed = self._subscribed
        subscribed.resume_mark = self.audience.rooms.direct_serial
        if self.is_live:
            subscribed.after_seqs.update(
                {room: position.seq for room, position in positions.items()}
            )
        return positions, [
            SubscribeResponse(subscribed=subscribed).SerializeToString(),
            *(gap_notice(room, positions[room].seq, "epoch") for room in unusable),
        ]

    def _active_rooms(self) -> list[str]:
        """A room that it has not joined is listed only while it has direct messages there."""
        audience, request, identity = self.audience, self._request, self.subscriber.identity
        serial = request.resume_mark if request.HasField("resume_mark") else limits.MAX_NUMBER
        names = set(audience.rooms.active_rooms(identity, serial))
        for name, after in request.after_seqs.items():
            if not self._is_same_epoch or audience.rooms.member(name, identity).last_direct > after:
                names.add(name)
        rooms = sorted(filter(self.subscriber.may_use, names))
        if self.is_live and sum(len(room.encode()) + 16 for room in rooms) > limits.PAGE_BYTES:
            raise LimitExceeded(
                f"the names of all of an identity's rooms must fit in {limits.PAGE_BYTES:,} bytes "
                "to be followed at once: leave some, or subscribe to them one by one"
            )
        if self.is_live and audience.by_room.size + len(rooms) > limits.MAX_FOLLOWED_ROOMS:
            raise LimitExceeded(
                f"a node's subscriptions are limited to {limits.MAX_FOLLOWED_ROOMS:,} rooms in all"
            )
        return rooms

    def _start(self, name: str) -> bool:
        """Find where to start in a room. Return False if the client's cursor is of no use."""
        request, rooms = self._request, self.audience.rooms
        room, member = rooms.find(name), rooms.member(name, self.subscriber.identity)
        after = request.after_seq if request.HasField("after_seq") else request.after_seqs.get(name)
        if after is None and request.HasField("resume_mark") and not self.room:
            after = self.audience.mailbox.position_at(room, member, request.resume_mark)
        is_usable = self._is_same_epoch and (after or 0) <= room.last_seq

        position = self.subscriber.positions.setdefault(name, ReadPosition(member.acked))
        position.is_caught_up = False
        if not position.subscriptions:
            position.live_after = room.last_seq
        if after is not None and is_usable:
            position.seq, position.live_after = after, room.last_seq
            if self.is_live and member.last_online_only(room) > after:
                position.missed_online_seq = member.last_online_only(room)
        return is_usable
