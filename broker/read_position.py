"""How far a subscriber has got in one room, and what comes next.

Messages from before it subscribed come from the tables. Later ones come from memory, or from the
tables again if it has fallen behind what memory holds. Only memory has online_only messages, so
any that are missed while reading from the tables are reported as a gap.
"""

from collections.abc import Callable
from dataclasses import dataclass

from raftcast.broker.audience import Audience
from raftcast.broker.recent import BroadcastRun, RecentMessages, encode_for_run, notice_of
from raftcast.broker.rooms import Member, Room
from raftcast.core import limits
from raftcast.delivery.subscription import Reading
from raftcast.protos.broker_pb2 import Gap, SubscribeResponse

_RUN_MESSAGES = 256
_SCAN_MESSAGES = 2048
_SCANNED_MESSAGE_BYTES = 8  # What a skipped message counts for in a frame's work limit.


def gap_notice(room: str, seq: int, reason: str) -> bytes:
    return SubscribeResponse(gap=Gap(room=room, seq=seq, reason=reason)).SerializeToString()


def _as_reading(run: list[bytes], scanned_bytes: int) -> Reading:
    return Reading([notice_of(run)] if run else [], len(run), scanned_bytes)


@dataclass(slots=True)
class ReadPosition:
    """On a WebSocket, whose events name no subscription, all subscriptions share one per room."""

    seq: int  # Every message for the subscriber up to here has been sent.
    live_after: int = 0  # online_only messages are delivered only after this seq.
    missed_online_seq: int = 0  # A gap to report, once `seq` has reached it.
    subscriptions: int = 0
    # It was sent everything and has been subscribed since, so it is notified of each message.
    is_caught_up: bool = False
    # What had been acknowledged alone, if it began at the acknowledged position.
    skipped: tuple[int, ...] = ()
    # Set while a group reads in its place, which leaves `seq` and `is_caught_up` out of date.
    leave_group: Callable[[], None] | None = None

    def wake(self, new_after_seq: int) -> None:
        """Skip others' direct messages without reading them."""
        if self.leave_group:
            self.leave_group()
        if self.is_caught_up:
            self.seq, self.is_caught_up = max(self.seq, new_after_seq), False

    def read(self, source: Audience, room: Room, member: Member, through: int) -> Reading:
        """Advance by a bounded amount towards `through`."""
        if 0 < self.missed_online_seq <= self.seq:
            notice = gap_notice(room.name, self.missed_online_seq, "online_only")
            self.missed_online_seq = 0
            return Reading([notice], 0, 0)
        if self.seq >= through:
            return Reading([], 0, 0)
        if (
            (shared := source.recent.last_run)
            and shared.suits(room, member, self.seq, through)
            and self.seq >= self.live_after
        ):
            self.seq = through
            return shared.reading
        tail = source.recent.tail(room)
        tables_through = min(through, max(tail.first_seq - 1, self.live_after))
        if self.seq >= tables_through:
            return self._read_memory(source.recent, room, member, through)

        evicted = min(tail.last_evicted_online_seq, member.last_online_only(room), through)
        is_missed = self.subscriptions and evicted > max(self.seq, self.live_after)
        if is_missed and not self.missed_online_seq:
            self.missed_online_seq = evicted
        if self.seq < self.missed_online_seq < tables_through:  # Keeps the gap in seq order.
            tables_through = self.missed_online_seq
        if member.last_lost(room) > self.seq:
            self.seq = min(member.last_lost(room), tables_through)
            return Reading([gap_notice(room.name, self.seq, "retention")], 0, 0)
        return self._read_tables(source, room, member, tables_through)

    def has_more(self, through: int) -> bool:
        return self.seq < through or 0 < self.missed_online_seq <= self.seq

    def _read_tables(self, source: Audience, room: Room, member: Member, through: int) -> Reading:
        seqs = source.mailbox.seqs_for(room, member, self.seq, through, _RUN_MESSAGES)
        run: list[bytes] = []
        size, reached = 0, through if len(seqs) < _RUN_MESSAGES else seqs[-1]
        if self.skipped:
            seqs = sorted(set(seqs).difference(self.skipped))
        for seq, envelope in source.mailbox.envelopes(room, seqs):
            run.append(encode_for_run(envelope))
            size += len(envelope)
            if size >= limits.RUN_BYTES:
                reached = seq
                break
        self.seq = reached  # Only now, so that a storage error skips nothing.
        return _as_reading(run, size)

    def _read_memory(
        self, recent: RecentMessages, room: Room, member: Member, through: int
    ) -> Reading:
        identity, start, messages = member.identity, self.seq, recent.tail(room).messages
        joined_after = through if member.joined_after is None else member.joined_after
        run: list[bytes] = []
        size, broadcasters = 0, []
        for self.seq in range(start + 1, min(through, start + _SCAN_MESSAGES) + 1):
            sender, named, _, encoded = messages[self.seq]
            if identity in named if named else sender != identity and self.seq > joined_after:
                run.append(encoded)
                size += len(encoded)
                if not named:
                    broadcasters.append(sender)
                if size >= limits.RUN_BYTES:
                    break
        reading = _as_reading(run, size + _SCANNED_MESSAGE_BYTES * (self.seq - start))
        if len(broadcasters) == through - start:
            recent.last_run = BroadcastRun(room.name, start, through, {*broadcasters}, reading)
        return reading
