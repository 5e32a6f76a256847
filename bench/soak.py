"""Both faces under steady load, with subscribers coming and going. Memory and disk must level off.

Idempotency keys and traces are kept for ten minutes, so the disk grows for that long. The order of
`watch_all` grows throughout, slowly: the run ends before it is long enough to be trimmed.
"""

import asyncio
import contextlib
import itertools
import logging
import random
import time
from collections import Counter
from pathlib import Path

import harness

# isort: split
import aiohttp

from raftcast.cli.output import say
from raftcast.client import AsyncClient

from process_stats import describe_machine, resident_mib
from systems.base import VALUE, Running
from systems.ours import PROJECT, client_of, describe, local_cluster

MINUTES = 15
SETTLED_MINUTE = 12
ALLOWED_GROWTH = 1.03
TOPICS = [f"topic-{number}" for number in range(10)]
IDENTITIES = 50
VISITORS = 60
WRITES_A_SECOND = 200  # Of each kind.


async def keep_writing(client: AsyncClient, counts: Counter[str]) -> None:
    started = time.monotonic()
    for number in itertools.count():
        await asyncio.sleep(started + number * len(TOPICS) / WRITES_A_SECOND - time.monotonic())
        await asyncio.gather(
            *(client.publish(PROJECT, topic, {f"k{number % 20}": VALUE}) for topic in TOPICS),
            *(client.send(topic, VALUE) for topic in TOPICS),
        )
        counts["writes"] += 2 * len(TOPICS)


async def watch(cluster: Running, node: int, token: str, topic: str) -> None:
    async with client_of(cluster, node, token) as client, client.watch(PROJECT, topic) as changes:
        for due in itertools.count(changes.version + 1):
            assert (await anext(changes)).version == due


async def subscribe(cluster: Running, node: int, token: str, topic: str) -> None:
    async with (
        client_of(cluster, node, token) as client,
        client.subscribe(topic) as messages,
    ):
        async for _ in messages:
            pass


async def open_socket(cluster: Running, node: int, token: str, topic: str) -> None:
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"http://{cluster.nodes[node].http}/ws") as socket,
    ):
        await socket.send_json({"type": "hello", "token": token, "skipBacklog": True})
        await socket.send_json({"type": "subscribe", "topic": topic})
        await socket.send_json({"type": "watch", "project": PROJECT, "branch": topic})
        async for message in socket:
            assert not message.data.startswith('{"type": "error"'), message.data
        raise AssertionError("the node closed a socket")


async def keep_visiting(
    cluster: Running, tokens: list[str], seed: int, counts: Counter[str]
) -> None:
    rng = random.Random(seed)
    while True:
        visit = rng.choice([watch, subscribe, open_socket])
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(rng.uniform(1, 10)):
                await visit(cluster, rng.randrange(3), rng.choice(tokens), rng.choice(TOPICS))
        counts["visits"] += 1


def state_mib(folder: Path) -> float:
    """The journal and the WAL rise and fall with each trim, so they are shown apart."""
    return sum(path.stat().st_size for path in folder.glob("state-*.db")) / 2**20


def folder_mib(folder: Path) -> float:
    sizes = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes) / 2**20


async def soak(folder: Path) -> bool:
    counts, samples = Counter[str](), {}
    async with local_cluster(folder) as local:
        cluster, folders = await describe(local), [folder / node for node in local.nodes]
        async with client_of(cluster, 0) as client, asyncio.TaskGroup() as tasks:
            await client.settings({"version-retain": 2000, "room-retain": 2000})
            grants = [f"read:{PROJECT}/*", "room:*"]
            tokens = [
                (await client.create_token(f"v{n}", grants)).secret for n in range(IDENTITIES)
            ]
            load = [keep_writing(client, counts)]
            load += [keep_visiting(cluster, tokens, seed, counts) for seed in range(VISITORS)]
            running = [tasks.create_task(each) for each in load]
            say("Minute  Memory MiB  Database MiB  Folder MiB  Term    Writes  Visits")
            for minute in range(1, MINUTES + 1):
                await asyncio.sleep(60)
                memory, state = max(map(resident_mib, cluster.pids)), max(map(state_mib, folders))
                samples[minute], term = (memory, state), (await client.nodes())[0].term
                whole = max(map(folder_mib, folders))
                say(
                    f"{minute:6}  {memory:10.1f}  {state:12.1f}  {whole:10.1f}"
                    f"  {term:4}  {counts['writes']:8,}  {counts['visits']:6,}"
                )
            for task in running:
                task.cancel()
    growth = [
        end / then for then, end in zip(samples[SETTLED_MINUTE], samples[MINUTES], strict=True)
    ]
    say(f"After minute {SETTLED_MINUTE}: memory x{growth[0]:.3f}, database x{growth[1]:.3f}.")
    return max(growth) <= ALLOWED_GROWTH


if __name__ == "__main__":
    logging.getLogger("raftcast.client").setLevel(logging.ERROR)  # Visitors return to gaps.
    say(f"{describe_machine()}. The largest of three nodes.")
    with harness.scratch_folder() as scratch:
        if not harness.run(soak(scratch), 60 * (MINUTES + 2)):
            raise SystemExit("It has not levelled off.")
