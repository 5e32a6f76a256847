"""Accepts a port's connections, up to a number, so that they cannot use up the process's files.

A socket is idle except while its owner holds it. When the port is full, the one that has been idle
longest makes way. One that has never been of use is closed after a few seconds in any case.
"""

import asyncio
import contextlib
import socket
import ssl
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

_ACCEPTS_PER_TURN = 16
# Those that have made way stay open for a turn or two, so a port may briefly hold this many more.
_MOST_CLOSING = 16
_UNUSED_SECONDS = 10.0
_PAUSE_SECONDS = 0.002


class Acceptor:
    """`most_sockets` may change. `refused` is called for each connection that finds no room."""

    def __init__(
        self, most_sockets: Callable[[], int], refused: Callable[[], None] = lambda: None
    ) -> None:
        self._most_sockets, self._refused = most_sockets, refused
        # By descriptor. The loop closes them without telling, which leaves their fileno() at -1.
        self._held: dict[int, socket.socket] = {}
        self._idle = OrderedDict[int, socket.socket]()
        self._unused_since: dict[int, float] = {}
        self._closing: list[socket.socket] = []
        self._handshakes: set[asyncio.Task[None]] = set()

    async def run(
        self,
        listener: socket.socket,
        protocol: Callable[[], asyncio.Protocol],
        tls: Callable[[], ssl.SSLContext | None],
    ) -> None:
        """Until cancelled. `tls` is asked for each connection."""
        loop = asyncio.get_running_loop()

        async def connect(sock: socket.socket) -> None:
            options: dict[str, Any] = {}
            if context := tls():
                options = {"ssl": context, "ssl_handshake_timeout": _UNUSED_SECONDS}
            try:
                await loop.connect_accepted_socket(protocol, sock, **options)
            except OSError:  # Its client has left, or failed the TLS handshake.
                sock.close()

        def accept_some() -> None:
            if not (accepted := self._accept(listener)):  # There may be no room for a while.
                loop.remove_reader(listener.fileno())
                loop.call_later(_PAUSE_SECONDS, listen)
            for sock in accepted:
                self._handshakes.add(task := loop.create_task(connect(sock)))
                task.add_done_callback(self._handshakes.discard)

        def listen() -> None:
            if listener.fileno() >= 0:
                loop.add_reader(listener.fileno(), accept_some)

        listener.setblocking(False)
        listen()
        try:
            while True:
                await asyncio.sleep(1)
                cutoff = time.monotonic() - _UNUSED_SECONDS
                for descriptor in [d for d, since in self._unused_since.items() if since < cutoff]:
                    self._shut(descriptor)
        finally:
            loop.remove_reader(listener.fileno())
            listener.close()

    def hold(self, transport: asyncio.BaseTransport | None) -> Callable[[], None]:
        """Keep its socket open, until what this returns is called."""
        descriptor = descriptor_of(transport)
        self._unused_since.pop(descriptor, None)
        if sock := self._idle.pop(descriptor, None):
            self._held[descriptor] = sock

        def let_go() -> None:
            if sock and self._held.get(descriptor) is sock:
                self._idle[descriptor] = self._held.pop(descriptor)

        return let_go

    def _accept(self, listener: socket.socket) -> list[socket.socket]:
        accepted: list[socket.socket] = []
        self._closing = [sock for sock in self._closing if sock.fileno() >= 0]
        if self._is_full(_ACCEPTS_PER_TURN):
            for descriptor in [d for d, sock in self._idle.items() if sock.fileno() < 0]:
                self._forget(descriptor)
        for _ in range(min(_ACCEPTS_PER_TURN, _MOST_CLOSING - len(self._closing))):
            try:
                sock, _ = listener.accept()
            except OSError:  # None is waiting, or it has left already.
                break
            self._forget(sock.fileno())
            if self._is_full(1) and self._idle:
                self._shut(next(iter(self._idle)))
            if self._is_full(1):
                sock.close()
                self._refused()
            else:
                self._idle[sock.fileno()], self._unused_since[sock.fileno()] = (
                    sock,
                    time.monotonic(),
                )
                accepted.append(sock)
        return accepted

    def _is_full(self, more: int) -> bool:
        return len(self._held) + len(self._idle) + more > self._most_sockets()

    def _shut(self, descriptor: int) -> None:
        """The loop then reads its end, and closes it."""
        sock = self._idle[descriptor]
        self._forget(descriptor)
        self._closing.append(sock)
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    def _forget(self, descriptor: int) -> None:
        for each in (self._held, self._idle, self._unused_since):
            each.pop(descriptor, None)


def descriptor_of(transport: asyncio.BaseTransport | None) -> int:
    sock = transport.get_extra_info("socket") if transport else None
    return int(sock.fileno()) if sock else -1
