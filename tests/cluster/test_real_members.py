"""`raftcast member` and `serve --join`, with real processes."""

import asyncio
import json

import pytest

from raftcast.client import Conflict

from support.real import DOC, RealCluster, assert_one_line, free_nodes, until, versions


async def test_a_node_joins_a_relay_follows_and_the_founder_goes(tmp_path):
    n1, *others = free_nodes(3)
    with RealCluster(tmp_path, nodes=[n1]) as cluster:
        await cluster.start_all()
        n2, relay = (cluster.add_machine(node, via="n1") for node in others)
        async with cluster.client() as client:
            await client.publish(*DOC, {"a": 1})
            added = await cluster.command("member", "add", "n2", n2.raft)
            assert "undo this with `raftcast member remove n2`" in added.stdout
            shown = (await cluster.command("status")).stdout
            assert f"n2 has no vote, and does not answer at {n2.raft}" in shown
            assert "2 voters survive no more failures than 1" in shown
            for node in others:
                cluster.start(node.id)
            await cluster.until_logged("n3", "member add n3")
            with pytest.raises(Conflict, match="it is node 'n3'"):
                await client.add_member("n4", str(relay.raft))
            assert await client.add_member("n3", str(relay.raft), relay=True)
            await cluster.wait_until_ready("n2", "n3")

            async with (
                cluster.pinned_client("n3") as on_relay,
                on_relay.watch(*DOC, after_version=0) as changes,
            ):
                await asyncio.gather(client.remove_member("n1"), on_relay.publish(*DOC, {"a": 2}))
                assert await cluster.exit_code("n1") == 0
                await client.publish(*DOC, {"a": 3})
                assert await versions(changes, 3) == [1, 2, 3]
        listed = json.loads((await cluster.command("member", "list", "--json")).stdout)
        assert [list(each.values()) for each in listed] == [
            ["n2", "voter", str(n2.raft), "leader", ""],
            ["n3", "relay", str(relay.raft), "relay", "n2"],
        ]
        assert "1 of 1 relays are ready" in (await cluster.command("status")).stdout
        cluster.start("n1")
        assert await cluster.exit_code("n1") == 1
        assert "n1 was removed" in cluster.last_log_line("n1")


async def test_status_gives_the_wrong_address_that_keeps_a_running_node_from_voting(tmp_path):
    n1, n2, nowhere = free_nodes(3)
    with RealCluster(tmp_path, nodes=[n1]) as cluster:
        await cluster.start_all()
        cluster.start(cluster.add_machine(n2, via="n1").id)
        async with cluster.pinned_client("n1") as client:
            await client.add_member("n2", str(nowhere.raft))

            async def is_learner():
                return (await client.nodes())[1].role == "learner"

            await until(is_learner)
            shown = (await cluster.command("status")).stdout
            assert f"n2 votes once it has caught up and answers at {nowhere.raft}" in shown
            await client.move_member("n2", str(n2.raft))
        await cluster.wait_until_ready("n2")
        assert "n2 votes" not in (await cluster.command("status", "--wait", 30)).stdout


async def test_a_node_of_another_cluster_or_no_node_at_all_is_not_added(shared, client, tmp_path):
    with RealCluster(tmp_path, nodes=free_nodes(4)[3:]) as other:
        other.environment = shared.environment
        await other.start_all()
        refused = await shared.command("member", "add", "n4", other.nodes["n4"].raft)
        assert_one_line(refused, "it belongs to another cluster")
        with pytest.raises(Conflict, match="does not speak the peer protocol"):
            await client.add_member("n4", str(other.nodes["n4"].http))
        assert await other.is_ready("n4")
    assert len(await client.nodes()) == 3


async def test_a_second_node_with_a_running_ones_id_is_kept_out(shared, client, doc, tmp_path):
    with RealCluster(tmp_path, nodes=free_nodes(3)[2:]) as twin:
        twin.environment, twin.joins = shared.environment, {"n3": shared.nodes["n1"].raft}
        twin.start("n3")
        await shared.until_logged("n1", "another node with the id n3 is connected")
        with pytest.raises(Conflict, match="n3 is still running at"):
            await client.move_member("n3", str(twin.nodes["n3"].raft))
        assert await client.publish(*doc, {"a": 1}) == 1
    assert [node.role for node in await client.nodes()].count("follower") == 2
