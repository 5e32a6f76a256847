"""What heavy clients cost a bystander, what overload costs the rate, and catching up under load."""

import argparse
import asyncio
import contextlib
import gc
import itertools
import shutil
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import harness

# isort: split
from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.cli.output import say, say_table
from raftcast.client import AsyncClient, RaftcastError
from raftcast.core.credentials import new_secret

import abuses
from process_stats import describe_machine, peak_resident_mib
from systems.base import VALUE, Running
from systems.ours import PROJECT, client_of, describe

SLOWEST_SECONDS = 0.5
MOST_MIB = 600  # An idle node, a token's default shares of bytes, and one large write.
LEAST_OF_BEST_RATE = 0.8
SMALL, LARGE = {"key": VALUE}, dict.fromkeys("abcd", "x" * 250_000)
_LOAD_SECONDS = 5


class _FewFiles(LocalCluster):
    def python(self, _node: str) -> str:
        script = self.data_dir / "python-with-few-files"
        script.write_text(f'#!/bin/sh\nulimit -n 1024\nexec "{sys.executable}" "$@"\n')
        script.chmod(0o700)
        return str(script)


@contextlib.asynccontextmanager
async def _cluster(
    kind: type[LocalCluster] = LocalCluster,
) -> AsyncIterator[tuple[LocalCluster, Running]]:
    with (
        harness.scratch_folder() as folder,
        kind(nodes_on_free_ports(3), folder, root_token=new_secret()) as local,
    ):
        await local.start_all()
        yield local, await describe(local)


async def _term(client: AsyncClient) -> int:
    return max(node.term for node in await client.nodes())


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


# Beside a heavy client


async def _stand_by(client: AsyncClient, branch: str, slowest: dict[str, float]) -> None:
    def note(what: str, since: float) -> None:
        slowest[what] = max(slowest[what], time.monotonic() - since)

    while True:
        started = time.monotonic()
        async with client.watch(PROJECT, branch) as changes:
            note("read", started)
            for _ in range(5):
                started = time.monotonic()
                await client.publish(PROJECT, branch, SMALL)
                note("publish", started)
                await anext(changes)
                note("delivery", started)
                started = time.monotonic()
                await client.get(PROJECT, branch)
                note("read", started)
                await asyncio.sleep(0.03)


async def _abuse(name: str, cluster: Running, items: Sequence[Any], begin: abuses.Begin) -> str:
    if not items:
        begin()
        return ""
    return str(await getattr(abuses, name)(cluster, begin))


async def beside(name: str) -> list[str]:
    """The bystander has a token of its own, and a client on each node."""
    slowest = dict.fromkeys(("publish", "read", "delivery"), 0.0)
    async with (
        _cluster(_FewFiles if name == "idle_connections" else LocalCluster) as (_, cluster),
        client_of(cluster, 0) as admin,
        contextlib.AsyncExitStack() as stack,
    ):
        token = await admin.create_token("bystander", [f"write:{PROJECT}/*"])
        clients = [
            await stack.enter_async_context(client_of(cluster, n, token.secret)) for n in range(3)
        ]
        for client in clients:
            await client.get(PROJECT, "warm-up")
        term = await _term(admin)
        async with (
            harness.in_workers(partial(_abuse, name, cluster), [name]) as finished,
            asyncio.TaskGroup() as tasks,
        ):
            bystanders = [
                tasks.create_task(_stand_by(client, f"bystander-{n}", slowest))
                for n, client in enumerate(clients)
            ]
            outcome, _ = await finished()
            for bystander in bystanders:
                bystander.cancel()
        elections, peak = await _term(admin) - term, max(map(peak_resident_mib, cluster.pids))
    is_met = max(slowest.values()) < SLOWEST_SECONDS and not elections and peak < MOST_MIB
    figures = [f"{1000 * seconds:.0f}" for seconds in slowest.values()]
    return [name, *figures, str(elections), f"{peak:.0f}", _verdict(is_met), outcome]


# Overload


class Load(NamedTuple):
    rate: float
    answered: int
    failed: int


async def _write_for(
    clients: list[AsyncClient],
    values: dict[str, str],
    in_flight: int,
    seconds: float = _LOAD_SECONDS,
) -> Load:
    """Every write that was started is awaited, and its time counts."""
    started, answered, failed = time.monotonic(), 0, 0

    async def keep_writing(number: int) -> None:
        nonlocal answered, failed
        while time.monotonic() < started + seconds:
            try:
                await clients[number % len(clients)].publish(PROJECT, f"load-{number % 64}", values)
                answered += 1
            except RaftcastError:
                failed += 1

    await asyncio.gather(*map(keep_writing, range(in_flight)))
    return Load(answered / (time.monotonic() - started), answered, failed)


