"""The messages that wait for the model.

The cluster is the only record of what waits, and every call reads it there. So a cancelled call or
a crash loses nothing. A subscription only says when to look, and brings what is not stored.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from raftcast.cli.mcp.notices import Notices
from raftcast.cli.mcp.results import Refusal, Result, describe, fit
from raftcast.cli.mcp.sending import Sender, remember
from raftcast.cli.output import warn
from raftcast.client import (
    AsyncClient,
    Forbidden,
    Gap,
    LimitExceeded,
    Message,
    RaftcastError,
    Unavailable,
)
from raftcast.core import limits
from raftcast.core.steps import pieces

_MAX_KEPT = 100  # Of each kind. A message can take 256 KiB.
_MAX_ROOMS = 10_000
_ROOMS_TOGETHER = 16
_RETRY_SECONDS = 1.0
_LAST_LOOK_SECONDS = 10  # With the longest wait, this is within a call's time.

_Key = tuple[str, int]


class Inbox:
    def __init__(self, client: AsyncClient, sender: Sender, notices: Notices) -> None:
        self._client, self._sender, self._notices = client, sender, notices
        self._epoch: str | None = None
        self._shown_up_to: dict[str, int] = {}  # The room that was served last is last.
        self._shown: dict[_Key, Message] = {}  # They can be read on after they are acknowledged.
        self._unstored: dict[_Key, Message] = {}
        self._gaps: dict[str, int] = {}

    async def listen(
        self, rooms: list[str], push: Callable[[Message], Awaitable[None]] | None
    ) -> None:
        """Run until cancelled. The tools report any failure that lasts."""
        unjoined, last_error = list(rooms), ""
        while True:
            try:
                while unjoined:
                    await self._join(unjoined[-1])
                    unjoined.pop()
                async with self._client.subscribe(auto_ack=False) as messages:
                    async for message in messages:
                        self._on_message(message)
                        if push:
                            self._sender.note_read(message)
                            await push(message)
            except RaftcastError as error:
                if last_error != (last_error := str(error)):
                    warn(last_error)
                    self._notices.wake()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _join(self, room: str) -> None:
        try:
            await self._client.join(room)
        except Forbidden as error:
            self._notices.add(f"You could not join the room {room!r}: {error}.")

    def _on_message(self, message: Message) -> None:
        if message.delivery_mode == "online_only":
            if len(self._unstored) == _MAX_KEPT:
                self._notices.add("Some online-only messages were dropped: too many were waiting.")
            remember(self._unstored, (message.room, message.seq), message, _MAX_KEPT)
        self._notices.wake()

    def on_gap(self, gap: Gap) -> None:
        self._notices.add(f"Before you read them, {gap}. Ask their senders if you need them.")
        if gap.reason == "retention":
            remember(self._gaps, gap.room, gap.seq, _MAX_ROOMS)

    async def read(self, room: str | None, limit: int, seconds: float) -> Result:
        """New messages come first, so that those left unacknowledged never hide them."""
        rooms: list[str] = []

        async def look() -> list[Message]:
            me = await self._client.whoami()
            self._note_epoch(me.epoch)
            turns = {name: turn for turn, name in enumerate(self._shown_up_to)}
            known = {*me.rooms, *(name for name, _ in self._unstored)}
            rooms[:] = [room] if room else sorted(known, key=lambda r: (turns.get(r, -1), r))
            return await self._gather(rooms, self._new_in, limit + 1)

        new = await self._notices.wait_for(look, seconds)
        seen = await self._gather(rooms, self._seen_in, limit + 1 - len(new))
        marked = [*map(describe, new), *(describe(each) | {"seen": True} for each in seen)]
        listed = fit(marked[:limit])
        for message in new[: len(listed)]:
            self.note_shown(message)
            if (message.room, message.seq) not in self._unstored:
                remember(self._shown_up_to, message.room, message.seq, _MAX_ROOMS)
        result: Result = {"messages": listed}
        if len(listed) < len(new):
            result["more"] = "More new messages are waiting: call inbox again."
        elif len(listed) < len(marked):
            result["more"] = "More that you have seen are waiting: ack these to get to them."
        if listed:
            result["next"] = "Each stays in your inbox until you call reply or ack with its seq."
        elif not rooms:
            result["next"] = "You are in no room. Call inbox with a room to join it."
        return result

    @staticmethod
    async def _gather(
        rooms: list[str], read: Callable[[str, int], Awaitable[list[Message]]], limit: int
    ) -> list[Message]:
        found: list[Message] = []
        for some in pieces(rooms, _ROOMS_TOGETHER):
            if (left := limit - len(found)) > 0:
                for messages in await asyncio.gather(*(read(room, left) for room in some)):
                    found += messages
        return found[:limit]

    def _is_seen(self, message: Message) -> bool:
        key = message.room, message.seq
        is_passed = key not in self._unstored and key[1] <= self._shown_up_to.get(key[0], 0)
        return is_passed or key in self._shown

    async def _new_in(self, room: str, limit: int) -> list[Message]:
        answers = sum(name == room for name, _ in self._shown)  # These were shown out of turn.
        after = self._shown_up_to.get(room, 0)
        waiting = await self._waiting(room, after, limit)
        if len(waiting) >= limit and any(map(self._is_seen, waiting)):
            waiting = await self._waiting(room, after, limit + answers)
        return [each for each in waiting if not self._is_seen(each)][:limit]

    async def _seen_in(self, room: str, limit: int) -> list[Message]:
        return list(filter(self._is_seen, await self._waiting(room, 0, limit)))

    async def _waiting(self, room: str, after: int, limit: int) -> list[Message]:
        found = [each for (name, _), each in self._unstored.items() if name == room]
        with contextlib.suppress(Forbidden):  # The identity joined it with another token.
            found += await self._client.messages(room, after_seq=after, limit=limit, waiting=True)
        return sorted(found, key=lambda message: message.seq)

    async def answer_to(
        self, room: str, seq: int, counts: Callable[[Message], bool], seconds: float
    ) -> Message | None:
        """Unlike the SDK's `ask`, this leaves the answer waiting: the model may never get it."""
        after = seq

        async def look() -> Message | None:
            nonlocal after
            while page := await self._client.messages(
                room, after_seq=after, limit=limits.DEFAULT_LISTED, waiting=True
            ):
                for message in page:
                    if message.reply_to == seq and counts(message):
                        return message
                after = page[-1].seq
            return None

        try:
            async with asyncio.timeout(seconds + _LAST_LOOK_SECONDS):
                return await self._notices.wait_for(look, seconds)
        # The question was sent, and an error would have the model repeat it.
        except (Unavailable, TimeoutError):
            self._notices.add("The cluster stopped answering while you waited for an answer.")
        except RaftcastError as error:
            self._notices.add(f"The wait for an answer failed: {error}.")
        return None

    def note_shown(self, message: Message) -> None:
        self._note_epoch(message.epoch)
        remember(self._shown, (message.room, message.seq), message, _MAX_KEPT)
        self._sender.note_read(message)

    def _note_epoch(self, epoch: str) -> None:
        if self._epoch not in (None, epoch):
            self._notices.add("The cluster was restored. Forget the seqs that you saw before this.")
            for known in self._shown_up_to, self._shown, self._unstored, self._gaps:
                known.clear()
        self._epoch = epoch

    async def find(self, room: str, seq: int) -> Message:
        if kept := self._shown.get((room, seq)) or self._unstored.get((room, seq)):
            return kept
        for message in await self._client.messages(room, after_seq=seq - 1, limit=1):
            if message.seq == seq:
                return message
        raise Refusal(
            f"The room {room!r} has no stored message {seq} that you may read. "
            "Use a room and a seq that inbox or history gave you. For a task, use finish_task."
        )

    async def acknowledge(self, room: str, seq: int, *, with_earlier: bool = False) -> None:
        await self._pass_loss(room)
        try:
            await self._client.ack(room, seq, only=not with_earlier, epoch=self._epoch)
        except LimitExceeded:
            oldest = await self._client.messages(room, limit=1, waiting=True)
            if with_earlier or not oldest or oldest[0].seq >= seq:
                raise
            raise Refusal(
                f"Message {seq} stays in your inbox, though any reply to it was sent: too many "
                f"have left ahead of an older one. Call ack with seq {oldest[0].seq}, then {seq}."
            ) from None
        for name, each in list(self._unstored):
            if name == room and (each == seq or (with_earlier and each < seq)):
                del self._unstored[name, each]

    async def _pass_loss(self, room: str) -> None:
        """Acknowledging single messages never moves the position over those that were lost."""
        if lost := self._gaps.get(room):
            first = await self._client.messages(room, limit=1, waiting=True)
            if not first or first[0].seq > lost:
                await self._client.ack(room, lost, epoch=self._epoch)
                self._gaps.pop(room, None)
