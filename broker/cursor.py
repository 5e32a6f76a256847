"""One subscription to a room, or to all of an identity's rooms."""

from collections import OrderedDict

from raftcast.broker.opening import Opening
from raftcast.broker.read_position import ReadPosition
from raftcast.broker.rooms import Member, Room
from raftcast.delivery.subscription import Cursor, Reading
from raftcast.protos.broker_pb2 import Left, RoomKeepalive, SubscribeResponse

_KEEPALIVE = SubscribeResponse(keepalive=RoomKeepalive()).SerializeToString()
_LEFT = SubscribeResponse(left=Left()).SerializeToString()


class RoomCursor(Cursor):
    """Must be made after the join has been applied, or after a read barrier.

    It is never dropped as a slow consumer: its messages are stored, so waiting costs nothing.
    """

    kind = "subscribe"

    def __init__(self, opening: Opening) -> None:
        self._opening: Opening | None = opening  # Freed once it has run, to save kilobytes.
        self._audience, self._subscriber = opening.audience, opening.subscriber
        self._identity = opening.subscriber.identity
        self._room, self._is_live = opening.room, opening.is_live
        self._joins = self._look_up(self._room)[1].joins if self._room else 0
        self._positions: dict[str, ReadPosition] = {}
        self._backlog_ends: dict[str, int] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._first_notices: list[bytes] = []
        self._must_list_rooms = False

    # For the subscription table

    def attach(self) -> None:
        if self._room and self._opening:  # Opening all rooms is slow, so it is left to `read`.
            self._open(self._opening)

    def detach(self) -> None:
        if self._is_live and not self._opening:
            self._audience.by_identity.remove(self._identity, self)
            for room, position in self._positions.items():
                self._audience.by_room.remove(room, self)
                position.subscriptions -= 1
                position.is_caught_up = False

    def has_more(self) -> bool:
        is_waiting = self._is_live and not self._opening
        return bool(not is_waiting or self._first_notices or self._due or self._must_list_rooms)

    def read(self) -> Reading | None:
        if not self._due and not self.has_more():
            return None
        if self._opening:
            self._open(self._opening)
        if self._first_notices:
            notices, self._first_notices = self._first_notices, []
            return Reading(notices, 0, sum(map(len, notices)))
        if self._must_list_rooms:
            for name in self._audience.rooms.active_rooms(self._identity, self._resume_serial):
                self.notify(name, 0)
            self._must_list_rooms = False
        if not self._due:
            return Reading([], 0, 0, is_last=not self._is_live)

        name, _ = self._due.popitem(last=False)
        position, rooms = self._positions[name], self._audience.rooms
        room, member = rooms.find(name), rooms.member(name, self._identity)
        has_left = member.joined_after is None or member.joins != self._joins
        if self._room and self._is_live and has_left:
            return Reading([_LEFT], 0, 0, is_last=True)
        through = self._backlog_ends.get(name, room.last_seq)
        reading = position.read(self._audience, room, member, through)
        if position.has_more(through):
            self._due[name] = None
        elif self._is_live:
            position.is_caught_up = True
        return reading

    def keepalive(self) -> bytes:
        return _KEEPALIVE

    # For the audience

    def notify(self, room: str, new_after_seq: int) -> bool:
        if room not in self._positions:
            if self._room or not self._subscriber.may_use(room):
                return False
            start = new_after_seq
            if self._must_list_rooms:  # A snapshot may have brought earlier messages.
                start = self._audience.mailbox.position_at(
                    *self._look_up(room), self._resume_serial
                )
            position = self._positions[room] = self._subscriber.positions.setdefault(
                room, ReadPosition(start)
            )
            self._listen(room, position)
        self._positions[room].wake(new_after_seq)
        self._due[room] = None
        return True

    def notify_all(self) -> None:
        for room in self._positions:
            self.notify(room, 0)
        self._must_list_rooms = self._room is None

    def _look_up(self, room: str) -> tuple[Room, Member]:
        return self._audience.rooms.find(room), self._audience.rooms.member(room, self._identity)

    def _open(self, opening: Opening) -> None:
        rooms = self._audience.rooms
        self._positions, self._first_notices = opening.run()
        self._opening, self._resume_serial = None, rooms.direct_serial
        self._due.update(dict.fromkeys(self._positions))
        if self._is_live:
            self._audience.by_identity.add(self._identity, self)
            for room, position in self._positions.items():
                self._listen(room, position)
        else:
            self._backlog_ends = {room: rooms.find(room).last_seq for room in self._positions}

    def _listen(self, room: str, position: ReadPosition) -> None:
        self._audience.by_room.add(room, self)
        position.subscriptions += 1
