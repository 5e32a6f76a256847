"""What the demo does, and what it counts."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from raftcast.cli.local_cluster import LocalCluster
from raftcast.cli.output import say
from raftcast.client import AsyncClient, Watch

DOCUMENT = "demo", "prod"
ROOM, NOTE = "deploys", {"text": "read this when you are back"}
WRITES_PER_NODE = 200
_CATCH_UP_SECONDS = 15

Version = tuple[int, dict[str, Any]]


class Check(NamedTuple):
    what: str
    found: int
    expected: int


def count_checks(
    sent: int,
    acknowledged: list[Version],
    seen: Mapping[str, list[Version]],
    copies: Mapping[str, dict[str, Any]],
    mail: list[Any],
) -> list[Check]:
    written = sorted(acknowledged, key=lambda version: version[0])
    numbered = sum(number == place for place, (number, _) in enumerate(written, 1))
    checks = [Check("writes acknowledged, each with the next version", numbered, sent)]
    for node, versions in seen.items():
        in_place = sum(a == b for a, b in zip(versions, written, strict=False))
        what = f"versions seen once and in order by the watcher that began on {node}"
        checks.append(Check(what, in_place, max(sent, len(versions))))
    content = {key: value for _, changed in written for key, value in changed.items()}
    whole = sum(copy == content for copy in copies.values())
    checks.append(
        Check("nodes hold exactly what was written, the killed one too", whole, len(copies))
    )
    what = "message waited for its offline member, across the leader's death"
    checks.append(Check(what, int(NOTE in mail), max(1, len(mail))))
    return checks


async def run_story(cluster: LocalCluster) -> list[Check]:
    say("Starting three nodes.")
    await cluster.start_all()
    await _send_to_offline_member(cluster)
    total = WRITES_PER_NODE * len(cluster.nodes)
    acknowledged: list[Version] = []
    answered_at: list[float] = []
    seen: dict[str, list[Version]] = {node: [] for node in cluster.nodes}
    halfway = asyncio.Event()

    async def write(node: str, client: AsyncClient) -> None:
        for number in range(WRITES_PER_NODE):
            values = {f"{node}.{number}": number}
            acknowledged.append((await client.publish(*DOCUMENT, values), values))
            answered_at.append(time.monotonic())
            if len(acknowledged) >= total // 2:
                halfway.set()

    async def read(node: str, changes: Watch) -> None:
        async for change in changes:
            seen[node].append((change.version, change.changed))
            if change.version >= total:
                return

    async def kill_leader(client: AsyncClient) -> str:
        await halfway.wait()
        leader = max(await client.nodes(), key=lambda node: (node.role == "leader", node.term)).id
        cluster.kill(leader)
        say(f"Killed the leader, {leader}, with SIGKILL after {len(acknowledged)} writes.")
        return leader

    async with contextlib.AsyncExitStack() as stack:
        clients, readers = {}, []
        for node in cluster.nodes:
            client = clients[node] = AsyncClient(cluster.endpoints(first=node))
            await stack.enter_async_context(client)
            changes = await stack.enter_async_context(client.watch(*DOCUMENT))
            readers.append(asyncio.create_task(read(node, changes)))
            stack.callback(readers[-1].cancel)
        say(f"A writer and a watcher are on each node. Publishing {total} versions.")
        killing = asyncio.create_task(kill_leader(client))
        await asyncio.gather(*itertools.starmap(write, clients.items()))
        killed = await killing
        pause = max(later - earlier for earlier, later in itertools.pairwise(answered_at))
        say(f"The others carried on. The longest pause between writes was {pause * 1000:.0f} ms.")
        await asyncio.wait(readers, timeout=_CATCH_UP_SECONDS)

    say(f"Starting {killed} again.")
    cluster.start(killed)
    await cluster.wait_until_ready(killed)
    copies = {}
    for node, member in cluster.nodes.items():
        async with AsyncClient(str(member.grpc), discover=False) as client:
            copies[node] = (await client.get(*DOCUMENT)).data
    say(f"Bob comes back, on {killed}.")
    return count_checks(
        total, acknowledged, seen, copies, await _receive_stored_messages(cluster, killed)
    )


async def _send_to_offline_member(cluster: LocalCluster) -> None:
    async with AsyncClient(cluster.endpoints(), token="bob") as bob, bob.subscribe(ROOM):
        pass
    async with AsyncClient(cluster.endpoints(), token="alice") as alice:
        await alice.send(ROOM, NOTE)
    say(f"Bob joined the room {ROOM} and went offline. Alice sent it a message.")


async def _receive_stored_messages(cluster: LocalCluster, node: str) -> list[Any]:
    """Return what Bob receives before a sentinel message, which marks the end of his backlog."""
    mail = []
    async with (
        AsyncClient(cluster.endpoints(first=node), token="alice") as alice,
        AsyncClient(cluster.endpoints(first=node), token="bob") as bob,
        bob.subscribe(ROOM) as messages,
    ):
        last = await alice.send(ROOM, {"text": "that is all"})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                while (message := await anext(messages)).seq != last.seq:
                    mail.append(message.payload)
    return mail
