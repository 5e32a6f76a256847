"""This node's subscribers, indexed so that a message wakes only those it may be for."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol

from raftcast.broker.mailbox import Mailbox
from raftcast.broker.recent import RecentMessage, RecentMessages, encode_for_run
from raftcast.broker.rooms import Room, Rooms

_NOBODY = frozenset[str]()
_FOR_NO_MEMBER = RecentMessage("", frozenset([""]), False, b"")  # No identity is empty.


def answer_topic(room: str, question: int, asker: str) -> Hashable:
    return "answer", room, question, asker


class Listener(Hashable, Protocol):
    def notify(self, room: str, new_after_seq: int, /) -> bool:
        """That room may have new messages after that seq. Return whether to wake the listener."""

    def notify_all(self) -> None: ...


class ListenerIndex(dict[str, dict[Listener, None]]):
    def add(self, key: str, listener: Listener) -> None:
        self.setdefault(key, {})[listener] = None

    def remove(self, key: str, listener: Listener) -> None:
        del self[key][listener]
        if not self[key]:
            del self[key]

    def all(self) -> list[Listener]:
        return [listener for listeners in self.values() for listener in listeners]


class Audience:
    """Also holds what cursors read from, since installing a snapshot replaces those objects."""

    def __init__(self, wake: Callable[[Hashable], None]) -> None:
        self._wake = wake
        self._answered: list[Hashable] = []
        self.by_room, self.by_identity = ListenerIndex(), ListenerIndex()
        self._broadcast_rooms: dict[str, None] = {}
        self._new_after_seq: dict[str, int] = {}
        self._changed_members: dict[tuple[str, str], None] = {}
        self.rooms: Rooms
        self.mailbox: Mailbox
        self.recent: RecentMessages

    def open(self, rooms: Rooms, mailbox: Mailbox) -> None:
        self.rooms, self.mailbox, self.recent = rooms, mailbox, RecentMessages()
        for listener in self.by_identity.all():
            listener.notify_all()
            self._wake(listener)

    def on_message(
        self, room: Room, sender: str, named: Sequence[str], online_only: bool, envelope: bytes
    ) -> None:
        if not (
            named or online_only or room.name in self.by_room or room.name in self.recent.tails
        ):
            return  # Whoever subscribes later reads it from the mailbox.
        message = RecentMessage(
            sender, frozenset(named) if named else _NOBODY, online_only, encode_for_run(envelope)
        )
        self.recent.add(room, message)
        self._new_after_seq.setdefault(room.name, room.last_seq - 1)
        for identity in named:
            self.on_member_changed(room, identity)
        if not named:
            self._broadcast_rooms[room.name] = None

    def on_task(self, room: Room) -> None:
        """It has taken a seq, and memory holds a room's messages with none missing."""
        if room.name in self.recent.tails:
            self.recent.add(room, _FOR_NO_MEMBER)

    def on_answer(self, room: Room, question: int, asker: str) -> None:
        self._answered.append(answer_topic(room.name, question, asker))

    def on_member_changed(self, room: Room, identity: str) -> None:
        self._new_after_seq.setdefault(room.name, room.last_seq)
        self._changed_members[room.name, identity] = None

    def announce(self) -> None:
        for room, identity in self._changed_members:
            self._notify(self.by_identity.get(identity, ()), room)
        for room in self._broadcast_rooms:
            self._notify(self.by_room.get(room, ()), room)
        for topic in self._answered:
            self._wake(topic)
        self._answered.clear()
        self._changed_members.clear()
        self._broadcast_rooms.clear()
        self._new_after_seq.clear()

    def _notify(self, listeners: Iterable[Listener], room: str) -> None:
        new_after_seq = self._new_after_seq[room]
        for listener in listeners:
            if listener.notify(room, new_after_seq):
                self._wake(listener)
