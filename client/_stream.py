"""One session with one node, whatever carries it."""

import abc
import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from google.protobuf.message import DecodeError

from raftcast.core.errors import Unavailable, error_from_code
from raftcast.protos.views_pb2 import ServerFrameView

# How long a node may take to answer when it has nothing to wait for.
CONNECT_SECONDS = 3.0
# Pings find a node that is suspended or cut off with its sockets open.
PING_SECONDS = 4.0


class TlsMismatch(Unavailable):
    """The node's TLS setup does not match the client's, so a retry will not help."""


class Stream(abc.ABC):
    """`receive` gets each frame, and may raise to end the stream.

    `next_frame` is called when the stream can write, after `wake`, until it returns None.
    """

    def __init__(
        self, receive: Callable[[ServerFrameView], None], next_frame: Callable[[], bytes | None]
    ) -> None:
        self._receive, self._next_frame = receive, next_frame
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Exception] = self._loop.create_future()
        self._heard_at = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, silence_seconds: float = CONNECT_SECONDS) -> NoReturn:
        """Connect, and raise what ends the stream."""
        self.allow_silence(silence_seconds)
        carrier = asyncio.create_task(self._carry(), name="raftcast stream")
        carrier.add_done_callback(self._on_carrier_done)
        try:
            await asyncio.wait([self.ended])
            raise self.ended.result()
        finally:
            self.end(Unavailable("the stream was closed"))
            carrier.cancel()
            await self._close()

    def allow_silence(self, seconds: float) -> None:
        """One timer for many frames, since a timer for each would cost more than the frame."""
        if self._timer:
            self._timer.cancel()
        if (left := self._heard_at + seconds - time.monotonic()) <= 0:
            self.end(Unavailable(f"silent for {seconds:g} s"))
        elif not self.ended.done():
            self._timer = self._loop.call_later(left, self.allow_silence, seconds)

    def end(self, error: Exception) -> None:
        if self._timer:
            self._timer.cancel()
        if not self.ended.done():
            self.ended.set_result(error)

    @abc.abstractmethod
    def wake(self) -> None: ...

    @abc.abstractmethod
    async def _carry(self) -> None:
        """Connect, and pass what arrives to `_on_data`."""

    @abc.abstractmethod
    async def _close(self) -> None: ...

    def _on_carrier_done(self, carrier: asyncio.Task[None]) -> None:
        if carrier.cancelled():
            self.end(Unavailable("the stream's task was cancelled"))
        elif isinstance(error := carrier.exception(), Exception):
            self.end(error)

    def _on_data(self, data: bytes) -> None:
        if self.ended.done():
            return
        self._heard_at = time.monotonic()
        try:
            frame = ServerFrameView.FromString(data)
            if frame.HasField("error"):
                raise error_from_code(frame.error.code, frame.error.reason)
            self._receive(frame)
        except DecodeError:
            self.end(Unavailable("it is not a Raftcast node"))
        except Exception as error:
            self.end(error)
