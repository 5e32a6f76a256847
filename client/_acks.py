"""Acknowledges in the background, so that a reader does not wait for a commit per message."""

import asyncio
import time

from raftcast.client._calls import Calls, Deadline
from raftcast.client._link import Link
from raftcast.core.errors import RaftcastError
from raftcast.protos.broker_pb2 import AckRequest, AckResponse

_SLOW_HANDLER_SECONDS = 0.002  # About a commit.
_STARVED_SECONDS = 0.1


class Acks:
    """One batch is in flight at a time. The next holds only the newest seq of each room.

    A handler that blocks gives the event loop no turn while messages are unread. Its reader must
    then `flush`, or all that it has done would come again after a kill.
    """

    def __init__(self, link: Link, calls: Calls, timeout: float) -> None:
        self._link, self._calls, self._timeout = link, calls, timeout
        self._waiting: dict[tuple[str, str], int] = {}
        self._last_batch: asyncio.Task[None] | None = None
        # When the first and the last were added, of those that the loop has had no turn to send.
        self._first_at = self._last_at = 0.0
        self.is_starved = False

    def add(self, room: str, epoch: str, seq: int) -> None:
        now = time.monotonic()
        if not self._first_at:
            self._first_at = now
            asyncio.get_running_loop().call_soon(self._on_turn)
        elif now > self._last_at + _SLOW_HANDLER_SECONDS or now > self._first_at + _STARVED_SECONDS:
            self.is_starved = bool(self._link.stream)
        self._last_at = now
        if not (self._waiting and self._last_batch) or self._last_batch.cancelled():
            self._last_batch = asyncio.create_task(self._send_after(self._last_batch))
        self._waiting[room, epoch] = max(seq, self._waiting.get((room, epoch), 0))

    async def flush(self, seconds: float) -> None:
        if self._last_batch and not self._last_batch.done():
            await asyncio.wait([self._last_batch], timeout=seconds)

    def _on_turn(self) -> None:
        self._first_at, self.is_starved = 0.0, False

    async def _send_after(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await asyncio.wait([earlier])
        batch, self._waiting = self._waiting, {}
        requests = (
            AckRequest(room=room, epoch=epoch, seq=seq) for (room, epoch), seq in batch.items()
        )
        await asyncio.gather(*map(self._send, requests))

    async def _send(self, request: AckRequest) -> None:
        try:
            if not self._link.is_closed:
                await self._calls.call(request, AckResponse, Deadline.after(self._timeout))
        except RaftcastError as error:  # The messages will be redelivered.
            if not self._link.is_closed:
                self._link.report(error)
