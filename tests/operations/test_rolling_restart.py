"""Planned changes under load fail no call."""

import random

import pytest

from support.every_call import making_every_call
from support.promises import check_promises
from support.real import ROOT_TOKEN, RealCluster
from support.real_load import RealLoad
from support.stopped import tables_of_stopped_nodes

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]


async def test_each_node_is_restarted_as_the_leader_and_as_a_follower(tmp_path):
    with RealCluster(tmp_path, root_token=ROOT_TOKEN) as cluster:
        await cluster.start_all()
        load = RealLoad(cluster.nodes, ROOT_TOKEN, random.Random(0))
        async with load.running(), making_every_call(cluster.endpoints(), ROOT_TOKEN):
            for node in cluster.nodes:
                for leader in (node, cluster.others(node)[0]):
                    moved = await cluster.command("transfer-leader", leader)
                    assert moved.stdout == f"{leader} leads\n", moved.stderr
                    assert await cluster.leader() == leader
                    cluster.processes[node].terminate()
                    assert await cluster.exit_code(node) == 0
                    cluster.start(node)
                    assert (await cluster.command("status", "--wait", 50)).returncode == 0
                    await load.progress()
    load.history.close(tables_of_stopped_nodes(tmp_path, cluster.nodes))
    check_promises(load.history)
