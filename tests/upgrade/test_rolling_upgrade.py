"""Real nodes of the last release, alone and beside today's."""

import asyncio
import contextlib
import random
import subprocess
import sys

import pytest

from raftcast.cli.secret_files import OLD_SECRET_VARIABLE, SECRET_VARIABLE
from raftcast.client import AsyncClient, ValidationError

from support import release
from support.every_call import making_every_call
from support.history import Topic
from support.promises import check_promises
from support.real import ROOT_TOKEN, RealCluster, assert_one_line, run_command, until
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
            "publish shop/prod a=2 --dry-run",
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


async def test_a_client_spreads_over_old_nodes(old_cluster):
    seen = set()

    async def has_reached_all():
        async with AsyncClient(old_cluster.address("n1"), token=ROOT_TOKEN, spread=True) as client:
            await client.publish("shop", "prod", {"seen": len(seen)})
            seen.add(client._link.welcome.node)
        return seen == set(old_cluster.nodes)

    await until(has_reached_all)


async def check_that_a_delete_is_refused(cluster):
    old = sorted(cluster.old)
    for node in cluster.nodes:
        named = node if node in old else ", ".join(old)
        async with cluster.pinned_client(node, token=ROOT_TOKEN) as client:
            with pytest.raises(ValidationError, match=f"Delete needs format 2.*: upgrade {named}"):
                await client.delete("shop", "old")
    highest = {node.id: node.highest_format for node in await cluster.statuses()}
    assert highest == {node: 1 if node in old else 2 for node in cluster.nodes}


async def test_a_cluster_is_upgraded_node_by_node_under_old_and_new_clients(old_cluster):
    cluster = old_cluster
    await cluster.command("publish", "shop/old", "a=1")
    load = RealLoad(cluster.nodes, ROOT_TOKEN, random.Random(0), forms=["{0.grpc}"])
    async with running_program(cluster, release.python()) as progress, load.running():
        for node in cluster.nodes:
            await check_that_a_delete_is_refused(cluster)
            await cluster.upgrade(node)
            for leader in cluster.nodes:
                await cluster.lead_from(leader)
                await progress()
                await load.progress()
        assert (await cluster.command("delete", "shop/old")).stdout.startswith("shop/old version 2")
    for node in cluster.nodes:
        cluster.kill(node)
    load.history.close(tables_of_stopped_nodes(cluster.data_dir, cluster.nodes))
    for topic in (
        Topic("shop/old"),
        Topic("released/program"),
        Topic("released program", is_room=True),
    ):
        assert load.history.logs.pop(topic)  # These are not the load's.
    check_promises(load.history)


async def test_the_secret_is_rotated_beside_an_old_node(old_cluster):
    cluster = old_cluster  # n2 stays old: it is dialed by n1, and dials n3.
    first, new = cluster.environment[SECRET_VARIABLE], "the new secret"
    async with making_every_call(cluster.endpoints(), ROOT_TOKEN):
        cluster.environment |= {SECRET_VARIABLE: new, OLD_SECRET_VARIABLE: first}
        for node in ("n1", "n3"):
            await cluster.upgrade(node)
            await cluster.until_metric(node, "raftcast_raft_peers_connected", 2)
        del cluster.environment[OLD_SECRET_VARIABLE]
        for node in ("n2", "n1", "n3"):
            cluster.processes[node].terminate()
            assert await cluster.exit_code(node) == 0
            await cluster.restart(node)
            await cluster.until_metric(node, "raftcast_raft_peers_connected", 2)


async def test_backups_pass_between_the_releases_or_are_refused_clearly(old_cluster, tmp_path):
    cluster, old_command = old_cluster, release.python().with_name("raftcast")
    await cluster.command("publish", "shop/prod", "a=1")
    await cluster.upgrade("n1")

    def run_old(*arguments):
        return subprocess.run([old_command, *arguments], capture_output=True, text=True, timeout=60)

    from_n1 = "--endpoints", cluster.address("n1"), "--token", ROOT_TOKEN
    assert not run_old("backup", tmp_path / "by-old", *from_n1).returncode
    assert not (await cluster.command("backup", tmp_path / "by-new", *from_n1)).returncode
    refused = run_old("restore", tmp_path / "by-new", "--data-dir", tmp_path / "refused")
    assert_one_line(refused, "the backup has format 2")

    restored = tmp_path / "restored"
    assert not run_command("restore", tmp_path / "by-old", "--data-dir", restored / "n1").returncode
    for node in cluster.nodes:
        cluster.kill(node)
    with RealCluster(restored, 1, root_token=ROOT_TOKEN) as again:
        await again.start_all()
        assert "a = " in (await again.command("get", "shop/prod")).stdout
