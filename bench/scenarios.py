"""Each scenario gets a fresh cluster, and returns its figures by name."""

import asyncio
import contextlib
import itertools
import os
import signal
import statistics
import time
from array import array
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import grpc
import nats

from raftcast.protos.watch_pb2 import WatchRequest
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

import sockets
from harness import in_workers
from process_stats import cpu_seconds, resident_mib
from systems.bare import Bare
from systems.base import PREFIX_TOPICS, VALUE, Running, System, clients_on_all
from systems.ours import PROJECT, Raftcast, client_of
from watchers import Client, spread, watching

Figures = dict[str, float]

WATCHERS = 1000
SOCKETS = 10_000
DOCUMENTS = [f"document-{number}" for number in range(100)]
_BUSY_TOPICS = DOCUMENTS[:64]
_FLEET_KEYS = 2000
_LONE_EVENTS = 7
_LONE_EVENT_PAUSE_SECONDS = 2.0


async def call_all(
    calls: list[Callable[[str], Awaitable[object]]], topics: Iterator[str], in_flight: int
) -> None:
    async def keep_calling(call: Callable[[str], Awaitable[object]]) -> None:
        for topic in topics:
            await call(topic)

    await asyncio.gather(*map(keep_calling, itertools.islice(itertools.cycle(calls), in_flight)))


async def write_all(clients: list[System], topics: Iterator[str], in_flight: int) -> None:
    await call_all([client.write for client in clients], topics, in_flight)


async def burst(system: type[System], cluster: Running) -> Figures:
    return await _burst("burst", system, cluster, spread(WATCHERS, ["burst"]))