@contextlib.asynccontextmanager
async def _writers(cluster: Running, nodes: Sequence[int]) -> AsyncIterator[list[AsyncClient]]:
    async with contextlib.AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(client_of(cluster, n, websocket=True)) for n in nodes
        ]


async def overload() -> list[str]:
    """15 clients on one node."""
    gc.disable()  # Or the collector's walks over this process's waiting calls would be measured.
    async with _cluster() as (_, cluster), _writers(cluster, [0] * 15) as clients:
        term = await _term(clients[0])
        loads = {n: await _write_for(clients, SMALL, n) for n in (300, 1000, 3000, 6000)}
        best = max(loads, key=lambda n: loads[n].rate)
        heavy = await _write_for(clients, SMALL, 10 * best, 2 * _LOAD_SECONDS)
        committed = sum(each.version for each in await clients[0].list_documents(f"{PROJECT}/load"))
        elections = await _term(clients[0]) - term
    gc.enable()
    unanswered = committed - sum(load.answered for load in (*loads.values(), heavy))
    share = heavy.rate / loads[best].rate
    is_met = share >= LEAST_OF_BEST_RATE and not (unanswered or heavy.failed or elections)
    return [
        f"Best: {loads[best].rate:,.0f} writes/s with {best:,} in flight. With {10 * best:,}: "
        f"{heavy.rate:,.0f} ({share:.0%}), {heavy.failed} failed, {unanswered} committed "
        f"unanswered, {elections} elections: {_verdict(is_met)}"
    ]


# Catching up


def _state_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("state-*.db"))


async def _write_at(
    write: Callable[[int], Awaitable[object]], rate: float, done: list[float]
) -> None:
    started = time.monotonic()

    async def write_one(number: int) -> None:
        await write(number)
        done.append(time.monotonic())

    async with asyncio.TaskGroup() as tasks:
        for number in itertools.count():
            if (early := started + number / rate - time.monotonic()) > 0.002:
                await asyncio.sleep(early)
            tasks.create_task(write_one(number))


async def catch_up() -> list[str]:
    lines = []
    async with _cluster() as (local, cluster), _writers(cluster, [0, 1]) as clients:
        while _state_bytes(local.data_dir / "n1") < 2**30:
            await _write_for(clients, LARGE, 4, 1)
        for title, values, in_flight in (("small values", SMALL, 1000), ("1 MB values", LARGE, 8)):
            best = (await _write_for(clients, values, in_flight)).rate
            local.kill("n3")
            shutil.rmtree(local.data_dir / "n3")
            size, done = _state_bytes(local.data_dir / "n1"), []

            def write(number: int, values: dict[str, str] = values) -> Awaitable[object]:
                return clients[number % 2].publish(PROJECT, f"load-{number % 64}", values)

            writer, started = (
                asyncio.create_task(_write_at(write, best / 2, done)),
                time.monotonic(),
            )
            local.start("n3")
            while not (is_ready := await local.is_ready("n3")) and time.monotonic() < started + 120:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            seconds, written = time.monotonic() - started, len(done)
            writer.cancel()
            snapshots = local.log_file("n3").read_text().count("installed a snapshot") - len(lines)
            peak = max(peak_resident_mib(process.pid) for process in local.processes.values())
            is_met = is_ready and written / seconds > 0.45 * best
            lines.append(
                f"A wiped node, {size / 2**30:.1f} GiB, {title} at {written / seconds:,.0f} of "
                f"{best:,.0f} a second: {'ready' if is_ready else 'not ready'} after "
                f"{seconds:.0f} s and {snapshots} snapshot, peak {peak:.0f} MiB: {_verdict(is_met)}"
            )
    return lines


def main() -> None:
    heavy, others = {each.__name__: each for each in abuses.ALL}, (overload, catch_up)
    names = [*heavy, *(each.__name__ for each in others)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    chosen = parser.parse_args().only
    rows = [["Beside", "Publish ms", "Read ms", "Delivery ms", "Elections", "Peak MiB", "", ""]]
    for name in (name for name in heavy if name in chosen):
        print(f"{name}: {heavy[name].__doc__}", file=sys.stderr)
        rows.append(harness.run(beside(name)))
    say(f"{describe_machine()}. The slowest of each kind of call, and the largest node.", "")
    say_table(rows)
    lines = [line for job in others if job.__name__ in chosen for line in harness.run(job())]
    say("", *lines)
    if any("MISSED" in " ".join(row) for row in (*rows, lines)):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
