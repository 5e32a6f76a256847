"""Sends a room's broadcasts to JSON sockets that are caught up, a group of them at a time.

Waking a subscription and giving its connection a turn costs as much as the write itself. A group
has one read position and one turn, and writes the same bytes to each of its sockets. It deals only
with that case. For anything else a subscription leaves, and reads by itself until it has caught up.
"""

import contextlib
from functools import partial
from typing import Protocol

from raftcast.broker.cursor import RoomCursor
from raftcast.broker.read_position import ReadPosition
from raftcast.broker.recent import notice_of
from raftcast.core import limits
from raftcast.delivery.accounts import Account
from raftcast.delivery.subscription import Subscription
from raftcast.server.http.frames import RoomFrames, room_frames
from raftcast.server.http.sockets import TextMessages
from raftcast.server.node import Node

GROUP_SOCKETS = 16
# A longer run is worth a turn for each socket. A stalled one keeps a run, which no share counts.
_RUN_MESSAGES = 64
_RUN_BYTES = 16 * limits.KIB


class Recipient(Protocol):
    identity: str

    def is_writable(self) -> bool:
        """Whether it is open, has taken all that it was sent, and is within its token's share."""

    def send_shared(self, notice: RoomFrames, data: bytes, now: float) -> None: ...


class SocketGroups:
    def __init__(self, node: Node) -> None:
        self.node, self.messages = node, TextMessages()
        self._vacancies: dict[str, dict[_Group, None]] = {}  # By room.

    def add_if_caught_up(self, subscription: Subscription, recipient: Recipient) -> None:
        cursor = subscription.cursor
        if isinstance(cursor, RoomCursor) and cursor.may_join_group:
            vacant = self._vacancies.get(cursor.room)
            group = next(reversed(vacant)) if vacant else _Group(self, cursor.room)
            group.add(subscription, cursor, recipient)

    def note_vacancy(self, room: str, group: "_Group", has_one: bool) -> None:
        if has_one:
            self._vacancies.setdefault(room, {})[group] = None
        elif group in (vacant := self._vacancies.get(room, {})):
            del vacant[group]
            if not vacant:
                del self._vacancies[room]


class _Group:
    """A listener to its room, and a writer for the pacer."""

    account: Account
    sockets: int

    def __init__(self, groups: SocketGroups, room: str) -> None:
        self._groups, self._room = groups, room
        self._node, self._audience = groups.node, groups.node.broker.audience
        self._position = ReadPosition(0, is_caught_up=True)  # A wake brings it up to date.
        self._members: dict[Subscription, tuple[RoomCursor, Recipient]] = {}
        self._audience.by_room.add(room, self)

    def add(self, subscription: Subscription, cursor: RoomCursor, recipient: Recipient) -> None:
        self._members[subscription] = cursor, recipient
        cursor.join_group(partial(self._remove, subscription))
        self._note_vacancy()

    def _remove(self, subscription: Subscription) -> None:
        cursor, _ = self._members.pop(subscription)
        cursor.resume_from(self._position)
        if cursor.has_more():
            self._node.hub.table.wake(cursor.topic)
        if not self._members:
            self._audience.by_room.remove(self._room, self)
        self._note_vacancy()

    def _note_vacancy(self) -> None:
        has_one = self._position.is_caught_up and 0 < len(self._members) < GROUP_SOCKETS
        self._groups.note_vacancy(self._room, self, has_one)

    def notify(self, _room: str, new_after_seq: int, /) -> bool:
        if self._position.is_caught_up:
            self._position.wake(new_after_seq)
            self._note_vacancy()
            # It takes the turn of the token with the shortest queue, so no member waits longer.
            pacer, accounts = self._node.hub.pacer, [each.owner.account for each in self._members]
            self.account, self.sockets = min(accounts, key=pacer.queued_for), len(accounts)
            pacer.request(self)
        return False

    def notify_all(self) -> None:
        """Its members are told too, and leave."""

    def take_turn(self) -> bool:
        position, members = self._position, self._members
        new = self._audience.recent.all_after(self._room, position.seq, _RUN_MESSAGES)
        broadcasts = [message for message in new if not message.named]
        run, senders = [each.encoded for each in broadcasts], {each.sender for each in broadcasts}
        notice = None
        if 0 < sum(map(len, run)) <= _RUN_BYTES:
            with contextlib.suppress(Exception):  # Each member then meets it, and reports it.
                notice = room_frames(notice_of(run))
        self._node.hub.pacer.writes.flush()  # So that a socket shows what it has yet to take.
        for subscription, (_, recipient) in [*members.items()]:
            if not notice or recipient.identity in senders or not recipient.is_writable():
                self._remove(subscription)
        if notice and members:
            position.seq, position.is_caught_up = position.seq + len(new), True
            self._note_vacancy()
            data, now = self._groups.messages.of(notice.frames), self._node.clock.now()
            self._node.hub.table.events_sent[RoomCursor.kind] += len(run) * len(members)
            for subscription, (_, recipient) in members.items():
                subscription.active_at = now
                recipient.send_shared(notice, data, now)
        return False
