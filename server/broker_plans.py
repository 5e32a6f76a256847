"""The requests about rooms."""

from functools import partial

from raftcast.access.grants import ADMIN, ANY_TOKEN, ROOM, Need
from raftcast.broker import envelopes, reads
from raftcast.broker.cursor import RoomCursor
from raftcast.broker.opening import Opening, Subscriber, check_subscribe
from raftcast.core.names import check_idempotency_key, check_name, check_number
from raftcast.protos.broker_pb2 import (
    AckRequest,
    LeaveRequest,
    ListRoomsRequest,
    PeekRequest,
    Sender,
    SendRequest,
    SubscribeRequest,
    WhoRequest,
    WhoResponse,
)
from raftcast.protos.log_pb2 import Command
from raftcast.server.plans import Caller, Read, Subscribe, Write
from raftcast.state.paging import check_limit, check_listing

_PAGE_MEMBERS = 1000


def send(caller: Caller, request: SendRequest) -> Write:
    node, principal = caller.node, caller.principal
    digest = envelopes.check_send(request)
    command = Command(
        send=request.envelope,
        fingerprint=digest,
        unauthenticated=node.authenticator.trusts_everyone,
    )
    sender = Sender(
        agent_id=principal.identity, name=principal.display_name, agent_type=principal.agent_type
    )
    envelopes.stamp(command.send, sender, node.clock.unix_ms(), node.rng)
    return Write(Need(ROOM, request.envelope.room_id), command)


def subscribe(caller: Caller, request: SubscribeRequest) -> Subscribe:
    check_subscribe(request)
    node, principal = caller.node, caller.principal
    subscriber = Subscriber(
        principal.identity,
        partial(principal.may, ROOM),
        {} if caller.positions is None else caller.positions,
    )

    def open_cursor() -> RoomCursor:
        keepalive_ms = node.hub.settings.keepalive_ms
        return RoomCursor(
            Opening(node.machine.audience, subscriber, request, node.epoch, keepalive_ms)
        )

    if not request.HasField("room"):
        return Subscribe(ANY_TOKEN, open_cursor)  # The cursor leaves out rooms not granted.
    # In another epoch the identity's absence says nothing about its having left.
    joins = not request.no_join or request.epoch not in ("", node.epoch)
    return Subscribe(
        _to_use(request.room), open_cursor, Command(join=request.room) if joins else None
    )


def ack(caller: Caller, request: AckRequest) -> Write:
    check_number("seq", request.seq)
    caller.require_epoch(request.epoch)
    return Write(_to_use(request.room), Command(ack=AckRequest(room=request.room, seq=request.seq)))


def leave(_caller: Caller, request: LeaveRequest) -> Write:
    check_idempotency_key(request.idempotency_key)
    return Write(_to_use(request.room), Command(leave=request))


def who(caller: Caller, request: WhoRequest) -> Read:
    machine = caller.node.machine

    def answer() -> bytes:
        names = machine.audience.rooms.members(request.room, request.after_id, _PAGE_MEMBERS + 1)
        response = WhoResponse(more=len(names) > _PAGE_MEMBERS)
        for name in names[:_PAGE_MEMBERS]:
            response.members.add(
                id=name, online=machine.presence.is_online(name, machine.log_time_ms)
            )
        return response.SerializeToString()

    return Read(_to_use(request.room), answer)


def list_rooms(caller: Caller, request: ListRoomsRequest) -> Read:
    check_listing(request)
    source, may_see = caller.node.machine.audience, partial(caller.principal.may, ROOM)
    return Read(
        ANY_TOKEN, lambda: reads.list_rooms(source.rooms, request, may_see).SerializeToString()
    )


def peek(caller: Caller, request: PeekRequest) -> Read:
    check_number("the seq to look before", request.before_seq)
    check_limit(request.limit)
    source, principal = caller.node.machine.audience, caller.principal
    look = partial(reads.peek, source, request, principal.identity, principal.may(ADMIN))
    return Read(_to_use(request.room), lambda: look().SerializeToString())


def _to_use(room: str) -> Need:
    check_name("room", room)
    return Need(ROOM, room)
