"""Send, join, leave and acknowledge, as apply runs them.

    no `to`         owed to all who joined before it committed
    `to`            owed to exactly those named, joined or not
    either way      never to its sender

Who is online differs from node to node, so nothing here asks. Every refusal comes before the
first write.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.broker.mailbox import Mailbox, direct_recipients
from raftcast.broker.retention import RoomRetention
from raftcast.broker.rooms import Room, Rooms
from raftcast.broker.traces import Traces
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import quoted
from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.log_pb2 import Acknowledgements

ACCEPTED, DUPLICATE = "accepted", "duplicate"
DROPPED_HOP, DROPPED_TRACE, NO_RECIPIENTS = "dropped_hop", "dropped_trace", "no_recipients"


class Dropped(Exception):
    """Not an error to the sender, who gets it as a receipt. Like a refusal, it leaves no trace."""


class Permissions(NamedTuple):
    may_receive: Callable[[str], bool]
    charge_sender: Callable[[], None]  # Raises LimitExceeded past the sender's rate.


class Rules:
    def __init__(
        self,
        rooms: Rooms,
        mailbox: Mailbox,
        traces: Traces,
        retention: RoomRetention,
        audience: Audience,
        outcomes: Counter[str],
    ) -> None:
        self._rooms, self._mailbox, self._traces = rooms, mailbox, traces
        self._retention, self._audience, self._outcomes = retention, audience, outcomes

    def send(self, envelope: Envelope, permissions: Permissions, log_time_ms: int) -> int:
        """Return the message's seq."""
        room, sender = self._rooms.find(envelope.room_id), envelope.sender.agent_id
        named = direct_recipients(envelope)
        for identity in named:
            if not permissions.may_receive(identity):
                raise ValidationError(
                    f"recipient {quoted(identity)} is unknown, or may not use {quoted(room.name)}"
                )
        if envelope.HasField("to"):
            recipients = len(named)
        else:
            recipients = room.members - (
                self._rooms.member(room.name, sender).joined_after is not None
            )
        traced = self._traces.messages(envelope.trace_id, log_time_ms)
        for status, applies in (
            (DROPPED_HOP, envelope.hop <= 0),
            (DROPPED_TRACE, traced >= limits.MAX_TRACE_MESSAGES),
            (NO_RECIPIENTS, not recipients),
        ):
            if applies:
                self._outcomes[status.removeprefix("dropped_")] += 1
                raise Dropped(status)
        try:
            permissions.charge_sender()
        except LimitExceeded:
            self._outcomes["rate"] += 1
            raise

        self._traces.record(envelope.trace_id, traced + 1, log_time_ms)
        self._outcomes[ACCEPTED] += 1
        self._accept(room, envelope, named, recipients, log_time_ms)
        return envelope.seq

    def _accept(
        self, room: Room, envelope: Envelope, named: list[str], recipients: int, log_time_ms: int
    ) -> None:
        if room.id is None:
            self._rooms.save(room)
        sender, online_only = envelope.sender.agent_id, envelope.delivery_mode == ONLINE_ONLY
        seq = envelope.seq = room.last_seq = room.last_seq + 1
        envelope.hop -= 1
        encoded = envelope.SerializeToString()
        self._audience.on_message(room, sender, named, online_only, encoded)

        self._rooms.direct_serial += bool(named)
        for identity in named:
            member = self._rooms.member(room.name, identity)
            member.last_direct, member.direct_serial = seq, self._rooms.direct_serial
            if online_only:
                member.last_online_direct = seq
            else:
                member.last_stored_direct = seq
            self._rooms.save_member(member)
        if not named:
            room.last_broadcast = room.last_broadcast.after(seq, sender)
        if online_only:
            room.last_online_seq = seq
            if not named:
                room.last_online_broadcast = room.last_online_broadcast.after(seq, sender)
        else:
            self._mailbox.store(room, encoded, log_time_ms)
            if named:
                self._mailbox.owe_to(room, named, self._rooms.direct_serial)
            else:
                self._mailbox.owe_to_room(room, sender, recipients)
            self._retention.after_send(room, 2 + 3 * len(named), len(encoded), log_time_ms)
        self._rooms.save(room)

    def join(self, room_name: str, identity: str) -> None:
        room, member = self._rooms.find(room_name), self._rooms.member(room_name, identity)
        if member.joined_after is None:
            member.joined_after, member.joins = room.last_seq, member.joins + 1
            room.members += 1
            self._rooms.save(room)
            self._rooms.save_member(member)
            self._audience.on_member_changed(room, identity)

    def leave(self, room_name: str, identity: str) -> None:
        room, member = self._rooms.find(room_name), self._rooms.member(room_name, identity)
        if member.joined_after is not None:
            self._mailbox.release_broadcasts(room, [(member, room.last_seq)])
            member.joined_after = None
            room.members -= 1
            self._rooms.save(room)
            self._rooms.save_member(member)
            self._audience.on_member_changed(room, identity)

    def acknowledge(self, room_name: str, identity: str, seq: int) -> None:
        room, member = self._rooms.find(room_name), self._rooms.member(room_name, identity)
        if seq > max(member.acked, last := member.last_addressed(room)):
            raise ValidationError(
                f"seq {seq} is beyond what {identity} was sent in {quoted(room_name)}: {last}"
            )
        self._move_positions(room_name, {identity: seq})

    def acknowledge_written(self, acks: Acknowledgements) -> None:
        """A node's many at once, none of which may keep the others from being applied."""
        by_room = defaultdict[str, dict[str, int]](dict)
        for ack in acks.seats:
            by_room[ack.room][ack.identity] = ack.seq
        for room_name, seqs in by_room.items():
            self._move_positions(room_name, seqs)

    def _move_positions(self, room_name: str, seqs: Mapping[str, int]) -> None:
        room = self._rooms.find(room_name)
        asked = ((self._rooms.member(room_name, identity), seq) for identity, seq in seqs.items())
        moves = [
            (member, seq)
            for member, seq in asked
            if member.acked < seq <= member.last_addressed(room)
        ]
        if moves:
            self._mailbox.release_broadcasts(room, moves)
            for member, seq in moves:
                self._mailbox.release_directs(room, member, seq)
            self._rooms.save_positions(moves)
            self._rooms.save(room)
