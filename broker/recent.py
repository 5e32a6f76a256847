"""The newest messages of all rooms, in memory. online_only ones are kept nowhere else."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from raftcast.broker.rooms import Member, Room
from raftcast.core import limits
from raftcast.core.wire import message_field
from raftcast.delivery.subscription import Reading
from raftcast.protos.broker_pb2 import Messages, SubscribeResponse


def encode_for_run(envelope: bytes) -> bytes:
    return message_field(Messages.ENVELOPES_FIELD_NUMBER, envelope)


def notice_of(run: list[bytes]) -> bytes:
    return message_field(SubscribeResponse.MESSAGES_FIELD_NUMBER, b"".join(run))


class RecentMessage(NamedTuple):
    sender: str
    named: frozenset[str]  # Empty for a broadcast.
    online_only: bool
    encoded: bytes


@dataclass(slots=True)
class Tail:
    """A room's messages from `first_seq` to its newest, with none missing."""

    room: str
    first_seq: int
    last_evicted_online_seq: int
    messages: dict[int, RecentMessage] = field(default_factory=dict)


@dataclass(slots=True)
class BroadcastRun:
    """Consecutive broadcasts as one member was sent them. Most others are due the same."""

    room: str
    after: int
    through: int
    senders: set[str]
    reading: Reading

    def suits(self, room: Room, member: Member, after: int, through: int) -> bool:
        return (
            after == self.after
            and through == self.through
            and room.name == self.room
            and member.identity not in self.senders
            and member.joined_after is not None
            and member.joined_after <= after
        )


class RecentMessages:
    def __init__(self) -> None:
        self.tails: dict[str, Tail] = {}
        self._arrivals: deque[Tail] = deque()
        self._size = 0
        self.last_run: BroadcastRun | None = None

    def tail(self, room: Room) -> Tail:
        return self.tails.get(room.name) or Tail(room.name, room.last_seq + 1, room.last_online_seq)

    def all_after(self, room: str, seq: int, most: int) -> list[RecentMessage]:
        """Empty if there are more than that, or if memory has lost any."""
        tail = self.tails.get(room)
        if not tail or seq + 1 not in tail.messages or seq + 1 + most in tail.messages:
            return []
        return [tail.messages[n] for n in range(seq + 1, tail.first_seq + len(tail.messages))]

    def add(self, room: Room, message: RecentMessage) -> None:
        """`message` has the room's last seq, and `last_online_seq` does not count it yet."""
        if room.name not in self.tails:
            self.tails[room.name] = Tail(room.name, room.last_seq, room.last_online_seq)
        tail = self.tails[room.name]
        tail.messages[room.last_seq] = message
        self._arrivals.append(tail)
        self._size += _weight(message)

    def trim(self) -> None:
        """After each entry, before anything is read."""
        arrivals = self._arrivals
        while len(arrivals) > limits.RECENT_MESSAGES or self._size > limits.RECENT_EVENTS_BYTES:
            tail = arrivals.popleft()
            message = tail.messages.pop(tail.first_seq)
            if message.online_only:
                tail.last_evicted_online_seq = tail.first_seq
            tail.first_seq += 1
            self._size -= _weight(message)
            if not tail.messages:
                del self.tails[tail.room]


def _weight(message: RecentMessage) -> int:
    return len(message.encoded) + 100 * len(message.named)  # A name in a set takes about that.
