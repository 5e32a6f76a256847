"""Real nodes of the last release, alone and beside today's."""

import asyncio
import contextlib
import random
import sys

import pytest

from support import release
from support.every_call import making_every_call
from support.history import Topic
from support.promises import check_promises
from support.real import ROOT_TOKEN
from support.real_load import RealLoad
from support.stopped import tables_of_stopped_nodes

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@contextlib.asynccontextmanager
async def running_program(cluster, python):
    """Gives a function that waits for it to make progress."""

    async def progress():
        print(file=program.stdin, flush=True)
        assert await asyncio.to_thread(program.stdout.readline), "the program has failed"

    with cluster.run_program(python) as program:
        try:
            await progress()
            yield progress
            program.stdin.close()
            assert await asyncio.to_thread(program.wait, 90) == 0
        finally:
            program.kill()


async def test_todays_sdk_and_commands_work_with_old_nodes(old_cluster):
    async with (
        running_program(old_cluster, sys.executable) as progress,
        making_every_call(old_cluster.endpoints(), ROOT_TOKEN),
    ):
        for command in (
            "publish shop/prod a=1",
            "rollback shop/prod 1",
            "diff shop/prod",
            "list",
            "settings room-retain=50000",
            "token list",
            "transfer-leader n2",
            f"backup {old_cluster.data_dir / 'old.backup'}",
            "status",
        ):
            done = await old_cluster.command(*command.split())
            assert done.returncode == 0, done.stderr
        await old_cluster.restart("n2")
        await progress()


async def test_a_cluster_is_upgraded_node_by_node_under_old_and_new_clients(old_cluster):
    cluster = old_cluster
    load = RealLoad(cluster.nodes, ROOT_TOKEN, random.Random(0))
    async with running_program(cluster, release.python()) as progress, load.running():
        for node in cluster.nodes:
            await cluster.upgrade(node)
            for leader in cluster.nodes:
                await cluster.lead_from(leader)
                await progress()
                await load.progress()
    for node in cluster.nodes:
        cluster.kill(node)
    load.history.close(tables_of_stopped_nodes(cluster.data_dir, cluster.nodes))
    for topic in (Topic("released/program"), Topic("released program", is_room=True)):
        assert load.history.logs.pop(topic)  # The program has checked these itself.
    check_promises(load.history)
