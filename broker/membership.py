"""What joining, leaving, acknowledging and configuring change in a room."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.mailbox import Mailbox
from raftcast.broker.rooms import Member, Room, Rooms
from raftcast.core import limits
from raftcast.core.errors import Forbidden, LimitExceeded
from raftcast.core.names import quoted
from raftcast.protos.broker_pb2 import RoomSettings

PRIVATE, SHARED = "private", "shared"


def settings_of(room: Room) -> RoomSettings:
    history = PRIVATE if room.shared_after is None else SHARED
    return RoomSettings(history=history, first_member=room.first_member)


class AckedAlone(NamedTuple):
    """A member's acknowledgements, once it has added one for a single message."""

    member: Member
    position: int
    above: tuple[int, ...]


@dataclass
class Membership:
    _rooms: Rooms
    _mailbox: Mailbox
    _audience: Audience

    def join(self, member: Member, may_be_first: bool) -> None:
        if member.joined_after is None:
            room = self._rooms.find(member.room)
            if may_be_first and not room.members and not room.first_member:
                room.first_member = member.identity
            member.joined_after, member.joins = room.last_seq, member.joins + 1
            room.members += 1
            self._save(room, member)

    def leave(self, member: Member, is_removed: bool = False) -> None:
        room = self._rooms.find(member.room)
        if is_removed and room.first_member == member.identity:
            room.first_member = ""
            self._rooms.save(room)
        if (joined_after := member.joined_after) is not None:
            self._mailbox.release_broadcasts(room, [(member, room.last_seq)])
            member.joined_after = None
            member.acked_alone = tuple(  # Only the direct messages. All from before it joined are.
                seq
                for seq in member.acked_alone
                if seq <= joined_after or self._mailbox.is_for(room, member, seq)
            )
            room.members -= 1
            if not room.members and room.shared_after is None:
                room.first_member = ""
            self._save(room, member)

    def _save(self, room: Room, member: Member) -> None:
        self._rooms.save(room)
        self._rooms.save_member(member)
        self._audience.on_member_changed(room, member.identity)

    def require_first_member(self, room: Room, identity: str) -> None:
        """Where no name was recorded, it is whoever has been there longest."""
        if room.first_member:
            is_first = identity == room.first_member
        else:
            earliest = self._rooms.earliest_join(room.name)
            is_first = self._rooms.member(room.name, identity).joined_after == earliest
        if not is_first:
            who = f", {room.first_member}," if room.first_member else ""
            raise Forbidden(
                f"only the first member of {quoted(room.name)}{who} or an admin may configure it"
            )

    def configure(self, room: Room, is_shared: bool, identity: str) -> None:
        if not is_shared:
            room.shared_after = None
        elif room.shared_after is None:
            room.shared_after = room.last_seq
        if not room.members:
            room.first_member = (room.first_member or identity) if is_shared else ""
        self._rooms.save(room)

    def plan_ack_alone(self, member: Member, seq: int) -> AckedAlone:
        room, mailbox = self._rooms.find(member.room), self._mailbox
        mailbox.flush()
        lost = member.last_lost(room)
        acked = {each for each in member.acked_alone if each > lost}
        if seq > member.acked and mailbox.is_for(room, member, seq):
            acked.add(seq)
        position = self._move_up(room, member, member.acked, acked)
        above = sorted(each for each in acked if each > position)
        if len(above) > limits.MAX_ACKED_ALONE:
            oldest = max(lost, position + 1)
            raise LimitExceeded(
                f"{limits.MAX_ACKED_ALONE:,} messages of {quoted(room.name)} are acknowledged "
                f"ahead of seq {oldest}, which is the limit: acknowledge that one, without `only`"
            )
        return AckedAlone(member, position, tuple(above))

    def _move_up(self, room: Room, member: Member, position: int, acked: Collection[int]) -> int:
        """Over those that are acknowledged alone, but never over a loss.

        It stops right before the oldest that waits, so the member's own broadcasts are passed once.
        """
        last, count = max(acked, default=0), 1
        while member.last_lost(room) <= position < last:
            seqs = self._mailbox.seqs_for(room, member, position, last, count)
            if waiting := set(seqs).difference(acked):
                return min(waiting) - 1
            position, count = seqs[-1] if len(seqs) == count else last, 2 * count
        return position

    def acknowledge_alone(self, plan: AckedAlone) -> None:
        member, position, above = plan
        if above != member.acked_alone:
            member.acked_alone = above
            self._rooms.save_member(member)
        self._acknowledge_in(member.room, {member.identity: position})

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
            self._mailbox.flush()
            for place, (member, seq) in enumerate(moves):
                if member.acked_alone:
                    moves[place] = member, self._move_up(room, member, seq, member.acked_alone)
            self._mailbox.release_broadcasts(room, moves)
            for member, seq in moves:
                self._mailbox.release_directs(room, member, seq)
            self._rooms.save_acks(moves)
            self._rooms.save(room)
