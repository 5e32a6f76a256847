"""Takes a frozen client offline, and brings it back when it wakes. It closes no connection.

A client that has been quiet is pinged, and the kernel is asked when its socket last received
anything. That sees the answers that gRPC keeps to itself, and costs nothing for each frame.
Only Linux tells, so elsewhere a client is online until its connection closes.
"""

import asyncio
import contextlib
import os
import socket
import struct
import sys
import time
import urllib.parse
from collections.abc import Awaitable, Callable, Iterator

from raftcast.server.session import Session

PING_AFTER_SECONDS = 15.0
_OFFLINE_AFTER_SECONDS = 25.0
_TICK_SECONDS = 1.0
_SOCKETS_PER_TURN = 64
_QUIET_MS = struct.Struct("=44xI4xI")  # In tcp_info: tcpi_last_data_sent, tcpi_last_data_recv.

Probe = Callable[[], Awaitable[float]]  # For how many seconds its client has shown no life.


@contextlib.contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    """Not a duplicate, since closing one of a database's file would drop its locks."""
    sock = socket.socket(fileno=descriptor)
    try:
        yield sock
    finally:
        sock.detach()


def quiet_seconds(descriptor: int) -> tuple[float, float]:
    """Since that socket last sent data, and since it last received any. Zero if unknown."""
    if sys.platform == "linux" and descriptor >= 0:
        with contextlib.suppress(OSError), _borrowed(descriptor) as sock:
            info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _QUIET_MS.size)
            sent_ms, received_ms = _QUIET_MS.unpack(info)
            return sent_ms / 1000, received_ms / 1000
    return 0.0, 0.0


class GrpcSockets:
    """gRPC names a call's peer and hides its socket, so that is found among the process's files."""

    def __init__(self, port: int) -> None:
        self._port, self._listed_at = port, 0.0
        self._descriptors: dict[str, int] = {}

    async def silence(self, peer: str, opened_at: float) -> float:
        """A call is first probed when it is old enough to be pinged, so listings are as rare."""
        if self._listed_at <= opened_at:
            await self._list()
        address = urllib.parse.unquote(peer).partition(":")[2]  # After "ipv4" or "ipv6".
        return quiet_seconds(self._descriptors.get(address, -1))[1]

    async def _list(self) -> None:
        self._listed_at, self._descriptors = time.monotonic(), {}
        with contextlib.suppress(OSError), os.scandir("/proc/self/fd") as files:
            for count, file in enumerate(files, 1):
                with contextlib.suppress(OSError), _borrowed(int(file.name)) as sock:
                    if sock.family != socket.AF_UNIX and sock.getsockname()[1] == self._port:
                        host, port, *_ = sock.getpeername()
                        host = host.removeprefix("::ffff:")
                        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                        self._descriptors[address] = sock.fileno()
                if not count % _SOCKETS_PER_TURN:
                    await asyncio.sleep(0)


class Liveness:
    def __init__(self) -> None:
        self._due: dict[Session, tuple[float, Probe]] = {}
        self._task: asyncio.Task[None] | None = None

    def follow(self, session: Session, probe: Probe) -> None:
        """For a session that counts as online, until it closes."""
        self._due[session] = time.monotonic() + PING_AFTER_SECONDS, probe
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._due:
            await asyncio.sleep(_TICK_SECONDS)
            await self._sweep()

    async def _sweep(self) -> None:
        now = time.monotonic()
        due = [each for each, (at, _) in self._due.items() if at <= now or each.connection.error]
        for count, session in enumerate(due, 1):
            if session.connection.error:
                del self._due[session]
            else:
                probe = self._due[session][1]
                self._due[session] = now + _judge(session, await probe()), probe
            if not count % _SOCKETS_PER_TURN:
                await asyncio.sleep(0)


def _judge(session: Session, silence: float) -> float:
    """Return the seconds until the next probe."""
    if silence >= _OFFLINE_AFTER_SECONDS:
        session.mark_offline()
        return 2 * _TICK_SECONDS
    session.mark_online()
    is_pinged = silence >= PING_AFTER_SECONDS
    return (_OFFLINE_AFTER_SECONDS if is_pinged else PING_AFTER_SECONDS) - silence
