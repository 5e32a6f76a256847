"""SIGTERM."""

import asyncio
import os
import subprocess
import sys
import time

import grpc
import pytest

from raftcast.protos.watch_pb2 import WatchRequest
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

from support.peers import Socket
from support.real import DOC, RealCluster, publish_many, until, versions

ALLOWED_SECONDS = 5


async def terminate(cluster, node):
    cluster.processes[node].terminate()
    started = time.monotonic()
    assert await cluster.exit_code(node) == 0
    assert time.monotonic() - started < ALLOWED_SECONDS


async def test_a_leader_hands_over_sends_its_clients_away_and_exits(launch):
    cluster = await launch()
    leader = await cluster.leader()
    async with (
        cluster.client(leader) as client,
        client.watch(*DOC) as changes,
        grpc.aio.insecure_channel(cluster.address(leader)) as channel,
    ):
        stream = WatchServiceStub(channel).Watch(WatchRequest(project="quiet", branch="one"))
        await stream.read()
        await asyncio.gather(publish_many(client, 2000), terminate(cluster, leader))
        assert await versions(changes, 2000) == list(range(1, 2001))
        with pytest.raises(grpc.aio.AioRpcError, match="this node is stopping"):
            await stream.read()
    successor = await cluster.leader()
    assert f"{successor} leads" in cluster.log_file(leader).read_text().partition("stopping")[2]


async def test_a_leader_exits_in_time_though_no_peer_answers_and_no_client_reads(launch):
    cluster = await launch()
    leader = await cluster.leader()
    async with cluster.client(leader) as client, Socket(cluster, leader) as socket:
        await socket.ask("hello", token="idle")
        await socket.ask("watch", project=DOC[0], branch=DOC[1])
        await publish_many(client, 50, padding=200_000)
        one, other = cluster.others(leader)
        with cluster.suspended(one), cluster.suspended(other):
            await terminate(cluster, leader)


CANCELS_A_STARTING_SERVER = """
import asyncio, grpc, uvloop
from raftcast.server.grpc.serving import running

async def serve():
    server = grpc.aio.server()
    server.add_insecure_port("127.0.0.1:0")
    async with running(server, 1):
        await asyncio.Event().wait()

async def main():
    for turns in range(8):
        task = asyncio.create_task(serve())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

uvloop.run(main())
"""


def test_the_grpc_server_may_be_stopped_at_any_turn_of_its_start():
    """In a process of its own, since the fault is a crash."""
    command = sys.executable, "-P", "-c", CANCELS_A_STARTING_SERVER
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


async def test_a_node_that_hangs_on_its_disk_exits_in_time(tmp_path):
    (tmp_path / "n1").mkdir()
    os.mkfifo(tmp_path / "n1" / "node.json")  # Reading it never returns.
    with RealCluster(tmp_path, size=1) as cluster:
        cluster.start("n1")
        await until((tmp_path / "n1" / "lock").exists)
        await terminate(cluster, "n1")
