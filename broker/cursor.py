"""One subscription to one room."""

from collections.abc import Callable, Hashable

from raftcast.broker.opening import Opening
from raftcast.broker.read_position import ReadPosition
from raftcast.core.steps import finish
from raftcast.delivery.accounts import ROOMS
from raftcast.delivery.subscription import Cursor, Reading
from raftcast.protos.broker_pb2 import Left, RoomKeepalive, SubscribeResponse

KEEPALIVE = SubscribeResponse(keepalive=RoomKeepalive()).SerializeToString()
_LEFT = SubscribeResponse(left=Left()).SerializeToString()


class RoomCursor(Cursor):
    """Must be made after the join has been applied, or after a read barrier.

    It is never dropped as a slow consumer: its messages are stored, so waiting costs nothing.
    A broadcast goes through thousands of these, so each refers to few objects of its own.
    """

    __slots__ = (
        "_account",
        "_audience",
        "_backlog_end",
        "_first_notices",
        "_generation",
        "_is_due",
        "_is_live",
        "_joins",
        "_member",
        "_opening",
        "_position",
        "_room",
    )
    kind = "subscribe"

    def __init__(self, opening: Opening, room: str) -> None:
        self._opening: Opening | None = opening  # Freed once it has run, to save kilobytes.
        self._audience, self._account = opening.audience, opening.subscriber.account
        self._is_live, self._is_due = opening.is_live, True
        self._look_up(room, opening.subscriber.identity)
        self._joins, self._backlog_end = self._member.joins, self._room.last_seq
        self._first_notices: list[bytes] | None = None

    # For the subscription table

    @property
    def topic(self) -> Hashable:
        return self

    def attach(self) -> None:
        assert self._opening
        self._first_notices, self._opening = finish(self._opening.run(self._follow)), None

    def detach(self) -> None:
        self._account.release(ROOMS)
        if self._is_live:
            if self._position.leave_group:
                self._position.leave_group()
            self._audience.by_identity.remove(self._member.identity, self)
            self._audience.by_room.remove(self._room.name, self)
            self._position.subscriptions -= 1
            self._position.is_caught_up = False

    def has_more(self) -> bool:
        return self._is_due or not self._is_live

    def read(self) -> Reading | None:
        if not self._is_due:
            return None if self._is_live else Reading([], 0, 0, is_last=True)
        if notices := self._first_notices:
            self._first_notices = None
            return Reading(notices, 0, sum(map(len, notices)))
        if self._generation is not self._audience.rooms.generation:
            self._look_up(self._room.name, self._member.identity)
        room, member, position = self._room, self._member, self._position
        if self._is_live and (member.joined_after is None or member.joins != self._joins):
            return Reading([_LEFT], 0, 0, is_last=True)
        through = room.last_seq if self._is_live else self._backlog_end
        reading = position.read(self._audience, room, member, through)
        self._is_due = position.has_more(through)
        if self._is_live and not self._is_due:
            position.is_caught_up = True
        return reading

    def keepalive(self) -> bytes:
        return KEEPALIVE

    # For the audience

    def notify(self, room: str, new_after_seq: int) -> bool:
        if room != self._room.name:
            return False
        self._position.wake(new_after_seq)
        self._is_due = True
        return True

    def notify_all(self) -> None:
        self.notify(self._room.name, 0)

    # For a group that sends the room's broadcasts in its place

    @property
    def room(self) -> str:
        return self._room.name

    @property
    def may_join_group(self) -> bool:
        position = self._position
        is_alone = position.subscriptions == 1 and not position.leave_group
        return is_alone and position.is_caught_up and not self._is_due

    def join_group(self, leave: Callable[[], None]) -> None:
        """It calls `leave` before anything else uses its position, as for a direct message."""
        self._position.leave_group = leave
        self._audience.by_room.remove(self._room.name, self)

    def resume_from(self, group: ReadPosition) -> None:
        position = self._position
        position.leave_group, position.seq = None, max(position.seq, group.seq)
        position.is_caught_up, self._is_due = group.is_caught_up, not group.is_caught_up
        self._audience.by_room.add(self._room.name, self)

    def _look_up(self, room: str, identity: str) -> None:
        rooms = self._audience.rooms
        self._room, self._member = rooms.find(room), rooms.member(room, identity)
        self._generation = rooms.generation

    def _follow(self, room: str, position: ReadPosition) -> None:
        self._account.add(ROOMS, 1)  # The share of subscriptions bounds these.
        self._position = position
        if self._is_live:
            self._audience.by_identity.add(self._member.identity, self)
            self._audience.by_room.add(room, self)
            position.subscriptions += 1
