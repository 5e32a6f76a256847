"""One subscription to all of an identity's rooms."""

from collections import OrderedDict

from raftcast.broker.cursor import KEEPALIVE
from raftcast.broker.opening import Opening
from raftcast.broker.read_position import ReadPosition
from raftcast.broker.rooms import Member, Room
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded
from raftcast.core.steps import Steps
from raftcast.delivery.accounts import REQUEST_BYTES, ROOMS
from raftcast.delivery.subscription import Cursor, Reading


class AllRoomsCursor(Cursor):
    """Must be made after a read barrier.

    It is never dropped as a slow consumer: its messages are stored, so waiting costs nothing.
    """

    kind = "subscribe"

    def __init__(self, opening: Opening) -> None:
        self._opening: Opening | None = opening  # Freed once it has run, to save kilobytes.
        self._audience, self._subscriber = opening.audience, opening.subscriber
        self._identity = opening.subscriber.identity
        self._is_live = opening.is_live
        self._positions: dict[str, ReadPosition] = {}
        self._backlog_ends: dict[str, int] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._first_notices: list[bytes] = []
        self._must_list_rooms = self._is_listening = False
        self._opening_steps: Steps[None] | None = None
        self._failure: LimitExceeded | None = None

    # For the subscription table

    def attach(self) -> None:
        assert self._opening
        self._subscriber.account.take(REQUEST_BYTES, self._opening.held_bytes)
        self._opening_steps = self._open(self._opening)  # That is slow, so it is left to `read`.

    def detach(self) -> None:
        account = self._subscriber.account
        if self._opening:
            account.release(REQUEST_BYTES, self._opening.held_bytes)
            self._opening = self._opening_steps = None
        account.release(ROOMS, len(self._positions))
        if self._is_listening:
            self._audience.by_identity.remove(self._identity, self)
            for room, position in self._positions.items():
                self._audience.by_room.remove(room, self)
                position.subscriptions -= 1
                position.is_caught_up = False

    def has_more(self) -> bool:
        is_waiting = self._is_live and not self._opening
        has_news = self._due or self._first_notices or self._must_list_rooms or self._failure
        return not is_waiting or bool(has_news)

    def read(self) -> Reading | None:
        if not self._due and not self.has_more():
            return None
        if self._failure:
            raise self._failure
        for _ in self._opening_steps or ():
            return Reading([], 0, limits.FRAME_FILL_BYTES)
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
        through = self._backlog_ends.get(name, room.last_seq)
        reading = position.read(self._audience, room, member, through)
        if position.has_more(through):
            self._due[name] = None
        elif self._is_live:
            position.is_caught_up = True
        return reading

    def keepalive(self) -> bytes:
        return KEEPALIVE

    # For the audience

    def notify(self, room: str, new_after_seq: int) -> bool:
        if room not in self._positions:
            if not self._subscriber.may_use(room):
                return False
            if self._opening and self._opening.will_start(room):
                return False
            if not (account := self._subscriber.account).has_room(ROOMS, 1):
                self._failure = self._failure or account.refuse(ROOMS, 1)
                return True
            start = new_after_seq
            if self._must_list_rooms:  # A snapshot may have brought earlier messages.
                start = self._audience.mailbox.position_at(
                    *self._look_up(room), self._resume_serial
                )
            self._follow(room, self._subscriber.positions.setdefault(room, ReadPosition(start)))
        self._positions[room].wake(new_after_seq)
        self._due[room] = None
        return True

    def notify_all(self) -> None:
        for room in self._positions:
            self.notify(room, 0)
        self._must_list_rooms = True

    def _look_up(self, room: str) -> tuple[Room, Member]:
        return self._audience.rooms.find(room), self._audience.rooms.member(room, self._identity)

    def _open(self, opening: Opening) -> Steps[None]:
        self._resume_serial = self._audience.rooms.direct_serial
        if self._is_live:
            self._audience.by_identity.add(self._identity, self)
            self._is_listening = True
        self._first_notices = yield from opening.run(self._follow)
        self._opening = self._opening_steps = None
        self._subscriber.account.release(REQUEST_BYTES, opening.held_bytes)

    def _follow(self, room: str, position: ReadPosition) -> None:
        self._subscriber.account.take(ROOMS)
        self._positions[room], self._due[room] = position, None
        if self._is_live:
            self._audience.by_room.add(room, self)
            position.subscriptions += 1
        else:
            self._backlog_ends[room] = self._audience.rooms.find(room).last_seq
