"""Pipes to and from a command. No end of them waits for a process that the command left behind."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from typing import IO

# For a process that is still passing the command's last output on, such as a shell's `>(tee)`.
_LINGER_SECONDS = 1.0


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return open(reading, "rb", 0), open(writing, "wb", 0)


@contextlib.asynccontextmanager
async def feeding(data: bytes) -> AsyncIterator[IO[bytes]]:
    reading, writing = _pipe()
    with reading:
        transport, _ = await asyncio.get_running_loop().connect_write_pipe(
            asyncio.Protocol, writing
        )
        transport.write(data)
        transport.close()
        try:
            yield reading
        finally:
            if transport.get_write_buffer_size():
                transport.abort()


class _Collector(asyncio.Protocol):
    def __init__(self, take: Callable[[bytes], None]) -> None:
        self._take, self.has_ended = take, asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._take(data)

    def connection_lost(self, _error: Exception | None) -> None:
        self.has_ended.set()


@contextlib.asynccontextmanager
async def collecting(take: Callable[[bytes], None]) -> AsyncIterator[IO[bytes]]:
    reading, writing = _pipe()
    with writing:
        transport, collector = await asyncio.get_running_loop().connect_read_pipe(
            lambda: _Collector(take), reading
        )
        with contextlib.closing(transport):
            yield writing
            writing.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(collector.has_ended.wait(), _LINGER_SECONDS)
