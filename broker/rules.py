"""Who gets a message, and what joining, leaving and acknowledging change.

    no `to`         goes to all who joined before it committed
    `to`            goes to exactly those named, joined or not
    either way      never to its sender

Who is online differs from node to node, so no rule depends on it. Only `route` refuses.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raftcast.access.tokens import Charge, Tokens
from raftcast.broker.audience import Audience
from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.broker.mailbox import Mailbox, direct_recipients
from raftcast.broker.retention import RoomRetention
from raftcast.broker.rooms import Member, Room, Rooms
from raftcast.broker.traces import Traces
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import quoted
from raftcast.core.wire import number_tag, varint
from raftcast.protos.broker_pb2 import Envelope, Receipt
from raftcast.state.groups import Prepared
from raftcast.state.operation import Context, Declined

ACCEPTED, DUPLICATE = "accepted", "duplicate"
DROPPED_HOP, DROPPED_TRACE, NO_RECIPIENTS = "dropped_hop", "dropped_trace", "no_recipients"
# A receipt, and an envelope, up to the number of its seq.
ACCEPTED_AS = Receipt(status=ACCEPTED).SerializeToString() + number_tag(Receipt.SEQ_FIELD_NUMBER)
_ENVELOPE_SEQ = number_tag(Envelope.SEQ_FIELD_NUMBER)


class Delivery(NamedTuple):
    """A message that has passed every check."""

    room: Room
    envelope: Envelope
    named: list[str]  # Empty for a broadcast.
    recipients: int
    traced: int | None  # Messages of its trace before it. None: it needs no row.
    charge: Charge | None
    log_time_ms: int


@dataclass
class Rules:
    _rooms: Rooms
    _mailbox: Mailbox
    _traces: Traces
    _retention: RoomRetention
    _audience: Audience
    _tokens: Tokens
    _outcomes: Counter[str]

    def route(self, envelope: Envelope, context: Context) -> Delivery:
        room, sender = self._rooms.find(envelope.room_id), envelope.sender.agent_id
        command, now, is_direct = context.command, context.log_time_ms, envelope.HasField("to")
        named = direct_recipients(envelope) if is_direct else []
        for identity in () if command.unauthenticated else named:
            if not self._tokens.may_use_room(identity, room.name, now):
                raise ValidationError(
                    f"recipient {quoted(identity)} is unknown, or may not use {quoted(room.name)}"
                )
        if is_direct:
            recipients = len(named)
        else:
            is_member = self._rooms.member(room.name, sender).joined_after is not None
            recipients = room.members - is_member
        is_untraced = command.starts_trace and context.format > FIRST_FORMAT
        traced = None if is_untraced else self._traces.messages(envelope.trace_id, context)
        if envelope.hop <= 0:
            raise self._declined(DROPPED_HOP)
        if traced and traced >= limits.MAX_TRACE_MESSAGES:
            raise self._declined(DROPPED_TRACE)
        if not recipients:
            raise self._declined(NO_RECIPIENTS)
        charge = self._check_rate(command.token_id, now)
        return Delivery(room, envelope, named, recipients, traced, charge, now)

    def _check_rate(self, token_id: str, log_time_ms: int) -> Charge | None:
        try:
            return self._tokens.check_send_rate(token_id, log_time_ms)
        except LimitExceeded:
            self._outcomes["rate"] += 1
            raise

    def _declined(self, status: str) -> Declined:
        self._outcomes[status.removeprefix("dropped_")] += 1
        return Declined(Receipt(status=status))

    def accept(self, delivery: Delivery) -> int:
        """Return the message's seq."""
        room, envelope, named, recipients, traced, charge, log_time_ms = delivery
        if charge:
            self._tokens.charge(charge)
        if traced is not None:
            self._traces.record(envelope.trace_id, traced + 1, log_time_ms)
        self._outcomes[ACCEPTED] += 1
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
                self._mailbox.add_directs(room, named, self._rooms.direct_serial)
            else:
                self._mailbox.add_broadcast(room, sender, recipients)
            self._retention.after_send(room, 2 + 3 * len(named), len(encoded), log_time_ms)
        self._rooms.save(room)
        return seq

    def broadcast_prepared(
        self, writes: Sequence[Prepared], context: Context
    ) -> list[bytes | Declined | LimitExceeded]:
        """Stored broadcasts that each start a trace, and have hops left."""
        command, now, _ = context
        sender, token_id, rooms, mailbox = (
            command.author,
            command.token_id,
            self._rooms,
            self._mailbox,
        )
        on_message, after_send = self._audience.on_message, self._retention.after_send
        has_rate, accepted = self._tokens.has_send_rate(token_id), 0
        outcomes: list[bytes | Declined | LimitExceeded] = []
        last_name = None
        for name, _, body, _ in writes:
            if name != last_name:  # The SDK sends a room's messages together.
                last_name, room = name, rooms.find(name)
                recipients = room.members - (rooms.member(name, sender).joined_after is not None)
                if recipients:
                    rooms.save(room)
            if not recipients:
                outcomes.append(self._declined(NO_RECIPIENTS))
                continue
            try:
                if has_rate and (charge := self._check_rate(token_id, now)):
                    self._tokens.charge(charge)
            except LimitExceeded as refusal:
                outcomes.append(refusal)
                continue
            accepted += 1
            seq = room.last_seq = room.last_seq + 1
            encoded = b"".join((body, _ENVELOPE_SEQ, number := varint(seq)))
            on_message(room, sender, (), False, encoded)
            room.last_broadcast = room.last_broadcast.after(seq, sender)
            mailbox.store(room, encoded, now)
            mailbox.add_broadcast(room, sender, recipients)
            after_send(room, 2, len(encoded), now)
            outcomes.append(ACCEPTED_AS + number)
        self._outcomes[ACCEPTED] += accepted
        return outcomes

    def join(self, member: Member) -> None:
        if member.joined_after is None:
            room = self._rooms.find(member.room)
            member.joined_after, member.joins = room.last_seq, member.joins + 1
            room.members += 1
            self._rooms.save(room)
            self._rooms.save_member(member)
            self._audience.on_member_changed(room, member.identity)

    def leave(self, member: Member) -> None:
        if member.joined_after is not None:
            room = self._rooms.find(member.room)
            self._mailbox.release_broadcasts(room, [(member, room.last_seq)])
            member.joined_after = None
            room.members -= 1
            self._rooms.save(room)
            self._rooms.save_member(member)
            self._audience.on_member_changed(room, member.identity)

    def acknowledge(self, seqs_by_room: Mapping[str, Mapping[str, int]]) -> None:
        for room_name, seqs in seqs_by_room.items():
            self._acknowledge_in(room_name, seqs)

    def _acknowledge_in(self, room_name: str, seqs: Mapping[str, int]) -> None:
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
            self._rooms.save_acks(moves)
            self._rooms.save(room)
