"""Subscribers in other processes. Each checks that it gets every event, in order."""

import asyncio
import contextlib
import time
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from harness import in_workers
from systems.base import Running, System

_OPENING_AT_ONCE = 25


class Client(NamedTuple):
    """One connection, and what it watches."""

    node: int
    topics: list[str]


# For each subscription, its topic and when its events came, by the machine's monotonic clock.
Arrivals = list[tuple[str, Sequence[float]]]


def spread(connections: int, topics: list[str]) -> list[Client]:
    return [Client(number % 3, topics) for number in range(connections)]


@contextlib.asynccontextmanager
async def watching(
    system: type[System],
    cluster: Running,
    clients: list[Client],
    events: int,
    *,
    time_all: bool = True,
) -> AsyncIterator[Callable[[], Awaitable[Arrivals]]]:
    """Without `time_all`, only each subscription's last event is timed."""
    async with in_workers(partial(_watch, system, cluster, events, time_all), clients) as collect:

        async def arrivals() -> Arrivals:
            return [each for share in await collect() for each in share]

        yield arrivals


async def _watch(
    system: type[System],
    cluster: Running,
    events: int,
    time_all: bool,
    clients: list[Client],
    ready: Callable[[], None],
) -> Arrivals:
    arrivals: Arrivals = []
    unfinished, finished = sum(len(each.topics) for each in clients), asyncio.Event()
    opening, followers = asyncio.Semaphore(_OPENING_AT_ONCE), []

    def checker(topic: str) -> Callable[[int], None]:
        times, due = array("d"), 1
        arrivals.append((topic, times))

        def take(number: int) -> None:
            nonlocal due, unfinished
            if number != due:
                raise SystemExit(f"{system.name} sent event {number} in place of {due}")
            due += 1
            if time_all or number == events:
                times.append(time.monotonic())
                if number == events and not (unfinished := unfinished - 1):
                    finished.set()

        return take

    async def subscribe(client: System, topic: str) -> None:
        follow = await client.watch(topic)
        followers.append(asyncio.ensure_future(follow(checker(topic))))

    async def open_watches(each: Client) -> None:
        async with opening:
            client = await system.connect(cluster, each.node)
            for start in range(0, len(each.topics), _OPENING_AT_ONCE):
                topics = each.topics[start : start + _OPENING_AT_ONCE]
                await asyncio.gather(*(subscribe(client, topic) for topic in topics))

    await asyncio.gather(*map(open_watches, clients))
    ready()
    ended, _ = await asyncio.wait(
        [*followers, asyncio.ensure_future(finished.wait())], return_when=asyncio.FIRST_COMPLETED
    )
    if not finished.is_set():
        raise SystemExit(f"{system.name} ended a subscription: {ended.pop()}")
    return arrivals
