"""A TCP proxy on loopback that can cut its connections."""

import asyncio
import contextlib

from raftcast.client import AsyncClient
from raftcast.core.addresses import Address


class Proxy:
    def __init__(self, target):
        self._target, self._writers, self._is_cut = target, [], False
        self.accepted = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.address = Address(*self._server.sockets[0].getsockname())
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.cut()

    def client(self, **options):
        return AsyncClient(str(self.address), discover=False, **options)

    def cut(self):
        self._is_cut = True
        while self._writers:
            self._writers.pop().transport.abort()

    def mend(self):
        self._is_cut = False

    async def _relay(self, reader, writer):
        self.accepted += 1
        with contextlib.suppress(OSError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            self._writers += writer, far_writer
            if self._is_cut:
                self.cut()
            await asyncio.gather(self._pipe(reader, far_writer), self._pipe(far_reader, writer))

    @staticmethod
    async def _pipe(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65_536):
                writer.write(data)
                await writer.drain()
