"""The operations that change rooms or follow them, and the commands that a node proposes itself."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from raftcast.access.grants import ADMIN, ROOM
from raftcast.broker import envelopes
from raftcast.broker.all_rooms_cursor import AllRoomsCursor
from raftcast.broker.broker import Broker
from raftcast.broker.cursor import RoomCursor
from raftcast.broker.membership import PRIVATE, SHARED, AckedAlone, settings_of
from raftcast.broker.opening import Opening, Subscriber
from raftcast.broker.queues import require_room_for
from raftcast.broker.rooms import Member, Room
from raftcast.broker.rules import ACCEPTED_AS, DUPLICATE, Delivery
from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import NotFound, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import check_idempotency_key, check_name, check_number, quoted
from raftcast.core.wire import varint
from raftcast.protos.broker_pb2 import (
    AckRequest,
    ConfigureRoomRequest,
    Envelope,
    JoinRequest,
    LeaveRequest,
    Receipt,
    RemoveFromRoomRequest,
    SendRequest,
    SubscribeRequest,
)
from raftcast.protos.log_pb2 import Acknowledgements, Command, PresenceReport
from raftcast.state.groups import Prepared
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, Declined, Mutation, Stream, Write

_Acks = dict[str, dict[str, int]]  # Room -> identity -> seq.


class _AsRequest(NamedTuple):
    envelope: Envelope


class Send(Write[Broker]):
    """Its command holds the envelope alone."""

    repeat_fields = Receipt(status=DUPLICATE).SerializeToString()

    def check(self, request: SendRequest, caller: Caller) -> Command:
        command = self.command(request.envelope, envelopes.check_send(request))
        command.starts_trace = not request.envelope.trace_id
        command.has_plain_key = bool(request.envelope.message_id)  # The SDK never gives one.
        envelopes.stamp(command.send, caller)
        if command.send.reply_to and caller.host.active_format == FIRST_FORMAT:
            command.send.reply_to = 0  # So that replies go on working during an upgrade.
        return command

    def key_in(self, request: SendRequest) -> str:
        return request.envelope.idempotency_key

    def prepare(self, request: SendRequest, caller: Caller) -> Prepared | None:
        envelope = request.envelope
        is_plain = not envelope.HasField("to") and envelope.delivery_mode != envelopes.ONLINE_ONLY
        if not is_plain or envelope.trace_id or envelope.message_id or envelope.hop <= 0:
            return None
        if envelope.queue or envelope.reply_to or envelope.mentions:
            return None
        digest = envelopes.check_send(request)
        envelopes.stamp(envelope, caller)
        envelope.hop, envelope.seq = envelope.hop - 1, 0
        return envelope.room_id, digest, envelope.SerializeToString(), ()

    def apply_group(
        self, writes: Sequence[Prepared], context: Context
    ) -> Sequence[Outcome | Declined]:
        return self.state.rules.broadcast_prepared(writes, context)

    def idempotency(self, envelope: Envelope) -> tuple[str, str]:
        return self.rpc.idempotency_scope(_AsRequest(envelope)), envelope.idempotency_key

    def plan(self, envelope: Envelope, context: Context) -> tuple[Delivery, list[str]]:
        delivery = self.state.rules.route(envelope, context)
        if envelope.queue:
            require_room_for(delivery.room, envelope)
        return delivery, self.state.rules.unreached(envelope, context)

    def commit(self, plan: tuple[Delivery, list[str]]) -> bytes:
        (delivery, unreached), state = plan, self.state
        accept = state.queues.add if delivery.envelope.queue else state.rules.accept
        receipt = ACCEPTED_AS + varint(accept(delivery))
        return receipt + Receipt(unreached=unreached).SerializeToString() if unreached else receipt


class Subscribe(Stream[Broker]):
    def check(self, request: SubscribeRequest, caller: Caller) -> Command | None:
        cursors = request.after_seqs
        highest = max(map(cursors.__getitem__, cursors), default=0)
        for seq in (request.after_seq, request.resume_mark, highest):
            check_number("the seq to resume after", seq)
        if not request.HasField("room"):  # Its cursor leaves out the rooms that are not granted.
            if request.HasField("after_seq"):
                raise ValidationError(
                    "a subscription to all rooms resumes after a seq for each room"
                )
            return None
        check_name("room", request.room)
        if request.after_seqs:
            raise ValidationError("a subscription to one room resumes after one seq")
        # In another epoch the identity's absence says nothing about its having left.
        joins = not request.no_join or request.epoch not in ("", caller.host.epoch)
        return Command(join=request.room) if joins else None

    def open(self, request: SubscribeRequest, caller: Caller) -> RoomCursor | AllRoomsCursor:
        host, who = caller.host, caller.principal
        positions = {} if caller.positions is None else caller.positions
        subscriber = Subscriber(who.identity, caller.account, partial(who.may, ROOM), positions)
        opening = Opening(self.state.audience, subscriber, request, host.epoch, host.keepalive_ms)
        return RoomCursor(opening, opening.room) if opening.room else AllRoomsCursor(opening)


class Join(Write[Broker]):
    """Its command holds the room's name alone. A subscription makes one too."""

    def check(self, request: JoinRequest, _caller: Caller) -> Command:
        check_name("room", request.room)
        return Command(join=request.room)

    def plan(self, room: str, context: Context) -> tuple[Member, bool]:
        # A node that migrates later could not tell who was first at format 1.
        return self.state.rooms.member(room, context.command.author), context.format > FIRST_FORMAT

    def commit(self, plan: tuple[Member, bool]) -> None:
        self.state.membership.join(*plan)


