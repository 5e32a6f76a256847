"""Thousands of bare subscribers, on Raftcast's WebSocket or on NATS's TCP protocol.

Ten thousand library clients would measure the library. These look only for each event's number.
"""

import asyncio
import json
import re
import time
from collections.abc import Callable
from typing import NamedTuple, cast

from raftcast.core.addresses import Address

from systems.bare import framed
from systems.base import VALUE

TOPIC = "everyone"
_NUMBER = re.compile(rb"#(\d{4})#")
_OPENING_AT_ONCE = 200


class Opening(NamedTuple):
    """Each step is what to send, and what to wait for after it."""

    address: Address
    steps: list[tuple[bytes, bytes]]


def payload(number: int) -> str:
    return f"#{number:04}#{VALUE[6:]}"


def websocket(address: Address, token: str) -> Opening:
    def frame(**fields: str) -> bytes:
        text = json.dumps(fields).encode()
        return bytes([0x81, 0x80 | len(text)]) + bytes(4) + text  # Short, with a mask of zeros.

    upgrade = (
        f"GET /ws HTTP/1.1\r\nHost: {address}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    greeting = frame(type="hello", token=token) + frame(type="subscribe", topic=TOPIC)
    return Opening(address, [(upgrade.encode(), b"\r\n\r\n"), (greeting, b'"subscribed"')])


def nats_socket(address: Address) -> Opening:
    greeting = f'CONNECT {{"verbose":false}}\r\nSUB {TOPIC} 1\r\nPING\r\n'
    return Opening(address, [(greeting.encode(), b"PONG")])


def bare_socket(address: Address) -> Opening:
    return Opening(address, [(framed("watch", TOPIC), b"answers")])


class _Subscriber(asyncio.Protocol):
    def __init__(self, opening: Opening, on_event: Callable[[int], None]) -> None:
        self._steps, self._on_event, self._due, self._unread = [*opening.steps], on_event, 1, b""
        self.is_open = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(self._steps[0][0])

    def connection_lost(self, _error: Exception | None) -> None:
        raise SystemExit("a subscriber's connection was closed")

    def data_received(self, data: bytes) -> None:
        if self._steps:
            self._go_on_opening(data)
        elif numbers := _NUMBER.findall(data):  # On loopback, a small write arrives whole.
            for number in map(int, numbers):
                if number != self._due:
                    raise SystemExit(f"event {number} came in place of {self._due}")
                self._on_event(number)
                self._due += 1
        elif data == b"PING\r\n":
            self._transport.write(b"PONG\r\n")
        elif data == b"\x89\x00":
            self._transport.write(b"\x8a\x80" + bytes(4))

    def _go_on_opening(self, data: bytes) -> None:
        self._unread += data
        if self._steps[0][1] in self._unread:
            self._unread, self._steps = b"", self._steps[1:]
            if self._steps:
                self._transport.write(self._steps[0][0])
            else:
                self.is_open.set()


async def listen(events: int, openings: list[Opening], ready: Callable[[], None]) -> list[float]:
    """Return when the last subscriber got each event."""
    waiting, times, finished = [len(openings)] * events, [], asyncio.Event()
    slots, loop = asyncio.Semaphore(_OPENING_AT_ONCE), asyncio.get_running_loop()

    def on_event(number: int) -> None:
        waiting[number - 1] -= 1
        if not waiting[number - 1]:
            times.append(time.monotonic())
            if number == events:
                finished.set()

    async def connect(opening: Opening) -> None:
        async with slots:
            subscriber = _Subscriber(opening, on_event)
            await loop.create_connection(lambda: subscriber, *opening.address)
            await subscriber.is_open.wait()

    await asyncio.gather(*map(connect, openings))
    ready()
    await finished.wait()
    return times
