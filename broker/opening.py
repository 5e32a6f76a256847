"""Which rooms a subscription begins with, and where in each."""

from collections.abc import Callable
from typing import NamedTuple

from raftcast.broker.audience import Audience
from raftcast.broker.read_position import ReadPosition, gap_notice
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded
from raftcast.core.steps import STEP_ITEMS, Steps
from raftcast.delivery.accounts import REQUEST_BYTES, Account
from raftcast.protos.broker_pb2 import Subscribed, SubscribeRequest, SubscribeResponse

_CURSOR_BYTES = 200  # What each takes in memory while it opens, beside its room's name.


class Subscriber(NamedTuple):
    identity: str
    account: Account
    may_use: Callable[[str], bool]
    # Subscriptions that share these never deliver the same message twice.
    positions: dict[str, ReadPosition]


class Opening:
    def __init__(
        self,
        audience: Audience,
        subscriber: Subscriber,
        request: SubscribeRequest,
        epoch: str,
        keepalive_ms: int,
    ) -> None:
        self.audience, self.subscriber = audience, subscriber
        self.room = request.room if request.HasField("room") else None
        self.is_live = not request.backlog_only
        self.held_bytes = 3 * request.ByteSize() + _CURSOR_BYTES * len(request.after_seqs)
        self._request, self._is_same_epoch = request, request.epoch in ("", epoch)
        self._subscribed = Subscribed(epoch=epoch, keepalive_ms=keepalive_ms)
        # Those that it has yet to come to, and whether each is known to be wanted.
        self._rooms: dict[str, bool] = {}

    def will_start(self, room: str) -> bool:
        """For a room that has just become active."""
        if room in self._rooms:
            self._rooms[room] = True
        return room in self._rooms

    def run(self, follow: Callable[[str, ReadPosition], None]) -> Steps[list[bytes]]:
        """Pass on the position in each room, and return the first notices."""
        subscribed, gaps, name_bytes = self._subscribed, [], 0
        subscribed.resume_mark = self.audience.rooms.direct_serial
        self._rooms = {self.room: True} if self.room else self._candidates()
        for count, name in enumerate(sorted(self._rooms), 1):
            is_wanted = self._rooms.pop(name) or self._has_missed_direct(name)
            if is_wanted and (self.room or self.subscriber.may_use(name)):
                name_bytes += len(name.encode()) + 16
                if self.is_live and name_bytes > limits.PAGE_BYTES:
                    raise LimitExceeded(
                        "the names of all of an identity's rooms must fit in "
                        f"{limits.PAGE_BYTES:,} bytes to be followed at once: leave some, or "
                        "subscribe to them one by one"
                    )
                is_usable = self._start(name)
                follow(name, position := self.subscriber.positions[name])
                if self.is_live:
                    subscribed.after_seqs[name] = position.seq
                if not is_usable:
                    gaps.append(gap_notice(name, position.seq, "epoch"))
            if not count % (STEP_ITEMS // 4):
                yield
        return [SubscribeResponse(subscribed=subscribed).SerializeToString(), *gaps]

    def _candidates(self) -> dict[str, bool]:
        """A room that it has not joined is listed only while it has direct messages there."""
        request = self._request
        serial = request.resume_mark if request.HasField("resume_mark") else limits.MAX_NUMBER
        active = self.audience.rooms.active_rooms(self.subscriber.identity, serial)
        self.subscriber.account.take(REQUEST_BYTES, size := _CURSOR_BYTES * len(active))
        self.held_bytes += size
        listed = dict.fromkeys(request.after_seqs, not self._is_same_epoch)
        return listed | dict.fromkeys(active, True)

    def _has_missed_direct(self, name: str) -> bool:
        member = self.audience.rooms.member(name, self.subscriber.identity)
        return member.last_direct > self._request.after_seqs[name]

    def _start(self, name: str) -> bool:
        """Find where to start in a room. Return False if the client's cursor is of no use."""
        request, rooms = self._request, self.audience.rooms
        room, member = rooms.find(name), rooms.member(name, self.subscriber.identity)
        after = request.after_seq if request.HasField("after_seq") else request.after_seqs.get(name)
        if after is None and request.HasField("resume_mark") and not self.room:
            after = self.audience.mailbox.position_at(room, member, request.resume_mark)
        is_usable = self._is_same_epoch and (after or 0) <= room.last_seq

        position = self.subscriber.positions.setdefault(name, ReadPosition(member.acked))
        if position.leave_group:
            position.leave_group()
        position.is_caught_up = False
        if not position.subscriptions:
            position.live_after, position.skipped = room.last_seq, member.acked_alone
        if after is not None and is_usable:
            position.seq, position.live_after, position.skipped = after, room.last_seq, ()
            if self.is_live and request.moved:
                position.live_after = after
            elif self.is_live and member.last_online_only(room) > after:
                position.missed_online_seq = member.last_online_only(room)
        return is_usable
