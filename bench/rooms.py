"""What stored messages cost as a room grows. Each figure is a ratio between two rooms of one run.

Linux only: it reads /proc.
"""

import asyncio
import contextlib
import io
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import harness

# isort: split
import apsw

from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.cli.output import say, say_table
from raftcast.client import AsyncClient
from raftcast.core.backup_file import BackupReader

from process_stats import cpu_seconds

ROUNDS = 5
PAYLOAD = "x" * 256
SMALL_ROOM, LARGE_ROOM = 10, 10_000
BROADCASTS = 5000
OWED, OTHERS_FOR_EACH = 500, 100
JOINS_AT_ONCE = 50
TIME_LIMIT_SECONDS = 600

Figures = dict[str, float]


@contextlib.asynccontextmanager
async def three_nodes() -> AsyncIterator[LocalCluster]:
    with (
        harness.scratch_folder() as folder,
        LocalCluster(nodes_on_free_ports(3), folder) as cluster,
    ):
        await cluster.start_all()
        yield cluster


async def state_bytes(cluster: LocalCluster) -> int:
    """The pages in use in the state, as a backup holds them."""
    async with AsyncClient(cluster.endpoints()) as client:
        await client.backup(backup := io.BytesIO())
    with contextlib.closing(apsw.Connection(":memory:")) as db:
        database = bytearray(BackupReader().feed(backup.getvalue()))
        database[18:20] = b"\1\1"  # In memory there is no WAL.
        db.deserialize("main", database)
        return (db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma("page_size")


async def alternate(rooms: list[str], measure: Callable[[str], Awaitable[Figures]]) -> None:
    """Print medians for two rooms, and the second's ratio to the first."""
    results: dict[str, list[Figures]] = {room: [] for room in rooms}
    for _ in range(ROUNDS):
        for room in rooms:
            results[room].append(await measure(room))
    rows = [["", *rooms, "Ratio"]]
    for name in results[rooms[0]][0]:
        base, other = (statistics.median(run[name] for run in results[room]) for room in rooms)
        rows.append([name, f"{base:,.1f}", f"{other:,.1f}", f"{other / base:.2f}"])
    say_table(rows)
    say("")


async def broadcasts(cluster: LocalCluster) -> None:
    sizes = {f"{size:,} offline members": size for size in (SMALL_ROOM, LARGE_ROOM)}
    pids = [process.pid for process in cluster.processes.values()]

    async def join(room: str, member: int) -> None:
        async with (
            AsyncClient(cluster.endpoints(), token=f"m{member}") as client,
            client.subscribe(room),
        ):
            pass

    for room, size in sizes.items():
        for start in range(0, size, JOINS_AT_ONCE):
            members = range(start, min(start + JOINS_AT_ONCE, size))
            await asyncio.gather(*(join(room, member) for member in members))

    async def measure(room: str) -> Figures:
        size_before = await state_bytes(cluster)
        async with AsyncClient(cluster.endpoints(), token="sender") as client:
            assert len(await client.who(room)) == sizes[room]
            started, cpu_before = time.perf_counter(), cpu_seconds(pids)
            receipts = await asyncio.gather(
                *(client.send(room, PAYLOAD) for _ in range(BROADCASTS))
            )
            seconds, cpu = time.perf_counter() - started, cpu_seconds(pids) - cpu_before
        assert {receipt.status for receipt in receipts} == {"accepted"}
        return {
            "Time to store a broadcast, µs": 1e6 * seconds / BROADCASTS,
            "CPU on all nodes, µs": 1e6 * cpu / BROADCASTS,
            "Database growth, bytes": (await state_bytes(cluster) - size_before) / BROADCASTS,
        }

    await alternate(list(sizes), measure)


async def backlogs(cluster: LocalCluster) -> None:
    others = {"Alone": 0, f"Among {OWED * OTHERS_FOR_EACH:,} for others": OTHERS_FOR_EACH}
    async with AsyncClient(cluster.endpoints(), token="sender") as client:
        for room, count in others.items():
            for _ in range(OWED):
                recipients = ["other"] * count + ["reader"]
                await asyncio.gather(*(client.send(room, PAYLOAD, to=[to]) for to in recipients))

    async def measure(room: str) -> Figures:
        async with AsyncClient(cluster.endpoints(), token="reader") as client:
            await client.who(room)
            started = time.perf_counter()
            async with client.subscribe(room, auto_ack=False) as messages:
                for _ in range(OWED):
                    assert (await anext(messages)).to == ["reader"]
                return {f"Reading a backlog of {OWED}, ms": 1000 * (time.perf_counter() - started)}

    await alternate(list(others), measure)


async def main() -> None:
    say(f"Three nodes, {len(PAYLOAD)}-byte payloads. Medians of {ROUNDS} alternating rounds.", "")
    for scenario in (broadcasts, backlogs):
        async with asyncio.timeout(TIME_LIMIT_SECONDS), three_nodes() as cluster:
            await scenario(cluster)


if __name__ == "__main__":
    asyncio.run(main())
