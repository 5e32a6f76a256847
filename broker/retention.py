"""Prunes rooms, a bounded amount at a time, and records which recipients lost messages."""

from collections import Counter

from raftcast.broker.mailbox import Mailbox, direct_recipients
from raftcast.broker.replies import Replies
from raftcast.broker.rooms import Room, Rooms
from raftcast.core import limits
from raftcast.state.settings import CATCH_UP_WORK, Settings, pruning_work


class RoomRetention:
    def __init__(
        self,
        rooms: Rooms,
        mailbox: Mailbox,
        replies: Replies,
        settings: Settings,
        outcomes: Counter[str],
    ) -> None:
        self._rooms, self._mailbox, self._settings = rooms, mailbox, settings
        self._replies, self._outcomes = replies, outcomes
        self._read_bounds()

    def after_send(self, room: Room, rows: int, size: int, log_time_ms: int) -> None:
        if room.overdue or self._is_too_large(room) or self._is_too_old(room, log_time_ms):
            self._prune(room, 4 * pruning_work(rows, size), log_time_ms)

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._read_bounds()
        self._rooms.mark_overdue(self._max_messages, self._max_bytes)
        self.catch_up(log_time_ms)

    def catch_up(self, log_time_ms: int) -> None:
        allowance = CATCH_UP_WORK
        while allowance > 0 and (room := self._rooms.first_to_prune(self._cutoff(log_time_ms))):
            allowance = self._prune(room, allowance, log_time_ms) - 1
            self._rooms.save(room)

    def _cutoff(self, log_time_ms: int) -> int:
        return max(0, log_time_ms - self._max_age_ms)

    def _read_bounds(self) -> None:
        bound = self._settings.bound
        self._max_messages = bound(limits.ROOM_RETAIN)
        self._max_bytes = bound(limits.ROOM_RETAIN_BYTES)
        self._max_age_ms = 1000 * bound(limits.ROOM_RETAIN_SECONDS)

    def _is_too_large(self, room: Room) -> bool:
        count = room.stored_messages
        return count > 1 and (count > self._max_messages or room.stored_bytes > self._max_bytes)

    def _is_too_old(self, room: Room, log_time_ms: int) -> bool:
        return room.oldest_ms is not None and room.oldest_ms < log_time_ms - self._max_age_ms

    def _prune(self, room: Room, allowance: int, log_time_ms: int) -> int:
        """Return what is left of the allowance. The newest message is pruned only by age."""
        while True:
            room.overdue = self._is_too_large(room)
            if not (room.overdue or self._is_too_old(room, log_time_ms)) or allowance <= 0:
                return allowance
            allowance -= self._drop_oldest(room)

    def _drop_oldest(self, room: Room) -> int:
        envelope = self._mailbox.pop_oldest(room)
        seq, recipients, unread = envelope.seq, direct_recipients(envelope), 0
        if not envelope.HasField("to"):
            sender = self._rooms.member(room.name, envelope.sender.agent_id)
            unread = self._mailbox.delete_broadcast(room, seq, sender)
            room.last_lost_broadcast = room.last_lost_broadcast.after(seq, sender.identity)
        for identity in recipients:
            self._mailbox.delete_direct(room, identity, seq)
            member = self._rooms.member(room.name, identity)
            member.last_lost_direct = seq
            self._rooms.save_member(member)
            unread += member.acked < seq
        if envelope.reply_to:
            self._replies.remove(room, envelope)
        room.waiting -= unread
        self._outcomes["retention"] += unread > 0
        return pruning_work(2 + 3 * len(recipients), envelope.ByteSize())
