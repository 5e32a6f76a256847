"""Who gets a message.

    no `to`         goes to all who joined before it committed
    `to`            goes to exactly those named, joined or not
    either way      never to its sender
    `queue`         goes to no member: it is a task (queues.py)

Who is online differs from node to node, so no rule depends on it. Only `route` refuses.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raftcast.access.tokens import Charge, Tokens
from raftcast.broker.audience import Audience
from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.broker.mailbox import Mailbox, direct_recipients
from raftcast.broker.replies import Replies
from raftcast.broker.retention import RoomRetention
from raftcast.broker.rooms import Room, Rooms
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
    _replies: Replies
    _traces: Traces
    _retention: RoomRetention
    _audience: Audience
    _tokens: Tokens
    _outcomes: Counter[str]

    def route(self, envelope: Envelope, context: Context) -> Delivery:
        room, sender = self._rooms.find(envelope.room_id), envelope.sender.agent_id
        command, now, is_direct = context.command, context.log_time_ms, envelope.HasField("to")
        if envelope.reply_to > room.last_seq:
            raise ValidationError(
                f"replyTo is {envelope.reply_to}, and the last seq of {quoted(room.name)} is "
                f"{room.last_seq}"
            )
        if envelope.once and (first := self._replies.once_before(room, envelope)):
            raise Declined(Receipt(status=DUPLICATE, seq=first))
        if envelope.reply_to and not is_direct:
            self._refuse_to_broadcast_private_answer(room, envelope)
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
        is_history = room.shared_after is not None and envelope.delivery_mode != ONLINE_ONLY
        if not (recipients or envelope.queue or (is_history and not is_direct)):
            raise self._declined(NO_RECIPIENTS, self.unreached(envelope, context))
        charge = self._check_rate(command.token_id, now)
        return Delivery(room, envelope, named, recipients, traced, charge, now)

    def _refuse_to_broadcast_private_answer(self, room: Room, reply: Envelope) -> None:
        """Only a party to the question is told that it is direct."""
        question, replier = self._mailbox.find(room, reply.reply_to), reply.sender.agent_id
        if question and question.HasField("to"):
            asker = question.sender.agent_id
            if replier == asker or replier in question.to.names:
                raise ValidationError(
                    f"message {question.seq} from {quoted(asker)} is direct, and a reply without "
                    "'to' would go to the whole room: give 'to', or leave out replyTo"
                )

    def unreached(self, envelope: Envelope, context: Context) -> list[str]:
        """Those mentioned who do not get it."""
        if not envelope.mentions or context.format == FIRST_FORMAT:
            return []
        names = sorted(set(envelope.mentions) - {envelope.sender.agent_id})
        if envelope.HasField("to"):
            return sorted(set(names).difference(envelope.to.names))
        return [n for n in names if self._rooms.member(envelope.room_id, n).joined_after is None]

    def _check_rate(self, token_id: str, log_time_ms: int) -> Charge | None:
        try:
            return self._tokens.check_send_rate(token_id, log_time_ms)
        except LimitExceeded:
            self._outcomes["rate"] += 1
            raise

    def _declined(self, status: str, unreached: Sequence[str] = ()) -> Declined:
        self._outcomes[status.removeprefix("dropped_")] += 1
        return Declined(Receipt(status=status, unreached=unreached))

    def number(self, delivery: Delivery) -> None:
        """Count it against its limits, and give it its seq. The caller saves the room."""
        room, envelope, _, _, traced, charge, log_time_ms = delivery
        if charge:
            self._tokens.charge(charge)
        if traced is not None:
            self._traces.record(envelope.trace_id, traced + 1, log_time_ms)
        self._outcomes[ACCEPTED] += 1
        if room.id is None:
            self._rooms.save(room)
        envelope.seq = room.last_seq = room.last_seq + 1
        envelope.hop -= 1

    def accept(self, delivery: Delivery) -> int:
        """Return the message's seq."""
        self.number(delivery)
        room, envelope, named, recipients, _, _, log_time_ms = delivery
        sender, online_only = envelope.sender.agent_id, envelope.delivery_mode == ONLINE_ONLY
        if envelope.reply_to and not online_only:
            self._note_reply(room, envelope, named)
        seq, encoded = envelope.seq, envelope.SerializeToString()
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

    def _note_reply(self, room: Room, reply: Envelope, named: list[str]) -> None:
        if reply.once:
            self._replies.add_once(room, reply)
            reply.once = False
        if reply.outcome:
            (asker,) = named
        elif question := self._mailbox.find(room, reply.reply_to):
            asker, replier = question.sender.agent_id, reply.sender.agent_id
            was_asked = not question.HasField("to") or replier in question.to.names
            member = self._rooms.member(room.name, asker)
            hears = asker in named if named else member.gets_broadcast(reply.seq)
            if replier == asker or not (was_asked and hears):
                return
        else:
            return
        self._replies.add_answer(room, reply, asker)
        self._audience.on_answer(room, reply.reply_to, asker)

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
                if is_kept := recipients or room.shared_after is not None:
                    rooms.save(room)
            if not is_kept:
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
