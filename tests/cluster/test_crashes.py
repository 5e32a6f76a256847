"""What clients see when nodes are killed. tests/chaos does it at random, under load."""

import pytest

from raftcast.client import AsyncClient, Unavailable

from support.real import DOC, publish_many, take, until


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