async def shared_burst(system: type[System], cluster: Running) -> Figures:
    return await _burst("shared burst", system, cluster, spread(20, ["burst"] * (WATCHERS // 20)))


async def _burst(
    name: str, system: type[System], cluster: Running, audience: list[Client]
) -> Figures:
    events = 1000
    async with (
        clients_on_all(system, cluster) as clients,
        watching(system, cluster, audience, events, time_all=False) as arrivals,
    ):
        started, cpu_before = time.monotonic(), cpu_seconds(cluster.pids)
        await write_all(clients, itertools.repeat("burst", events), in_flight=64)
        finished = max(times[-1] for _, times in await arrivals())
        cpu = cpu_seconds(cluster.pids) - cpu_before
    deliveries = WATCHERS * events
    return {
        f"{name} rate": deliveries / (finished - started),
        f"{name} cpu": 1e6 * cpu / deliveries,
    }


async def commit(system: type[System], cluster: Running) -> Figures:
    """On each node in turn, so that a third of the writes go straight to the leader."""
    durations = []
    async with clients_on_all(system, cluster) as clients:
        for client in clients * 500:
            started = time.perf_counter()
            await client.write("commit")
            durations.append(time.perf_counter() - started)
    return {"commit": 1000 * statistics.median(durations)}


async def _in_flight(
    name: str, cluster: Running, calls: list[Callable[[str], Awaitable[object]]]
) -> Figures:
    count = 20_000
    topics = itertools.islice(itertools.cycle(_BUSY_TOPICS), count)
    started, cpu_before = time.monotonic(), cpu_seconds(cluster.pids)
    await call_all(calls, topics, in_flight=512)
    seconds, cpu = time.monotonic() - started, cpu_seconds(cluster.pids) - cpu_before
    return {f"{name} rate": count / seconds, f"{name} cpu": 1e6 * cpu / count}


async def throughput(system: type[System], cluster: Running) -> Figures:
    async with clients_on_all(system, cluster) as clients:
        return await _in_flight("write", cluster, [client.write for client in clients])


async def messages(system: type[System], cluster: Running) -> Figures:
    async with clients_on_all(system, cluster) as clients:
        for topic in _BUSY_TOPICS:
            await clients[0].prepare_room(topic)
        return await _in_flight("message", cluster, [client.send for client in clients])


async def reads(system: type[System], cluster: Running) -> Figures:
    async with clients_on_all(system, cluster) as clients:
        await write_all(clients, iter(_BUSY_TOPICS), in_flight=64)
        return await _in_flight("read", cluster, [client.read for client in clients])


async def fleet(system: type[System], cluster: Running) -> Figures:
    """The clients are connected already, and an event tells them all to start."""
    async with clients_on_all(system, cluster) as clients:
        await clients[0].store_keys("fleet", _FLEET_KEYS)
        async with in_workers(partial(_load, system, cluster), range(WATCHERS)) as finished:
            started = time.monotonic()
            await clients[0].write("start")
            return {"fleet": max(await finished()) - started}


async def _load(
    system: type[System], cluster: Running, numbers: range, ready: Callable[[], None]
) -> float:
    async def load(client: System) -> None:
        if len(await client.load_keys("fleet")) != _FLEET_KEYS:
            raise SystemExit(f"{system.name} left keys out")

    members, start = [await system.connect(cluster, n % 3) for n in numbers], asyncio.Event()
    for member in members:
        await member.read("warm-up")
    following = asyncio.ensure_future((await members[0].watch("start"))(lambda _: start.set()))
    ready()
    await start.wait()
    await asyncio.gather(*map(load, members))
    following.cancel()
    return time.monotonic()


async def scaling(system: type[System], cluster: Running) -> Figures:
    """The time for 20 versions to reach every subscription, on 100 connections."""
    seconds = []
    async with clients_on_all(system, cluster) as writers:
        for count in (10_000, 100_000):
            audience = spread(100, [topic := f"of-{count}"] * (count // 100))
            async with watching(system, cluster, audience, 20, time_all=False) as arrivals:
                started = time.monotonic()
                await write_all(writers[:1], itertools.repeat(topic, 20), in_flight=20)
                seconds.append(max(times[-1] for _, times in await arrivals()) - started)
    return {"fan-out": 1000 * seconds[0], "scaling": seconds[1] / seconds[0]}


async def _send_lone_events(send: Callable[[int], Awaitable[object]]) -> list[float]:
    sent_at = []
    for number in range(1, _LONE_EVENTS + 1):
        await asyncio.sleep(_LONE_EVENT_PAUSE_SECONDS)
        sent_at.append(time.monotonic())
        await send(number)
    return sent_at


def _median_ms_to_the_last(sent_at: list[float], arrivals: list[list[float]]) -> float:
    last_at = map(max, zip(*arrivals, strict=True))
    return 1000 * statistics.median(
        end - start for start, end in zip(sent_at, last_at, strict=True)
    )


async def lone_event(system: type[System], cluster: Running) -> Figures:
    """Here every watcher has a connection and a stream of its own, on either system."""
    async with clients_on_all(system, cluster) as clients:
        await asyncio.sleep(_LONE_EVENT_PAUSE_SECONDS)
        before = sum(map(resident_mib, cluster.pids))
        async with watching(system, cluster, spread(WATCHERS, ["lone"]), _LONE_EVENTS) as arrivals:
            sent_at = await _send_lone_events(lambda number: clients[number % 3].write("lone"))
            times = [list(times) for _, times in await arrivals()]
            grown = sum(map(resident_mib, cluster.pids)) - before
    return {
        "lone event": _median_ms_to_the_last(sent_at, times),
        "connection memory": 1024 * grown / WATCHERS,
    }


async def broadcast(system: type[System], cluster: Running) -> Figures:
    """Raftcast stores the message for 10,000 identities. Core NATS only passes it on."""
    nodes = itertools.islice(itertools.cycle(cluster.nodes), SOCKETS)
    async with contextlib.AsyncExitStack() as stack:
        if system is Raftcast:
            client = await stack.enter_async_context(client_of(cluster, 0))
            tokens = await asyncio.gather(
                *(client.create_token(f"m{number}", ["room:*"]) for number in range(SOCKETS))
            )
            pairs = zip(nodes, tokens, strict=True)
            openings = [sockets.websocket(node.http, token.secret) for node, token in pairs]

            async def send(number: int) -> None:
                await client.send(sockets.TOPIC, sockets.payload(number))
        elif system is Bare:
            writer = await Bare.connect(cluster, 0)
            openings = [sockets.bare_socket(node.grpc) for node in nodes]

            async def send(number: int) -> None:
                await writer.write(sockets.TOPIC, sockets.payload(number))
        else:
            core = await nats.connect(f"nats://{cluster.nodes[0].grpc}")
            stack.push_async_callback(core.close)
            openings = [sockets.nats_socket(node.grpc) for node in nodes]

            async def send(number: int) -> None:
                await core.publish(sockets.TOPIC, sockets.payload(number).encode())
                await core.flush()

        before = sum(map(resident_mib, cluster.pids))
        async with in_workers(partial(sockets.listen, _LONE_EVENTS), openings) as arrivals:
            sent_at = await _send_lone_events(send)
            milliseconds = _median_ms_to_the_last(sent_at, await arrivals())
            grown = sum(map(resident_mib, cluster.pids)) - before
    return {"broadcast": milliseconds, "socket memory": 1024 * grown / SOCKETS}


async def _write_steadily(clients: list[System], topics: list[str], rate: int, count: int) -> float:
    """Go round the topics, and return when the first write was due."""
    started = time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for number in range(count):
            if (early := started + number / rate - time.monotonic()) > 0:
                await asyncio.sleep(early)
            place = number % len(topics)
            tasks.create_task(clients[place % 3].write(topics[place]))
    return started


async def steady(system: type[System], cluster: Running) -> Figures:
    """Latency counts from when a write was due, so a publisher that falls behind hides nothing."""
    rate, seconds = 1000, 8
    writes, events = rate * seconds, rate * seconds // len(DOCUMENTS)
    async with (
        clients_on_all(system, cluster) as clients,
        watching(system, cluster, spread(100, DOCUMENTS), events) as arrivals,
    ):
        cpu_before = cpu_seconds(cluster.pids)
        started = await _write_steadily(clients, DOCUMENTS, rate, writes)
        places = {topic: place for place, topic in enumerate(DOCUMENTS)}
        latencies = sorted(
            arrived - started - (version * len(DOCUMENTS) + places[topic]) / rate
            for topic, times in await arrivals()
            for version, arrived in enumerate(times)
        )
        cpu = cpu_seconds(cluster.pids) - cpu_before
    return {
        "steady p99": 1000 * latencies[len(latencies) * 99 // 100],
        "steady cpu": 1e6 * cpu / len(latencies),
    }


async def prefix_watch(system: type[System], cluster: Running) -> Figures:
    """As in `steady`. Writes through different nodes may commit in any order."""
    rate, writes = 1000, 5000
    async with (
        clients_on_all(system, cluster) as clients,
        in_workers(partial(_follow_prefix, system, cluster, writes), range(100)) as arrivals,
    ):
        started = await _write_steadily(clients, PREFIX_TOPICS, rate, writes)
        latencies = sorted(
            arrived - started - number / rate
            for share in await arrivals()
            for times in share
            for number, arrived in enumerate(times)
        )
    return {"prefix p99": 1000 * latencies[len(latencies) * 99 // 100]}


async def _follow_prefix(
    system: type[System], cluster: Running, events: int, numbers: range, ready: Callable[[], None]
) -> list["array[float]"]:
    arrivals = [array("d", [0.0]) * events for _ in numbers]
    missing, finished = events * len(numbers), asyncio.Event()

    def take(times: "array[float]", number: int) -> None:
        nonlocal missing
        if times[number]:
            raise SystemExit(f"{system.name} sent event {number} twice")
        times[number], missing = time.monotonic(), missing - 1
        if not missing:
            finished.set()

    followers = []
    for number, times in zip(numbers, arrivals, strict=True):
        follow = await (await system.connect(cluster, number % 3)).watch_prefix("service-")
        followers.append(asyncio.ensure_future(follow(partial(take, times))))
    ready()
    waits = [*followers, asyncio.ensure_future(finished.wait())]
    ended, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    if missing:
        raise SystemExit(f"{system.name} ended a subscription: {ended.pop()}")
    return arrivals


async def failover(system: type[System], cluster: Running) -> Figures:
    return {"failover": await _ms_to_next_commit(system, cluster, signal.SIGKILL)}


async def frozen_leader(system: type[System], cluster: Running) -> Figures:
    """Its sockets stay open, so only its silence tells."""
    return {"frozen leader": await _ms_to_next_commit(system, cluster, signal.SIGSTOP)}


async def _ms_to_next_commit(
    system: type[System], cluster: Running, fault: signal.Signals
) -> float:
    """A write that was on its way to the dead leader may hang, so a new one starts every 10 ms."""
    async with clients_on_all(system, cluster) as clients:
        await asyncio.sleep(_LONE_EVENT_PAUSE_SECONDS)
        leader = [node.id for node in cluster.nodes].index(await clients[0].leader())
        committed, attempts = asyncio.get_running_loop().create_future(), []

        async def attempt() -> None:
            with contextlib.suppress(Exception):
                await clients[leader - 1].write("failover")
                committed.set_result(time.monotonic())

        os.kill(cluster.pids[leader], fault)
        killed_at = time.monotonic()
        while not committed.done():
            attempts.append(asyncio.create_task(attempt()))
            await asyncio.wait([committed], timeout=0.01)
        for each in attempts:
            each.cancel()
        os.kill(cluster.pids[leader], signal.SIGKILL)
    return 1000 * float(committed.result() - killed_at)


async def stream_memory(_system: type[System], cluster: Running) -> Figures:
    """Plain Watch calls on one connection to one node, as a generated client makes them."""
    metadata = [("authorization", f"Bearer {cluster.token}")]
    request, streams, sizes = WatchRequest(project=PROJECT, branch="streams"), [], []
    async with (
        client_of(cluster, 0) as client,
        grpc.aio.insecure_channel(str(cluster.nodes[0].grpc)) as channel,
    ):
        for _ in range(2):  # The first half pays for what is allocated only once.
            for _ in range(WATCHERS * 2):
                streams.append(WatchServiceStub(channel).Watch(request, metadata=metadata))
                await streams[-1].read()
            await client.publish(PROJECT, "streams", {"key": VALUE})
            await asyncio.gather(*(stream.read() for stream in streams))
            sizes.append(resident_mib(cluster.pids[0]))
    return {"stream memory": 1024 * (sizes[1] - sizes[0]) / (WATCHERS * 2)}


async def memory(system: type[System], cluster: Running) -> Figures:
    """All on one node, after ten events for each subscription."""
    events, idle = 10, resident_mib(cluster.pids[0])
    async with (
        clients_on_all(system, cluster) as clients,
        watching(system, cluster, [Client(0, DOCUMENTS)] * 100, events) as arrivals,
    ):
        await write_all(clients, iter(DOCUMENTS * events), in_flight=64)
        await arrivals()
        return {"idle memory": idle, "loaded memory": resident_mib(cluster.pids[0])}
