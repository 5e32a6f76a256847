"""The operations on rooms, and the commands that a node proposes for its own clients."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from raftcast.access.grants import ADMIN, ROOM
from raftcast.broker import envelopes
from raftcast.broker.all_rooms_cursor import AllRoomsCursor
from raftcast.broker.broker import Broker
from raftcast.broker.cursor import RoomCursor
from raftcast.broker.opening import Opening, Subscriber
from raftcast.broker.rooms import Member
from raftcast.broker.rules import ACCEPTED_AS, DUPLICATE, Delivery
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_idempotency_key, check_name, check_number, quoted
from raftcast.core.wire import varint
from raftcast.protos.broker_pb2 import (
    AckRequest,
    Envelope,
    LeaveRequest,
    ListRoomsRequest,
    ListRoomsResponse,
    PeekRequest,
    PeekResponse,
    Receipt,
    SendRequest,
    SubscribeRequest,
    WhoRequest,
    WhoResponse,
)
from raftcast.protos.log_pb2 import Acknowledgements, Command, PresenceReport
from raftcast.state.groups import Prepared
from raftcast.state.operation import Caller, Context, Declined, Mutation, Read, Stream, Write
from raftcast.state.paging import check_limit, check_listing

_PAGE_MEMBERS = 1000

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
        return command

    def key_in(self, request: SendRequest) -> str:
        return request.envelope.idempotency_key

    def prepare(self, request: SendRequest, caller: Caller) -> Prepared | None:
        envelope = request.envelope
        is_plain = not envelope.HasField("to") and envelope.delivery_mode != envelopes.ONLINE_ONLY
        if not is_plain or envelope.trace_id or envelope.message_id or envelope.hop <= 0:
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

    def plan(self, envelope: Envelope, context: Context) -> Delivery:
        return self.state.rules.route(envelope, context)

    def commit(self, delivery: Delivery) -> bytes:
        return ACCEPTED_AS + varint(self.state.rules.accept(delivery))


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


class Join(Mutation[Broker]):
    def plan(self, room: str, context: Context) -> Member:
        return self.state.rooms.member(room, context.command.author)

    def commit(self, member: Member) -> None:
        self.state.rules.join(member)


class Leave(Write[Broker]):
    def check(self, request: LeaveRequest, _caller: Caller) -> Command:
        check_name("room", request.room)
        check_idempotency_key(request.idempotency_key)
        return self.command(request)

    def plan(self, request: LeaveRequest, context: Context) -> Member:
        return self.state.rooms.member(request.room, context.command.author)

    def commit(self, member: Member) -> None:
        self.state.rules.leave(member)


class Ack(Write[Broker]):
    def check(self, request: AckRequest, caller: Caller) -> Command:
        check_name("room", request.room)
        check_number("seq", request.seq)
        caller.require_epoch(request.epoch)
        return self.command(AckRequest(room=request.room, seq=request.seq))

    def plan(self, request: AckRequest, context: Context) -> _Acks:
        rooms, identity, seq = self.state.rooms, context.command.author, request.seq
        member = rooms.member(request.room, identity)
        if seq > max(member.acked, last := member.last_addressed(rooms.find(request.room))):
            raise ValidationError(
                f"seq {seq} is beyond what {identity} was sent in {quoted(request.room)}: {last}"
            )
        return {request.room: {identity: seq}}

    def commit(self, acks: _Acks) -> None:
        self.state.rules.acknowledge(acks)


class AutoAcks(Mutation[Broker]):
    """A batch of acks. One that is out of range is skipped, and the others still apply."""

    def plan(self, request: Acknowledgements, _context: Context) -> _Acks:
        acks: _Acks = {}
        for ack in request.seats:
            acks.setdefault(ack.room, {})[ack.identity] = ack.seq
        return acks

    def commit(self, acks: _Acks) -> None:
        self.state.rules.acknowledge(acks)


class Presence(Mutation[Broker]):
    def plan(self, report: PresenceReport, _context: Context) -> PresenceReport:
        self.state.presence.require_next(report)
        return report

    def commit(self, report: PresenceReport) -> None:
        self.state.presence.record(report, self.state.log_time_ms)


class Who(Read[Broker]):
    def check(self, request: WhoRequest, _caller: Caller) -> None:
        check_name("room", request.room)

    def read(self, request: WhoRequest, _caller: Caller) -> WhoResponse:
        state = self.state
        names = state.rooms.members(request.room, request.after_id, _PAGE_MEMBERS + 1)
        response = WhoResponse(more=len(names) > _PAGE_MEMBERS)
        for name in names[:_PAGE_MEMBERS]:
            response.members.add(id=name, online=state.presence.is_online(name, state.log_time_ms))
        return response


class ListRooms(Read[Broker]):
    def check(self, request: ListRoomsRequest, _caller: Caller) -> None:
        check_listing(request)

    def read(self, request: ListRoomsRequest, caller: Caller) -> ListRoomsResponse:
        rows, next_token = self.state.rooms.listed(request, partial(caller.principal.may, ROOM))
        response = ListRoomsResponse(next_page_token=next_token)
        for name, last_seq, members in rows:
            response.rooms.add(name=name, last_seq=last_seq, member_count=members)
        return response


class Peek(Read[Broker]):
    def check(self, request: PeekRequest, _caller: Caller) -> None:
        check_name("room", request.room)
        check_number("the seq to look before", request.before_seq)
        check_limit(request.limit)

    def read(self, request: PeekRequest, caller: Caller) -> PeekResponse:
        rooms, is_admin = self.state.rooms, caller.principal.may(ADMIN)
        room = rooms.find(request.room)
        member = rooms.member(request.room, caller.principal.identity)
        response, size = PeekResponse(), 0
        stored = self.state.mailbox.newest_first(room, request.before_seq or limits.MAX_NUMBER)
        with contextlib.closing(stored):
            for count, (seq, encoded) in enumerate(stored):
                is_full = len(response.envelopes) == (request.limit or limits.DEFAULT_LISTED)
                if is_full or count == limits.PAGE_ROWS or size >= limits.PAGE_BYTES:
                    response.next_before_seq = seq + 1
                    break
                size += len(encoded)
                if _may_see(envelope := Envelope.FromString(encoded), member, is_admin):
                    response.envelopes.append(envelope)
        return response


def _may_see(envelope: Envelope, member: Member, is_admin: bool) -> bool:
    if envelope.sender.agent_id == member.identity:
        return True
    if envelope.HasField("to"):
        return member.identity in envelope.to.names
    return is_admin or (member.joined_after is not None and envelope.seq > member.joined_after)
