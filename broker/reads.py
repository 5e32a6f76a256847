"""Looking at rooms, a page at a time. It changes nothing."""

import contextlib
from collections.abc import Callable

from raftcast.broker.audience import Audience
from raftcast.broker.rooms import Member, Rooms
from raftcast.core import limits
from raftcast.protos.broker_pb2 import (
    Envelope,
    ListRoomsRequest,
    ListRoomsResponse,
    PeekRequest,
    PeekResponse,
)


def list_rooms(
    rooms: Rooms, request: ListRoomsRequest, may_see: Callable[[str], bool]
) -> ListRoomsResponse:
    rows, next_token = rooms.listed(request, may_see)
    response = ListRoomsResponse(next_page_token=next_token)
    for name, last_seq, members in rows:
        response.rooms.add(name=name, last_seq=last_seq, member_count=members)
    return response


def peek(source: Audience, request: PeekRequest, identity: str, is_admin: bool) -> PeekResponse:
    room, member = source.rooms.find(request.room), source.rooms.member(request.room, identity)
    response, size = PeekResponse(), 0
    stored = source.mailbox.newest_first(room, request.before_seq or limits.MAX_NUMBER)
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
