"""Real nodes with empty folders, which must find a cluster that is already running."""

import pytest

from support.real import DOC, RealCluster, free_nodes

pytestmark = pytest.mark.long


@pytest.mark.parametrize("is_lone", [True, False])
async def test_a_wiped_founder_or_a_new_machine_takes_its_place_again(tmp_path, is_lone):
    nodes = free_nodes(4)
    with RealCluster(tmp_path, nodes=nodes[: 1 if is_lone else 3]) as cluster:
        await cluster.start_all()
        async with cluster.client() as client:
            await client.publish(*DOC, {"a": 1})
            for node in nodes[1:3] if is_lone else ():
                cluster.start(cluster.add_machine(node, via="n1").id)
                await client.add_member(node.id, str(node.raft))
            await cluster.until_healthy()
            cluster.kill("n1")
            (tmp_path / "n1").rename(tmp_path / "old")
            if not is_lone:
                moved = cluster.add_machine(nodes[3]._replace(id="n1"), via="n2")
                assert not await client.move_member("n1", str(moved.raft))
            cluster.start("n1")
            await cluster.until_healthy()
        async with cluster.pinned_client("n1") as client:
            assert (await client.get(*DOC)).version == 1


async def test_every_address_to_join_at_is_asked(tmp_path):
    """The first is a node that has no cluster either."""
    n1, *others = free_nodes(3)
    with RealCluster(tmp_path, nodes=[n1]) as cluster:
        await cluster.start_all()
        n2, n3 = (cluster.add_machine(node, via="n1") for node in others)
        cluster.joins |= {"n2": f"{n3.raft},{n1.raft}", "n3": n2.raft}
        cluster.start("n3")
        await cluster.until_logged("n3", "no member of a cluster has answered")
        async with cluster.client() as client:
            await client.add_member("n2", str(n2.raft), relay=True)
        cluster.start("n2")
        await cluster.wait_until_ready("n2")
