"""kill -9, under load."""

import asyncio
import contextlib
import resource
import shutil

import pytest

from raftcast.client import AsyncClient, Unavailable

from support.real import DOC, publish_many, take, until

IN_FLIGHT = 8


@pytest.mark.parametrize("victims", ["leader", "follower", "all"])
async def test_nothing_acknowledged_is_lost_doubled_or_reordered(launch, victims):
    cluster = await launch()
    acknowledged = {node: [] for node in cluster.nodes}
    seen = {node: [] for node in cluster.nodes}
    stop = asyncio.Event()

    async def write(node, client):
        while not stop.is_set():
            numbers = range(len(acknowledged[node]), len(acknowledged[node]) + IN_FLIGHT)
            writes = (client.publish(*DOC, {node: number}) for number in numbers)
            acknowledged[node] += await asyncio.gather(*writes)

    async def read(node, changes):
        async for change in changes:
            seen[node].append(change)

    async def make_progress():
        goals = {node: len(versions) + 100 for node, versions in acknowledged.items()}
        await until(lambda: all(len(acknowledged[node]) >= goals[node] for node in goals))

    async with contextlib.AsyncExitStack() as stack:
        clients = {node: await stack.enter_async_context(cluster.client(node)) for node in seen}
        for node, client in clients.items():
            changes = await stack.enter_async_context(client.watch(*DOC))
            stack.callback(asyncio.create_task(read(node, changes)).cancel)
        writing = asyncio.gather(*(write(node, client) for node, client in clients.items()))
        for _ in range(2):
            await make_progress()
            leader = await cluster.leader()
            doomed = {"leader": [leader], "follower": cluster.others(leader)[:1], "all": list(seen)}
            for node in doomed[victims]:
                cluster.processes[node].kill()
            if victims != "all":
                await make_progress()
            await cluster.restart(*doomed[victims])
        await make_progress()
        stop.set()
        await writing
        total = sum(map(len, acknowledged.values()))
        await until(lambda: all(len(changes) >= total for changes in seen.values()))

    history = seen["n1"]
    assert [change.version for change in history] == list(range(1, total + 1))
    for node, versions in acknowledged.items():
        assert versions == sorted(versions)
        assert [history[v - 1].changed for v in versions] == [
            {node: n} for n in range(len(versions))
        ]
        assert seen[node] == history
        async with cluster.pinned_client(node) as client:
            stored = await client.history(*DOC, limit=total + 1)
            assert stored == history[::-1][:10_000]


async def test_a_node_left_behind_catches_up_by_snapshot_and_then_carries_the_cluster(launch):
    cluster = await launch()
    cluster.kill("n3")
    async with cluster.client("n1") as client:
        for number in range(10):
            last = await publish_many(client, 10, key=f"k{number}", padding=200_000)
        await cluster.restart("n3")
        assert await cluster.metric("n3", "raftcast_raft_snapshots_installed_total") == 1
        expected = await client.get(*DOC)
    cluster.kill("n1")
    await cluster.restart("n3")
    async with cluster.pinned_client("n3") as client:
        assert await client.get(*DOC) == expected
        assert await client.publish(*DOC, {"after": 1}) == last + 1
        async with client.watch(*DOC, after_version=0) as changes:
            assert [c.version for c in await take(changes, last + 1)] == list(range(1, last + 2))


async def test_a_node_that_lost_its_folder_rejoins_by_itself(launch):
    cluster = await launch()
    async with cluster.client("n1") as client:
        await client.publish(*DOC, {"a": 1})
        cluster.kill("n2")
        shutil.rmtree(cluster.data_dir / "n2")
        await cluster.restart("n2")

        async def all_vote():
            return {node.role for node in await client.nodes()} == {"leader", "follower"}

        await until(all_vote)
        cluster.kill("n3")
        assert await client.publish(*DOC, {"b": 2}) == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
async def test_a_node_whose_disk_fills_stops_and_names_the_cause(launch):
    cluster = await launch()
    resource.prlimit(cluster.processes["n2"].pid, resource.RLIMIT_FSIZE, (500_000, 500_000))
    async with cluster.client("n2") as client:
        assert await publish_many(client, 20, padding=100_000) == 20
        assert await until(cluster.processes["n2"].poll) == 1
        assert "storage error" in cluster.last_words("n2")
    await cluster.restart("n2")
    async with cluster.pinned_client("n2") as client:
        assert (await client.get(*DOC)).version == 20


async def test_without_a_quorum_a_write_fails_with_its_key_and_a_mirror_keeps_its_values(launch):
    cluster = await launch()
    async with cluster.client("n1") as client:
        await client.publish(*DOC, {"a": 1})
        async with client.mirror(*DOC) as mirror:
            cluster.kill("n2")
            cluster.kill("n3")
            with pytest.raises(Unavailable) as failure:
                await client.publish(*DOC, {"a": 2}, timeout=0.5)
            assert mirror["a"] == 1
            assert (await client.get(*DOC, stale=True)).data == {"a": 1}
            assert [node.role for node in await client.nodes()][1:] == ["unreachable"] * 2
            await cluster.restart("n2")
            key = failure.value.idempotency_key
            assert await client.publish(*DOC, {"a": 2}, idempotency_key=key) == 2
            await mirror.wait_for(2)
            assert (await client.get(*DOC)).version == 2


async def test_a_client_given_one_address_finds_the_others(launch):
    cluster = await launch()
    async with AsyncClient(cluster.address("n2")) as client, client.watch(*DOC) as changes:
        cluster.processes["n2"].terminate()
        assert await until(lambda: cluster.processes["n2"].poll() == 0)
        assert await client.publish(*DOC, {"a": 1}) == 1
        assert (await anext(changes)).changed == {"a": 1}
