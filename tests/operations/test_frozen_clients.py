"""Clients that are suspended with their sockets open."""

import contextlib
import signal
import subprocess
import sys

import pytest

from support import members
from support.real import CHECKOUT, until

pytestmark = pytest.mark.long


async def test_a_frozen_client_is_offline_within_30_s_and_online_again_on_the_same_socket(launch):
    cluster = await launch(size=1)
    node = cluster.nodes["n1"]
    idle, frozen = (
        {f"{name}-{kind}" for name in members.TRANSPORTS} for kind in ("idle", "frozen")
    )

    def start(stack, kind):
        arguments = str(node.grpc), str(node.http), "dev", f"-{kind}"
        command = sys.executable, "-m", members.__name__, *arguments
        process = stack.enter_context(subprocess.Popen(command, cwd=CHECKOUT / "tests"))
        stack.callback(process.kill)
        return process

    async def are_online(expected):
        online = {member.id for member in await client.who("dev") if member.online}
        assert idle <= online or not has_begun
        return online == expected

    async with cluster.client() as client, contextlib.AsyncExitStack() as stack:
        start(stack, "idle")
        process, has_begun = start(stack, "frozen"), False
        await until(lambda: are_online(idle | frozen), 60, pause=0.1)
        has_begun = True
        process.send_signal(signal.SIGSTOP)
        for _ in range(50):  # An event stream shows only that its buffers are full.
            await client.send("dev", "x" * 250_000, to=["events-frozen"])
        await until(lambda: are_online(idle), 30, pause=0.1)
        assert await cluster.metric("n1", "raftcast_broker_subscriptions") == 10

        process.send_signal(signal.SIGCONT)
        await until(lambda: are_online(idle | frozen), 10, pause=0.1)
        assert process.poll() is None
