"""One subscription to a room, or to all of an identity's rooms."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.place import Place, gap_notice
from raftcast.broker.rooms import Room, Seat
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
    for seq in (request.after_seq, request.resume_mark, *request.after_seqs.values()):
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
        self._request, self._is_same_epoch = request, request.epoch in ("", epoch)
        self._subscribed = Subscribed(epoch=epoch, keepalive_ms=keepalive_ms)
        self._room = request.room if request.HasField("room") else None
        self._is_live = not request.backlog_only
        self._joins = audience.rooms.seat(self._room, self._identity).joins if self._room else 0
        self._places: dict[str, Place] = {}
        self._backlog_ends: dict[str, int] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._opening: list[bytes] = []
        self._is_open = self._must_list_rooms = False

    # For the subscription table

    @property
    def topic(self) -> "RoomCursor":
        return self  # The audience knows better than a topic could whom a message concerns.

    def attach(self) -> None:
        if self._room:  # Opening all rooms can take a while, so that waits for its turn.
            self._open([self._room])

    def detach(self) -> None:
        if self._is_live and self._is_open:
            self._audience.by_identity.remove(self._identity, self)
            for room, place in self._places.items():
                self._audience.by_room.remove(room, self)
                place.followers -= 1
                place.is_idle = False

    def published(self) -> int:
        return 0  # Never too slow: its messages are stored, so waiting for it costs nothing.

    def has_more(self) -> bool:
        is_waiting = self._is_open and self._is_live
        return bool(not is_waiting or self._opening or self._due or self._must_list_rooms)

    def read(self) -> Reading:
        if not self._is_open:
            self._open(self._rooms_to_open())
        if self._opening:
            opening, self._opening = self._opening, []
            return Reading(opening, 0, sum(map(len, opening)))
        if self._must_list_rooms:
            for name in self._audience.rooms.active_rooms(self._identity, self._mark):
                self.notice(name, 0)
            self._must_list_rooms = False
        if not self._due:
            return Reading([], 0, 0, is_last=not self._is_live)

        name, _ = self._due.popitem(last=False)
        place, (room, seat) = self._places[name], self._look_up(name)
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
            start = news_after
            if self._must_list_rooms:  # There may be more inside a snapshot.
                start = self._audience.mailbox.position_at(*self._look_up(room), self._mark)
            place = self._places[room] = self._subscriber.places.setdefault(room, Place(start))
            self._follow(room, place)
        self._places[room].wake(news_after)
        self._due[room] = None
        return True

    def notice_all(self) -> None:
        for room in self._places:
            self.notice(room, 0)
        self._must_list_rooms = self._room is None

    # Opening

    def _look_up(self, room: str) -> tuple[Room, Seat]:
        return self._audience.rooms.find(room), self._audience.rooms.seat(room, self._identity)

    def _rooms_to_open(self) -> list[str]:
        """Rooms where nothing is owed are left out until something is, or they would pile up."""
        audience, request = self._audience, self._request
        mark = request.resume_mark if request.HasField("resume_mark") else limits.MAX_NUMBER
        names = set(audience.rooms.active_rooms(self._identity, mark))
        for name, after in request.after_seqs.items():
            if not self._is_same_epoch or self._look_up(name)[1].last_direct > after:
                names.add(name)
        rooms = sorted(filter(self._subscriber.may_use, names))
        if self._is_live and sum(len(room.encode()) + 16 for room in rooms) > limits.PAGE_BYTES:
            raise LimitExceeded(
                f"the names of all of an identity's rooms must fit in {limits.PAGE_BYTES:,} bytes "
                "to be followed at once: leave some, or subscribe to them one by one"
            )
        if self._is_live and audience.by_room.size + len(rooms) > limits.MAX_FOLLOWED_ROOMS:
            raise LimitExceeded(
                f"a node's subscriptions are limited to {limits.MAX_FOLLOWED_ROOMS:,} rooms in all"
            )
        return rooms

    def _open(self, rooms: list[str]) -> None:
        subscribed = self._subscribed
        self._mark = subscribed.resume_mark = self._audience.rooms.direct_serial
        unusable = [room for room in rooms if not self._start(room)]
        if self._is_live:
            self._audience.by_identity.add(self._identity, self)
            for room, place in self._places.items():
                self._follow(room, place)
                subscribed.after_seqs[room] = place.seq
        self._is_open = True
        self._opening = [
            SubscribeResponse(subscribed=subscribed).SerializeToString(),
            *(gap_notice(room, self._places[room].seq, "epoch") for room in unusable),
        ]

    def _follow(self, room: str, place: Place) -> None:
        self._audience.by_room.add(room, self)
        place.followers += 1

    def _start(self, name: str) -> bool:
        """Find where to start in a room. Return False if the client's cursor is of no use."""
        request, (room, seat) = self._request, self._look_up(name)
        after = request.after_seq if request.HasField("after_seq") else request.after_seqs.get(name)
        if after is None and request.HasField("resume_mark") and not self._room:
            after = self._audience.mailbox.position_at(room, seat, request.resume_mark)
        is_usable = self._is_same_epoch and (after or 0) <= room.last_seq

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
