"""How time and memory grow at ten times the size, and whether any of it causes an election."""

import argparse
import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import harness

# isort: split
from raftcast.cli.local_cluster import LocalCluster
from raftcast.cli.output import say, say_table
from raftcast.client import AsyncClient, VersionPruned

from process_stats import describe_machine, peak_resident_mib
from systems.base import VALUE, Running
from systems.ours import PROJECT, Raftcast, client_of, describe, local_cluster
from watchers import spread, watching

DOCUMENT = PROJECT, "large"


class Trial:
    """One size of one job, on a fresh cluster."""

    def __init__(self, cluster: LocalCluster, running: Running, client: AsyncClient) -> None:
        self.cluster, self.running, self.client = cluster, running, client
        self.seconds: dict[str, float] = {}

    @contextlib.asynccontextmanager
    async def timed(self, step: str) -> AsyncIterator[None]:
        started = time.monotonic()
        yield
        self.seconds[step] = time.monotonic() - started

    async def term(self) -> int:
        return max(node.term for node in await self.client.nodes())


async def pipelined(calls: Iterable[Awaitable[object]], in_flight: int = 512) -> None:
    remaining = iter(calls)

    async def keep_calling() -> None:
        for call in remaining:
            await call

    await asyncio.gather(*(keep_calling() for _ in range(in_flight)))


async def subscribers(trial: Trial, size: int) -> None:
    audience = spread(100, ["one"] * (size // 100))
    async with watching(Raftcast, trial.running, audience, 20, time_all=False) as arrivals:  # noqa: SIM117
        async with trial.timed("fan out 20 versions"):
            await pipelined(trial.client.publish(PROJECT, "one", {"key": VALUE}) for _ in range(20))
            await arrivals()


async def documents(trial: Trial, size: int) -> None:
    async with trial.timed("create"):
        await pipelined(trial.client.publish(PROJECT, f"d{n}", {"key": VALUE}) for n in range(size))
    async with trial.timed("read each"):
        await pipelined(trial.client.get(PROJECT, f"d{n}") for n in range(size))


async def keys(trial: Trial, size: int) -> None:
    async with trial.timed("write, 1,000 at a time"):
        for start in range(0, size, 1000):
            await trial.client.publish(*DOCUMENT, {f"k{start + n}": VALUE for n in range(1000)})
    async with trial.timed("load a mirror"), trial.client.mirror(*DOCUMENT) as mirror:
        assert len(mirror) == size


async def history(trial: Trial, size: int) -> None:
    client = trial.client
    await client.settings({"version-retain": 0})
    await pipelined(client.publish(*DOCUMENT, {"key": VALUE}) for _ in range(size))
    async with trial.timed("replay"), client.watch(*DOCUMENT, after_version=0) as changes:
        for version in range(1, size + 1):
            assert (await anext(changes)).version == version
    async with trial.timed("prune"):
        await client.settings({"version-retain": 1})
        with contextlib.suppress(VersionPruned):
            while await client.get(*DOCUMENT, version=size - 1):  # noqa: ASYNC110
                await asyncio.sleep(0.02)


async def backlog(trial: Trial, size: int) -> None:
    token = await trial.client.create_token("reader", ["room:*"])
    await pipelined(trial.client.send("room", VALUE, to=["reader"]) for _ in range(size))
    async with (
        client_of(trial.running, 1, token.secret) as reader,
        trial.timed("read and acknowledge"),
        reader.subscribe("room") as messages,
    ):
        for seq in range(1, size + 1):
            assert (await anext(messages)).seq == seq


async def database(trial: Trial, megabytes: int) -> None:
    cluster, client = trial.cluster, trial.client
    absent = next(n.id for n in reversed(await client.nodes()) if n.role == "follower")
    cluster.kill(absent)
    value, versions = "x" * 250_000, megabytes * 2  # A value is stored twice.
    await pipelined(
        (client.publish(PROJECT, f"d{n % 10}", {"key": value}) for n in range(versions)), 4
    )

    async def keep_writing() -> None:
        while True:
            await client.publish(*DOCUMENT, {"key": VALUE})
            await asyncio.sleep(0.01)

    async with asyncio.TaskGroup() as tasks, trial.timed("start and catch up by snapshot"):
        writer = tasks.create_task(keep_writing())
        cluster.start(absent)
        await cluster.wait_until_ready(absent)
        writer.cancel()
    assert "installed a snapshot" in cluster.log_file(absent).read_text()


Job = Callable[[Trial, int], Awaitable[None]]
USUAL_SIZES: dict[Job, tuple[int, str]] = {
    subscribers: (10_000, "subscriptions"),
    documents: (10_000, "documents"),
    keys: (10_000, "keys in a document"),
    history: (10_000, "versions"),
    backlog: (10_000, "waiting messages"),
    database: (100, "MB of database"),
}


async def run_trial(job: Job, size: int) -> tuple[dict[str, float], float, int]:
    """Return the steps' times, the highest memory of any node, and the number of elections."""
    with harness.scratch_folder() as folder:
        async with local_cluster(folder) as cluster:
            running = await describe(cluster)
            async with client_of(running, 0) as client:
                trial = Trial(cluster, running, client)
                term = await trial.term()
                await job(trial, size)
                peak = max(peak_resident_mib(p.pid) for p in cluster.processes.values())
                return trial.seconds, peak, await trial.term() - term


def main() -> None:
    by_name = {job.__name__: job for job in USUAL_SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    rows = [["From", "Step", "Seconds", "At 10x", "Ratio", "Peak MiB", "At 10x", "Elections"]]
    for job in map(by_name.__getitem__, parser.parse_args().only):
        size, unit = USUAL_SIZES[job]
        print(f"{size:,} {unit}, then ten times that", file=sys.stderr)
        seconds, peaks, elections = zip(
            *(harness.run(run_trial(job, each)) for each in (size, 10 * size)), strict=True
        )
        for step, small in seconds[0].items():
            large = seconds[1][step]
            figures = [f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"]
            figures += [f"{peak:.0f}" for peak in peaks]
            rows.append([f"{size:,} {unit}", step, *figures, str(sum(elections))])
    say(f"{describe_machine()}. One run of each size.", "")
    say_table(rows)


if __name__ == "__main__":
    main()
