"""The operations that look at rooms. They join nothing, and acknowledge nothing.

A direct message is for its sender and its recipients. Nobody else learns of it here, not an admin.
"""

import contextlib
from functools import partial

from raftcast.access.grants import ADMIN, ROOM
from raftcast.broker.audience import answer_topic
from raftcast.broker.broker import Broker
from raftcast.broker.mailbox import direct_recipients
from raftcast.broker.membership import settings_of
from raftcast.broker.rooms import Member, Room
from raftcast.core import limits
from raftcast.core.errors import NotFound
from raftcast.core.names import check_name, check_number, quoted
from raftcast.delivery.wait import Wait
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2 import (
    Envelope,
    GetRoomRequest,
    ListRoomsRequest,
    ListRoomsResponse,
    PeekRequest,
    PeekResponse,
    ReadByRequest,
    ReadByResponse,
    RoomSettings,
    WaitForAnswerRequest,
    WaitForAnswerResponse,
    WhoRequest,
    WhoResponse,
)
from raftcast.state.operation import Caller, Read, Stream
from raftcast.state.paging import check_limit, check_listing

_PAGE_MEMBERS = 1000
# A page with details ends after about 20 ms of counting.
_COUNTED_ROWS, _ROWS_PER_MEMBER = 100_000, 500


def _is_recipient(envelope: Envelope, member: Member) -> bool:
    if envelope.HasField("to"):
        return member.identity in direct_recipients(envelope)
    return envelope.sender.agent_id != member.identity and member.gets_broadcast(envelope.seq)


def _may_see(envelope: Envelope, room: Room, member: Member, is_admin: bool) -> bool:
    if envelope.sender.agent_id == member.identity or _is_recipient(envelope, member):
        return True
    is_shared = room.shared_after is not None and envelope.seq > room.shared_after
    return not envelope.HasField("to") and (is_admin or is_shared)


class Who(Read[Broker]):
    def check(self, request: WhoRequest, _caller: Caller) -> None:
        check_name("room", request.room)

    def read(self, request: WhoRequest, caller: Caller) -> WhoResponse:
        state, response, rows = self.state, WhoResponse(), 0
        for name in state.rooms.members(request.room, request.after_id, _PAGE_MEMBERS + 1):
            if len(response.members) == _PAGE_MEMBERS or rows >= _COUNTED_ROWS:
                response.more = True
                break
            is_online = state.presence.is_online(name, state.log_time_ms)
            member = response.members.add(id=name, online=is_online)
            if request.details:
                rows += _ROWS_PER_MEMBER + self._add_details(member, request.room, caller)
        return response

    def _add_details(self, member: broker_pb2.Member, room: str, caller: Caller) -> int:
        state, name = self.state, member.id
        token = state.authenticator.tokens.newest_of(name)
        member.name = token.display_name if token else name
        member.agent_type = token.agent_type if token else ""
        if seen := caller.host.wall_time_ms() if member.online else state.presence.last_seen(name):
            member.last_seen_ms = seen
        member.waiting, rows = state.mailbox.count_for(
            state.rooms.find(room), state.rooms.member(room, name)
        )
        return rows


class ListRooms(Read[Broker]):
    def check(self, request: ListRoomsRequest, _caller: Caller) -> None:
        check_listing(request)

    def read(self, request: ListRoomsRequest, caller: Caller) -> ListRoomsResponse:
        rows, next_token = self.state.rooms.listed(request, partial(caller.principal.may, ROOM))
        response = ListRoomsResponse(next_page_token=next_token)
        for name, last_seq, members in rows:
            response.rooms.add(name=name, last_seq=last_seq, member_count=members)
        return response


class GetRoom(Read[Broker]):
    def check(self, request: GetRoomRequest, _caller: Caller) -> None:
        check_name("room", request.room)

    def read(self, request: GetRoomRequest, _caller: Caller) -> RoomSettings:
        return settings_of(self.state.rooms.find(request.room))


