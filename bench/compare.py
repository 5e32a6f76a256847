"""Measures Raftcast beside etcd, in one run, on loopback. Linux only: it reads /proc."""

import asyncio
import multiprocessing
import os
import platform
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from pathlib import Path

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

from process_stats import cpu_seconds, resident_mib
from systems import Etcd, Raftcast, Running, System

from raftcast.cli.output import say, say_table
from raftcast.core.addresses import Address

RUNS = 3
COMMITS_PER_NODE = 500
WATCHERS = 1000
BURST_EVENTS = 1000
WRITES_IN_FLIGHT = 64
IDLE_SECONDS = 2
TIME_LIMIT_SECONDS = 240


async def idle_memory(cluster: Running) -> dict[str, float]:
    await asyncio.sleep(IDLE_SECONDS)
    return {"Idle memory of the largest node, MiB": max(map(resident_mib, cluster.pids))}


async def commit_time(system: System, cluster: Running) -> dict[str, float]:
    """One writer, on each node in turn, so that a third of the writes go to the leader."""
    durations = []
    for address in cluster.addresses:
        client = system(address)
        await client.write("commit")
        for _ in range(COMMITS_PER_NODE):
            started = time.perf_counter()
            await client.write("commit")
            durations.append(time.perf_counter() - started)
        await client.close()
    return {"One writer, median commit, ms": 1000 * statistics.median(durations)}


def run_watchers(system: System, addresses: list[Address], parent: Connection) -> None:
    async def check_all_arrive(versions: AsyncIterator[int]) -> None:
        for expected in range(1, BURST_EVENTS + 1):
            if (version := await anext(versions)) != expected:
                raise SystemExit(f"{system.name} sent version {version} in place of {expected}")

    async def watch() -> None:
        clients = [system(addresses[number % len(addresses)]) for number in range(WATCHERS)]
        streams = [await client.watch("burst") for client in clients]
        parent.send("watching")
        await asyncio.gather(*map(check_all_arrive, streams))
        parent.send("complete")
        await asyncio.Event().wait()  # Until it is killed.

    asyncio.run(asyncio.wait_for(watch(), TIME_LIMIT_SECONDS))


async def fan_out(system: System, cluster: Running) -> dict[str, float]:
    """From the first write until the last watcher has checked the last event."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    watchers = context.Process(target=run_watchers, args=(system, cluster.addresses, theirs))
    watchers.start()
    theirs.close()
    try:
        await asyncio.to_thread(ours.recv)
        client, remaining = system(cluster.addresses[0]), iter(range(BURST_EVENTS))
        await client.write("commit")

        async def write() -> None:
            for _ in remaining:
                await client.write("burst")

        started, cpu_before = time.perf_counter(), cpu_seconds(cluster.pids)
        await asyncio.gather(*(write() for _ in range(WRITES_IN_FLIGHT)))
        await asyncio.to_thread(ours.recv)
        seconds, cpu = time.perf_counter() - started, cpu_seconds(cluster.pids) - cpu_before
        await client.close()
    finally:
        watchers.kill()
        watchers.join()
    deliveries = WATCHERS * BURST_EVENTS
    return {
        f"Deliveries a second to {WATCHERS:,} watchers": deliveries / seconds,
        "Server CPU for each delivery, µs": 1e6 * cpu / deliveries,
    }


async def measure(system: System) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="raftcast-bench-") as folder:
        async with asyncio.timeout(TIME_LIMIT_SECONDS), system.cluster(Path(folder)) as cluster:
            figures = await idle_memory(cluster)
            figures |= await commit_time(system, cluster)
            return figures | await fan_out(system, cluster)


def main() -> None:
    say(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, etcd {Etcd.version()}. "
        f"Both sync every write. Medians of {RUNS} alternating runs."
    )
    results: dict[str, dict[System, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(1, RUNS + 1):
        for system in (Raftcast, Etcd):
            print(f"run {run} of {RUNS}: {system.name}", file=sys.stderr)
            for measure_name, value in asyncio.run(measure(system)).items():
                results[measure_name][system].append(value)
    rows = [["", Raftcast.name, Etcd.name, "Raftcast / etcd"]]
    for measure_name, values in results.items():
        ours, theirs = (statistics.median(values[system]) for system in (Raftcast, Etcd))
        shown = [f"{value:,.{0 if value >= 20 else 2}f}" for value in (ours, theirs, ours / theirs)]
        rows.append([measure_name, *shown])
    say_table(rows)


if __name__ == "__main__":
    main()
