"""Real nodes whose disks fill, rot or vanish."""

import resource
import shutil

import pytest

from raftcast.client import Unavailable
from raftcast.core.limits import MIB

from support.real import DOC, publish_many, until

needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")


def limit_files(cluster, node, size):
    resource.prlimit(cluster.processes[node].pid, resource.RLIMIT_FSIZE, (size, size))


async def stops_for_storage(cluster, node):
    assert await cluster.exit_code(node) == 1
    assert f"storage error in {cluster.data_dir / node}: " in cluster.last_log_line(node)


@needs_prlimit
async def test_a_node_whose_disk_fills_in_an_append_stops_names_the_cause_and_rejoins(launch):
    cluster = await launch()
    limit_files(cluster, "n2", 500_000)
    async with cluster.client("n2") as client:
        assert await publish_many(client, 20, padding=100_000) == 20
        await stops_for_storage(cluster, "n2")
    await cluster.restart("n2")
    async with cluster.pinned_client("n2") as client:
        assert (await client.get(*DOC)).version == 20


@needs_prlimit
async def test_so_does_the_receiver_of_a_snapshot(launch):
    cluster = await launch()
    cluster.kill("n3")
    async with cluster.client("n1") as client:
        last = await publish_many(client, 100, padding=200_000)
        cluster.start("n3")
        limit_files(cluster, "n3", 5 * MIB)
        await stops_for_storage(cluster, "n3")
        assert (cluster.data_dir / "n3" / "transfer-in").stat().st_size == 5 * MIB
        assert await client.publish(*DOC, {"a": 1}) == last + 1

        cluster.start("n3")
        await cluster.until_healthy()
        assert not list(cluster.data_dir.glob("*/transfer-*"))


def flip_a_bit(folder):
    data = bytearray((folder / "journal").read_bytes())
    data[data.rindex(b"precious")] ^= 1
    (folder / "journal").write_bytes(data)


@pytest.mark.parametrize("damage", [shutil.rmtree, flip_a_bit])
async def test_a_node_that_has_forgotten_a_write_elects_nobody_and_then_rejoins(launch, damage):
    cluster = await launch()
    cluster.kill("n3")
    async with cluster.client("n1") as client:
        await client.publish(*DOC, {"precious": 1})
        cluster.kill("n1")
        cluster.kill("n2")
        damage(cluster.data_dir / "n2")
        cluster.start("n2")
        cluster.start("n3")

        async def both_are_up():
            roles = [node.role for node in await cluster.statuses()]
            return roles == ["unreachable", "recovering", "follower"]

        await until(both_are_up)
        with pytest.raises(Unavailable):
            await client.get(*DOC, timeout=2)
        assert await both_are_up()
        assert ("had been synced" in cluster.log_file("n2").read_text()) == (damage is flip_a_bit)

        cluster.start("n1")
        await cluster.until_healthy()
        cluster.kill("n1")
        assert (await client.get(*DOC)).data == {"precious": 1}
