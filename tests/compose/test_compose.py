"""The Dockerfile and the compose file, under faults."""

import pytest

from raftcast.client import AsyncClient, Unauthenticated

from support.real import DOC, until

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


async def test_up_with_nothing_prepared_gives_a_cluster_with_authentication(cluster):
    assert "healthy: 3 of 3" in await cluster.execute("node1", "raftcast", "status")
    token = await cluster.execute(
        "node2", "raftcast", "token", "create", "app", "--grant", "write:*"
    )
    addresses = cluster.endpoints()
    for version, address in enumerate(addresses, 1):
        async with AsyncClient(address, token=token, discover=False) as client:
            assert await client.publish(*DOC, {"from": address}) == version
            assert [node.grpc_address for node in await client.nodes()] == addresses
        async with AsyncClient(address, discover=False) as client:
            with pytest.raises(Unauthenticated):
                await client.get(*DOC)
    for node, place in cluster.nodes.items():
        assert (await cluster.inspect(node))["Config"]["User"] == "10001:10001"
        assert (await cluster.inspect(node))["HostConfig"]["ReadonlyRootfs"]
        assert "CapBnd:\t0000000000000000" in await cluster.execute(node, "cat", "/proc/1/status")
        ports = (await cluster.inspect(node))["NetworkSettings"]["Ports"].values()
        published = {(each["HostIp"], int(each["HostPort"])) for port in ports for each in port}
        assert published == {place.grpc, place.http}


async def test_each_container_is_killed_in_turn_and_then_the_leader(cluster, under_load):
    async with under_load() as load:
        for node in [*cluster.nodes, None]:
            leader = await cluster.until_healthy()
            await cluster.compose("kill", node or leader)
            await load.progress(100)
            await cluster.compose("start", node or leader)


async def test_a_node_that_dies_is_restarted_and_one_that_is_stopped_goes_quickly(
    cluster, under_load
):
    async with under_load() as load:
        leader = await cluster.until_healthy()
        pid = await cluster.execute(leader, "cat", "/proc/1/task/1/children")
        await cluster.docker(
            "exec", "--detach", await cluster.container(leader), "sh", "-c", f"kill -9 {pid}"
        )

        async def was_restarted():
            return (await cluster.inspect(leader))["RestartCount"] == 1

        await until(was_restarted, pause=0.3)
        leader = await cluster.until_healthy()
        await cluster.compose("stop", "--timeout", "5", leader)
        assert (await cluster.inspect(leader))["State"]["ExitCode"] == 0  # 137 if it took longer.
        await load.progress()
        await cluster.compose("start", leader)


async def test_the_leader_is_paused_and_the_next_is_cut_from_the_network(cluster, under_load):
    async with under_load() as load:
        leader = await cluster.until_healthy()
        await cluster.compose("pause", leader)
        await load.progress(500)
        await cluster.compose("unpause", leader)

        leader = await cluster.until_healthy()
        container = await cluster.container(leader)
        await cluster.docker("network", "disconnect", cluster.network, container)
        await load.progress(100)
        await cluster.until_health("unhealthy", leader)
        await cluster.docker("network", "connect", "--alias", leader, cluster.network, container)
        await cluster.until_health("healthy", leader)


async def test_a_node_comes_back_with_a_new_address_and_another_with_no_volume(cluster, under_load):
    async with under_load() as load:
        old_address, image = (
            await cluster.address("node2"),
            (await cluster.inspect("node2"))["Image"],
        )
        await cluster.compose("kill", "node2")
        squatter = await cluster.docker(
            "run", "--detach", "--network", cluster.network, "--entrypoint", "sleep", image, "300"
        )
        try:
            await cluster.compose("start", "node2")
            assert await cluster.address("node2") != old_address
            await cluster.until_healthy()
        finally:
            await cluster.docker("rm", "--force", squatter)

        await cluster.compose("rm", "--stop", "--force", "node1")
        await cluster.docker("volume", "rm", f"{cluster.project}_node1")
        await load.progress()
        await cluster.up()
        await cluster.until_healthy()
        await cluster.compose("kill", "node3")  # So that both are seen to count.
        await load.progress(100)
        await cluster.compose("start", "node3")


async def test_down_and_up_keep_the_data_and_the_secrets(cluster, under_load):
    async with under_load():
        root_token, container = cluster.root_token, await cluster.container("node1")
        await cluster.compose("down")
        await cluster.up()
        assert await cluster.container("node1") != container
        assert cluster.root_token == root_token
