"""A TCP proxy on loopback that can cut its connections, silence them one way, or slow them."""

import asyncio
import contextlib

from raftcast.client import AsyncClient
from raftcast.core.addresses import Address


class Proxy:
    def __init__(self, target, bytes_per_second=None, rewrite=bytes):
        self._rewrite = rewrite
        self._target, self._writers, self._is_cut = target, set(), False
        self._relays, self._bytes_per_second = [], bytes_per_second
        # While one is clear nothing passes that way, not even the news of a close.
        self.to_target, self.from_target = asyncio.Event(), asyncio.Event()
        self.mend()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.address = Address(*self._server.sockets[0].getsockname())
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.mend()
        self.cut()
        await asyncio.gather(*self._relays)

    @property
    def accepted(self):
        return len(self._relays)

    def client(self, **options):
        return AsyncClient(str(self.address), discover=False, **options)

    def cut(self):
        self._is_cut = True
        while self._writers:
            self._writers.pop().transport.abort()

    def mend(self):
        self._is_cut = False
        self.to_target.set()
        self.from_target.set()

    async def _relay(self, reader, writer):
        self._relays.append(asyncio.current_task())
        with contextlib.suppress(OSError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            self._writers |= {writer, far_writer}
            if self._is_cut:
                self.cut()
            await asyncio.gather(
                self._pipe(reader, far_writer, self.to_target),
                self._pipe(far_reader, writer, self.from_target),
            )

    async def _pipe(self, reader, writer, is_open):
        with contextlib.closing(writer):
            with contextlib.suppress(OSError):
                while data := await reader.read(4096 if self._bytes_per_second else 65_536):
                    if self._bytes_per_second:
                        await asyncio.sleep(len(data) / self._bytes_per_second)
                    await is_open.wait()
                    writer.write(self._rewrite(data))
                    await writer.drain()
            await is_open.wait()
        self._writers.discard(writer)
