"""One subscription to a room, or to all of an identity's rooms."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.place import Place, gap_notice
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_name, check_number
from raftcast.delivery.subscription import Reading
from raftcast.protos.broker_pb2 import (
    Left,
    RoomKeepalive,
    Subscribed,
    SubscribeRequest,
    SubscribeResponse,
)

_KEEPALIVE = SubscribeResponse(keepalive=RoomKeepalive()).SerializeToString()
_LEFT = SubscribeResponse(left=Left()).SerializeToString()


def check_subscribe(request: SubscribeRequest) -> None:
    if request.HasField("room"):
        check_name("room", request.room)
        if request.after_seqs:
            raise ValidationError("a subscription to one room resumes after one seq")
    elif request.HasField("after_seq"):
        raise ValidationError("a subscription to all rooms resumes after a seq for each room")
    for seq in (request.after_seq, *request.after_seqs.values()):
        check_number("the seq to resume after", seq)


class Subscriber(NamedTuple):
    identity: str
    may_use: Callable[[str], bool]
    places: dict[str, Place]  # Subscriptions that share these send nothing twice between them.


class RoomCursor:
    """Must be made after the join has been applied, or after a read barrier."""

    kind = "subscribe"

    def __init__(
        self,
        audience: Audience,
        subscriber: Subscriber,
        request: SubscribeRequest,
        epoch: str,
        keepalive_ms: int,
    ) -> None:
        self._audience, self._subscriber, self._identity = audience, subscriber, subscriber.identity
        self._room = request.room if request.HasField("room") else None
        self._is_live = not request.backlog_only
        self._places: dict[str, Place] = {}
        self._backlog_ends: dict[str, int] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._must_list_rooms = False
        self._joins = audience.rooms.seat(self._room, self._identity).joins if self._room else 0

        rooms = [self._room] if self._room else self._list_rooms()
        if self._is_live and sum(len(room.encode()) + 16 for room in rooms) > limits.PAGE_BYTES:
            raise LimitExceeded(
                f"the names of all of an identity's rooms must fit in {limits.PAGE_BYTES:,} bytes "
                "to be followed at once: subscribe to them one by one"
            )
        subscribed, gaps = Subscribed(epoch=epoch, keepalive_ms=keepalive_ms), []
        for room in rooms:
            is_usable = self._start(room, request, is_same_epoch=request.epoch in ("", epoch))
            if not is_usable:
                gaps.append(gap_notice(room, self._places[room].seq, "epoch"))
            if self._is_live:
                subscribed.after_seqs[room] = self._places[room].seq
        self._opening = [SubscribeResponse(subscribed=subscribed).SerializeToString(), *gaps]

    # For the subscription table

    @property
    def topic(self) -> "RoomCursor":
        return self  # The audience knows better than a topic could whom a message concerns.

    def attach(self) -> None:
        if self._is_live:
            self._audience.by_identity.add(self._identity, self)
            for room in self._places:
                self._follow(room)

    def detach(self) -> None:
        if self._is_live:
            self._audience.by_identity.remove(self._identity, self)
            for room, place in self._places.items():
                self._audience.by_room.remove(room, self)
                place.followers -= 1
                place.is_idle = False

    def published(self) -> int:
        return 0  # Never too slow: its messages are stored, so waiting for it costs nothing.

    def has_more(self) -> bool:
        return bool(self._opening or self._due or self._must_list_rooms) or not self._is_live

    def read(self) -> Reading:
        if self._opening:
            opening, self._opening = self._opening, []
            return Reading(opening, 0, sum(map(len, opening)))
        if self._must_list_rooms:
            self._must_list_rooms = False
            for name in self._list_rooms():
                self.notice(name, 0)
        if not self._due:
            return Reading([], 0, 0, is_last=not self._is_live)

        name, _ = self._due.popitem(last=False)
        rooms, place = self._audience.rooms, self._places[name]
        room, seat = rooms.find(name), rooms.seat(name, self._identity)
        has_left = seat.joined_after is None or seat.joins != self._joins
        if self._room and self._is_live and has_left:
            return Reading([_LEFT], 0, 0, is_last=True)
        through = self._backlog_ends.get(name, room.last_seq)
        reading = place.read(self._audience, room, seat, through)
        if place.has_more(through):
            self._due[name] = None
        elif self._is_live:
            place.is_idle = True
        return reading

    def keepalive(self) -> bytes:
        return _KEEPALIVE

    def farewell(self, reason: str) -> bytes:
        raise AssertionError(f"a room's subscriber is never dropped ({reason})")

    # For the audience

    def notice(self, room: str, news_after: int) -> bool:
        if room not in self._places:
            if self._room or not self._subscriber.may_use(room):
                return False
            # The identity is new to the room, unless it came there inside a snapshot.
            start = 0 if self._must_list_rooms else news_after
            self._places[room] = self._subscriber.places.setdefault(room, Place(start))
            self._follow(room)
        self._places[room].wake(news_after)
        self._due[room] = None
        return True

    def notice_all(self) -> None:
        for room in self._places:
            self.notice(room, 0)
        self._must_list_rooms = self._room is None

    def _list_rooms(self) -> list[str]:
        return list(filter(self._subscriber.may_use, self._audience.rooms.rooms_of(self._identity)))

    def _follow(self, room: str) -> None:
        self._audience.by_room.add(room, self)
        self._places[room].followers += 1

    def _start(self, name: str, request: SubscribeRequest, is_same_epoch: bool) -> bool:
        """Find where to start in a room. Return False if the client's cursor is of no use."""
        room, seat = (
            self._audience.rooms.find(name),
            self._audience.rooms.seat(name, self._identity),
        )
        after: int | None = None
        if request.HasField("after_seq"):
            after = request.after_seq
        elif name in request.after_seqs or (request.epoch and not self._room):
            after = request.after_seqs.get(name, 0)
        is_usable = is_same_epoch and (after or 0) <= room.last_seq

        place = self._places[name] = self._subscriber.places.setdefault(name, Place(seat.acked))
        place.is_idle = False
        if not place.followers:
            place.live_after = room.last_seq
        if after is not None and is_usable:
            place.seq, place.live_after = after, room.last_seq
            if self._is_live and seat.last_online_only(room) > after:
                place.missed_online_seq = seat.last_online_only(room)
        if not self._is_live:
            self._backlog_ends[name] = room.last_seq
        self._due[name] = None
        return is_usable