class Peek(Read[Broker]):
    def check(self, request: PeekRequest, _caller: Caller) -> None:
        check_name("room", request.room)
        check_number("the seq to look before", request.before_seq)
        check_number("the seq to look after", request.after_seq)
        check_limit(request.limit)

    def read(self, request: PeekRequest, caller: Caller) -> PeekResponse:
        rooms, mailbox, who = self.state.rooms, self.state.mailbox, caller.principal
        room, member = rooms.find(request.room), rooms.member(request.room, who.identity)
        least, is_admin = member.acked if request.waiting else 0, who.may(ADMIN)
        end, most = request.before_seq or limits.MAX_NUMBER, request.limit or limits.DEFAULT_LISTED
        if not (is_rising := request.HasField("after_seq")):
            stored = mailbox.newest_first(room, end)
        elif request.waiting:
            stored = mailbox.waiting_for(room, member, request.after_seq, most + 1)
        else:
            stored = mailbox.oldest_first(room, request.after_seq)
        response, size = PeekResponse(), 0
        with contextlib.closing(stored):
            for count, (seq, encoded) in enumerate(stored):
                if not least < seq < end:
                    break
                is_full = len(response.envelopes) == most
                if is_full or count == limits.PAGE_ROWS or size >= limits.PAGE_BYTES:
                    if is_rising:
                        response.next_after_seq = seq - 1
                    else:
                        response.next_before_seq = seq + 1
                    break
                size += len(encoded)
                envelope = Envelope.FromString(encoded)
                if request.waiting:
                    is_wanted = _is_recipient(envelope, member) and not member.has_acked(seq)
                else:
                    is_wanted = _may_see(envelope, room, member, is_admin)
                if is_wanted:
                    response.envelopes.append(envelope)
        return response


class ReadBy(Read[Broker]):
    def check(self, request: ReadByRequest, _caller: Caller) -> None:
        check_name("room", request.room)
        check_number("seq", request.seq, least=1)

    def read(self, request: ReadByRequest, caller: Caller) -> ReadByResponse:
        rooms, seq, who = self.state.rooms, request.seq, caller.principal
        envelope = self.state.mailbox.find(room := rooms.find(request.room), seq)
        reader = rooms.member(room.name, who.identity)
        if envelope is None or not _may_see(envelope, room, reader, who.may(ADMIN)):
            raise NotFound(
                f"{quoted(room.name)} has no stored message {seq} that {who.identity} may see "
                "(a task is none)"
            )
        if envelope.HasField("to"):
            names = [name for name in direct_recipients(envelope) if name > request.after_id]
        else:
            names = rooms.members(room.name, request.after_id, _PAGE_MEMBERS + 2, seq)
            names = [name for name in names if name != envelope.sender.agent_id]
        response = ReadByResponse(more=len(names) > _PAGE_MEMBERS)
        for name in names[:_PAGE_MEMBERS]:
            response.recipients.add(
                id=name, acknowledged=rooms.member(room.name, name).has_acked(seq)
            )
        return response


class WaitForAnswer(Stream[Broker]):
    def check(self, request: WaitForAnswerRequest, caller: Caller) -> None:
        check_name("room", request.room)
        check_number("seq", request.seq, least=1)
        caller.require_epoch(request.epoch)

    def is_stale(self, request: WaitForAnswerRequest) -> bool:
        """A node that is behind only answers later, as long as it knows of the question."""
        return request.seq <= self.state.rooms.find(request.room).last_seq

    def open(self, request: WaitForAnswerRequest, caller: Caller) -> Wait:
        state, name, question = self.state, request.room, request.seq
        asker = caller.principal.identity
        if question > state.rooms.find(name).last_seq:
            raise NotFound(f"{quoted(name)} has no message {question}")

        def poll() -> bytes | None:
            if seq := state.replies.answer_to(room := state.rooms.find(name), question, asker):
                answer = state.mailbox.find(room, seq)
                return WaitForAnswerResponse(answer=answer).SerializeToString()
            return None

        return Wait(answer_topic(name, question, asker), poll)
