"""The scenarios of a team that shares work: queues, locks and leases."""

import asyncio
import contextlib
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from functools import partial

from process_stats import cpu_seconds
from scenarios import Figures, call_all
from systems.base import Running, System, clients_on_all
from systems.ours import client_of

_TEAM = 10
_QUEUE = "jobs"


@contextlib.asynccontextmanager
async def _team(system: type[System], cluster: Running) -> AsyncIterator[list[System]]:
    async with contextlib.AsyncExitStack() as stack:
        clients: list[System] = []
        while len(clients) < _TEAM:
            clients += await stack.enter_async_context(clients_on_all(system, cluster))
        yield clients[:_TEAM]


async def _until_counted(
    loops: Sequence[Callable[[Callable[[], None]], Coroutine[None, None, None]]], count: int
) -> None:
    """Run them all until, between them, they have counted that many."""
    counted, finished = itertools.count(1), asyncio.Event()

    def count_one() -> None:
        if next(counted) == count:
            finished.set()

    async with asyncio.TaskGroup() as group:
        running = [group.create_task(loop(count_one)) for loop in loops]
        await finished.wait()
        for each in running:
            each.cancel()


async def _add_tasks(clients: list[System], queue: str, count: int) -> None:
    await call_all([c.add_task for c in clients], itertools.repeat(queue, count), in_flight=512)


async def tasks(system: type[System], cluster: Running) -> Figures:
    count = 5000
    async with _team(system, cluster) as workers:
        await workers[0].prepare_queue(_QUEUE)
        await _add_tasks(workers, _QUEUE, count)
        started, cpu_before = time.monotonic(), cpu_seconds(cluster.pids)
        await _until_counted([partial(worker.work, _QUEUE) for worker in workers], count)
        seconds, cpu = time.monotonic() - started, cpu_seconds(cluster.pids) - cpu_before
    return {"task rate": count / seconds, "task cpu": 1e6 * cpu / count}


async def handovers(system: type[System], cluster: Running) -> Figures:
    count, holders = 2000, []

    async def contend(client: System, count_one: Callable[[], None]) -> None:
        while True:
            async with client.lock("lock"):
                holders.append(client)
                await asyncio.sleep(0)
                if holders.pop() is not client or holders:
                    raise SystemExit(f"{system.name} gave a lock to two at once")
                count_one()

    async with _team(system, cluster) as clients:
        started = time.monotonic()
        await _until_counted([partial(contend, client) for client in clients], count)
        return {"handover rate": count / (time.monotonic() - started)}


async def leases(system: type[System], cluster: Running) -> Figures:
    """1,000 clients hold ten each. They start one after another, so that their renewals spread."""
    seconds, websocket = 20, getattr(system, "websocket", False)
    async with contextlib.AsyncExitStack() as stack:
        held = []
        for number in range(1000):
            client = client_of(cluster, number, websocket=websocket)
            await stack.enter_async_context(client)
            held += await asyncio.gather(*(client.lease(ttl=10).__aenter__() for _ in range(10)))
        before = [cpu_seconds([pid]) for pid in cluster.pids]
        await asyncio.sleep(seconds)
        used = [cpu_seconds([pid]) - was for pid, was in zip(cluster.pids, before, strict=True)]
        if lost := sum(lease.is_lost for lease in held):
            raise SystemExit(f"{lost} leases were lost")
    return {"lease cpu": 100 * max(used) / seconds}


async def deep_queue(system: type[System], cluster: Running) -> Figures:
    """The two queues take turns. Each task that is done is replaced, off the clock."""
    durations: dict[str, list[float]] = {"shallow": [], "deep": []}
    async with clients_on_all(system, cluster) as clients:
        await _add_tasks(clients, "shallow", 100)
        await _add_tasks(clients, "deep", 100_000)
        for client, queue in itertools.product(clients * 200, durations):
            started = time.perf_counter()
            await _until_counted([partial(client.work, queue)], 1)
            durations[queue].append(time.perf_counter() - started)
            await client.add_task(queue)
    shallow, deep = map(statistics.median, durations.values())
    return {"deep queue": deep / shallow}