class Leave(Write[Broker]):
    def check(self, request: LeaveRequest, _caller: Caller) -> Command:
        check_name("room", request.room)
        check_idempotency_key(request.idempotency_key)
        return self.command(request)

    def plan(self, request: LeaveRequest, context: Context) -> Member:
        return self.state.rooms.member(request.room, context.command.author)

    def commit(self, member: Member) -> None:
        self.state.membership.leave(member)


class RemoveFromRoom(Write[Broker]):
    def check(self, request: RemoveFromRoomRequest, _caller: Caller) -> Command:
        check_name("room", request.room)
        check_name("identity", request.identity)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([request.identity]))

    def plan(self, request: RemoveFromRoomRequest, _context: Context) -> Member:
        member = self.state.rooms.member(request.room, request.identity)
        is_first = self.state.rooms.find(request.room).first_member == request.identity
        if member.joined_after is None and not is_first:
            raise NotFound(f"{quoted(request.identity)} is not a member of {quoted(request.room)}")
        return member

    def commit(self, member: Member) -> None:
        self.state.membership.leave(member, is_removed=True)


class ConfigureRoom(Write[Broker]):
    def check(self, request: ConfigureRoomRequest, caller: Caller) -> Command:
        check_name("room", request.room)
        check_idempotency_key(request.idempotency_key)
        if request.history not in (PRIVATE, SHARED):
            raise ValidationError(
                f"history is {PRIVATE} or {SHARED}, not {quoted(request.history)}"
            )
        command = self.command(request, fingerprint([request.history]))
        command.by_admin = caller.principal.may(ADMIN)
        return command

    def plan(self, request: ConfigureRoomRequest, context: Context) -> tuple[Room, bool, str]:
        room, is_shared = self.state.rooms.find(request.room), request.history == SHARED
        if is_shared == (room.shared_after is not None):  # So every agent may ask at its start.
            raise Declined(settings_of(room))
        if not context.command.by_admin:
            self.state.membership.require_first_member(room, context.command.author)
        return room, is_shared, context.command.author

    def commit(self, plan: tuple[Room, bool, str]) -> bytes:
        self.state.membership.configure(*plan)
        return settings_of(plan[0]).SerializeToString()


class Ack(Write[Broker]):
    def check(self, request: AckRequest, caller: Caller) -> Command:
        check_name("room", request.room)
        check_number("seq", request.seq)
        caller.require_epoch(request.epoch)
        return self.command(AckRequest(room=request.room, seq=request.seq, only=request.only))

    def plan(self, request: AckRequest, context: Context) -> _Acks | AckedAlone:
        rooms, identity, seq = self.state.rooms, context.command.author, request.seq
        member = rooms.member(request.room, identity)
        if seq > max(member.acked, last := member.last_addressed(rooms.find(request.room))):
            raise ValidationError(
                f"seq {seq} is beyond what {identity} was sent in {quoted(request.room)}: {last}"
            )
        if request.only:
            return self.state.membership.plan_ack_alone(member, seq)
        return {request.room: {identity: seq}}

    def commit(self, plan: _Acks | AckedAlone) -> None:
        if isinstance(plan, AckedAlone):
            self.state.membership.acknowledge_alone(plan)
        else:
            self.state.membership.acknowledge(plan)


class AutoAcks(Mutation[Broker]):
    """A batch of acks. One that is out of range is skipped, and the others still apply."""

    def plan(self, request: Acknowledgements, _context: Context) -> _Acks:
        acks: _Acks = {}
        for ack in request.seats:
            acks.setdefault(ack.room, {})[ack.identity] = ack.seq
        return acks

    def commit(self, acks: _Acks) -> None:
        self.state.membership.acknowledge(acks)


class Presence(Mutation[Broker]):
    def plan(self, report: PresenceReport, context: Context) -> tuple[PresenceReport, int]:
        self.state.presence.require_next(report)
        return report, context.command.time_ms if context.format > FIRST_FORMAT else 0

    def commit(self, plan: tuple[PresenceReport, int]) -> None:
        self.state.presence.record(*plan, self.state.log_time_ms)
