"""The load that `raftcast bench` puts on a cluster."""

import asyncio
import contextlib
import itertools
import statistics
import time
from dataclasses import dataclass

from rich.progress import Progress

from raftcast.cli.connecting import Cluster
from raftcast.client import AsyncClient, Watch
from raftcast.core.errors import FatalError

VALUE_BYTES = 256
WRITES_IN_FLIGHT = 256
_VALUES = {"key": "x" * VALUE_BYTES}
_SEQUENTIAL_WRITES = 300


@dataclass(frozen=True)
class Figures:
    commit_median_ms: float
    commit_p99_ms: float
    writes_per_second: float
    deliveries_per_second: float
    client_busy: float


class BenchLoad:
    def __init__(self, cluster: Cluster, document: tuple[str, str], progress: Progress) -> None:
        self._cluster, self._document, self._progress = cluster, document, progress
        self._stack = contextlib.AsyncExitStack()

    async def measure(self, writes: int, watchers: int) -> Figures:
        async with self._stack:
            writers = [
                await self._connect(n) for n in range(len(self._cluster.endpoints.split(",")))
            ]
            for writer in writers:
                await writer.publish(*self._document, _VALUES)
            durations = await self._time_sequential_writes(writers)
            started = time.perf_counter()
            await self._write("Writing", writers, writes)
            write_rate = writes / (time.perf_counter() - started)
            return Figures(
                1000 * statistics.median(durations),
                1000 * statistics.quantiles(durations, n=100)[-1],
                write_rate,
                *await self._fan_out(writers, writes, watchers),
            )

    async def _connect(self, number: int) -> AsyncClient:
        return await self._stack.enter_async_context(self._cluster.client(number))

    async def _time_sequential_writes(self, writers: list[AsyncClient]) -> list[float]:
        durations, bar = [], self._progress.add_task("One writer", total=_SEQUENTIAL_WRITES)
        for writer in itertools.islice(itertools.cycle(writers), _SEQUENTIAL_WRITES):
            started = time.perf_counter()
            await writer.publish(*self._document, _VALUES)
            durations.append(time.perf_counter() - started)
            self._progress.advance(bar)
        return durations

    async def _write(self, title: str, writers: list[AsyncClient], count: int) -> None:
        remaining, bar = iter(range(count)), self._progress.add_task(title, total=count)

        async def keep_writing(writer: AsyncClient) -> None:
            for _ in remaining:
                await writer.publish(*self._document, _VALUES)
                self._progress.advance(bar)

        in_flight = itertools.islice(itertools.cycle(writers), WRITES_IN_FLIGHT)
        await asyncio.gather(*map(keep_writing, in_flight))

    async def _fan_out(
        self, writers: list[AsyncClient], writes: int, watchers: int
    ) -> tuple[float, float]:
        watches, bar = [], self._progress.add_task("Connecting watchers", total=watchers)
        for number in range(watchers):
            watch = (await self._connect(number)).watch(*self._document)
            watches.append(await self._stack.enter_async_context(watch))
            self._progress.advance(bar)
        bar = self._progress.add_task("Delivering", total=watchers)

        async def read(watch: Watch) -> None:
            for due in range(watch.version + 1, watch.version + 1 + writes):
                if (version := (await anext(watch)).version) != due:
                    raise FatalError(f"a watcher got version {version} in place of {due}")
            self._progress.advance(bar)

        started, cpu_before = time.perf_counter(), time.process_time()
        await asyncio.gather(self._write("Writing to them", writers, writes), *map(read, watches))
        seconds = time.perf_counter() - started
        return writes * watchers / seconds, (time.process_time() - cpu_before) / seconds
