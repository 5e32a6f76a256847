"""The runbook's changes of members, as written but for their ports, with no failure and no gap.

Each machine is an address of loopback's, so that all use the same ports.
"""

import asyncio
import contextlib
import re
import shutil
import subprocess

import pytest

from raftcast.cli.layout import LocalNode
from raftcast.client import AsyncClient, _spreading
from raftcast.core.addresses import Address

from support.manual import examples, on_ports_of
from support.real import DOC, ROOT_TOKEN, RealCluster, free_nodes, until, versions
from support.shell import run_shell, user_variables
from support.steady import seeing_no_failure

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

WRITTEN = {example.heading: example.code for example in examples("test-operations")}


def machine(node, number, ports):
    return LocalNode(node, *(Address(f"127.0.0.{number}", each.port) for each in ports[1:]))


class Operator:
    """n1 stays throughout."""

    def __init__(self, cluster):
        self._cluster, self._first = cluster, cluster.nodes["n1"]

    def start(self, node, number):
        cluster = self._cluster
        cluster.add_machine(machine(node, number, self._first), via="n1")
        shutil.rmtree(cluster.data_dir / node, ignore_errors=True)
        with cluster.log_file(node).open("ab") as log:
            cluster.processes[node] = subprocess.Popen(
                ["bash", "-c", "exec " + on_ports_of([self._first], WRITTEN["Change the members"])],
                cwd=cluster.data_dir.parent,
                env=cluster.environment | self._variables(node, number),
                stdout=log,
                stderr=log,
            )

    async def follow(self, heading, node="", number=0, only_first_line=False):
        code = on_ports_of([self._first], WRITTEN[heading])
        code = code.partition(" &&")[0] if only_first_line else code
        return await run_shell(code, self._cluster.data_dir, self._variables(node, number))

    async def grow(self, node, number):
        self.start(node, number)
        await self.follow("Grow", node, number)

    async def shrink(self, node):
        await self.follow("Shrink", node)
        assert await self._cluster.exit_code(node) == 0
        del self._cluster.nodes[node]

    async def members(self):
        nodes = await self._cluster.statuses()
        return {node.id: (node.member, Address.parse(node.peer_address).host) for node in nodes}

    def _variables(self, node, number):
        names = {"ID": node, "NEW_HOST": f"127.0.0.{number}", "PEER": self._first.raft.host}
        access = {"RAFTCAST_ENDPOINTS": str(self._first.grpc), "RAFTCAST_TOKEN": ROOT_TOKEN}
        return user_variables() | names | access


@pytest.fixture
def found(tmp_path):
    with contextlib.ExitStack() as stack:

        async def found(size):
            (ports,) = free_nodes(1)
            nodes = [machine(f"n{number}", number, ports) for number in range(1, size + 1)]
            cluster = RealCluster(tmp_path / "data", nodes=nodes, root_token=ROOT_TOKEN)
            await stack.enter_context(cluster).start_all()
            return cluster, Operator(cluster)

        yield found


@contextlib.asynccontextmanager
async def moving_with_no_gap(cluster, node):
    """A writer and a watcher that know only this node, which is about to go."""
    written, is_over = [], False

    async def write():
        while not is_over:
            written.append(await client.publish("moving", node, {"n": len(written)}))
            await asyncio.sleep(0.01)  # This sets the load.

    async with (
        AsyncClient(cluster.address(node), token=ROOT_TOKEN) as client,
        client.watch("moving", node) as changes,
    ):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(write())
            yield
            count = len(written)
            await until(lambda: len(written) > count + 1)
            is_over = True
        assert await versions(changes, len(written)) == written == [*range(1, len(written) + 1)]


def test_no_procedure_is_left_out(request):
    followed = re.findall(r'(?:follow\(|WRITTEN\[)"([^"]+)"', request.path.read_text())
    assert set(followed) == set(WRITTEN)


async def test_one_grows_to_three_and_five_and_shrinks_to_one_by_its_leaders_too(found):
    cluster, operator = await found(1)
    async with seeing_no_failure({"n1": cluster.nodes["n1"]}, ROOT_TOKEN):
        for number in range(2, 6):
            await operator.grow(f"n{number}", number)
            assert await operator.members() == {
                f"n{each}": ("voter", f"127.0.0.{each}") for each in range(1, number + 1)
            }
        for node, leader in ("n5", "n5"), ("n4", "n2"), ("n3", "n3"), ("n2", "n2"):
            async with cluster.client(token=ROOT_TOKEN) as client:
                await client.transfer_leader(leader)
            async with moving_with_no_gap(cluster, node):
                await operator.shrink(node)
            assert list(await operator.members()) == list(cluster.nodes)


async def test_a_dead_machine_and_a_running_one_are_replaced(found):
    cluster, operator = await found(3)
    async with cluster.client(token=ROOT_TOKEN) as client:
        await client.transfer_leader("n2")
    async with seeing_no_failure({"n1": cluster.nodes["n1"]}, ROOT_TOKEN):
        async with moving_with_no_gap(cluster, "n3"):
            cluster.kill("n3")
            operator.start("n3", 13)
            await operator.follow("Replace a machine", "n3", 13)
        async with moving_with_no_gap(cluster, "n2"):
            await operator.grow("n4", 4)
            await operator.shrink("n2")
    hosts = {"n1": "127.0.0.1", "n3": "127.0.0.13", "n4": "127.0.0.4"}
    assert await operator.members() == {node: ("voter", host) for node, host in hosts.items()}
    cluster.kill("n1")  # So that both are seen to count.
    async with cluster.client(token=ROOT_TOKEN) as client:
        assert await client.publish(*DOC, {"a": 1}) == 1


async def test_each_mistake_is_undone(found):
    cluster, operator = await found(1)
    async with seeing_no_failure({"n1": cluster.nodes["n1"]}, ROOT_TOKEN) as progress:
        for node, number in ("typo", 9), ("n2", 12):
            await operator.follow("Grow", node, number, only_first_line=True)
        await progress()
        listed = await operator.follow("Undo a mistake")
        assert len(re.findall(r"learner +127\S+ +unreachable", listed)) == 2
        operator.start("n2", 2)
        await operator.follow("Replace a machine", "n2", 2, only_first_line=True)
        await operator.follow("Shrink", "typo")

        await operator.shrink("n2")
        operator.start("n2", 2)
        await operator.follow("Add a relay", "n2", 2)
        assert (await operator.members())["n2"] == ("relay", "127.0.0.2")
        await operator.shrink("n2")
        await operator.grow("n2", 2)
        assert (await operator.members())["n2"] == ("voter", "127.0.0.2")


async def test_clients_that_spread_move_to_new_relays_and_off_one_that_goes(found, monkeypatch):
    monkeypatch.setattr(_spreading, "SHORTEST_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(_spreading, "LONGEST_WAIT_SECONDS", 2)
    cluster, operator = await found(1)
    async with contextlib.AsyncExitStack() as stack:
        enter, first = stack.enter_async_context, cluster.nodes["n1"]
        await enter(seeing_no_failure({"n1": first}, ROOT_TOKEN))
        # So many that the chance of a node with none is under one in a million.
        clients = [
            await enter(AsyncClient(endpoint, token=ROOT_TOKEN, spread=True))
            for endpoint in [str(first.grpc), f"ws://{first.http}"] * 20
        ]
        watches, written = [await enter(client.watch(*DOC)) for client in clients], []

        async def all_nodes_have_watchers():
            written.append(await clients[len(written) % len(clients)].publish(*DOC, {"n": 1}))
            counts = [await cluster.metric(node, "raftcast_watch_conns") for node in cluster.nodes]
            return min(counts) > 0 and counts[0] > 1 and sum(counts) == len(clients) + 1

        for node, number in ("r1", 2), ("r2", 3):
            operator.start(node, number)
            await operator.follow("Add a relay", node, number)
            await until(all_nodes_have_watchers, pause=0.1)
        async with moving_with_no_gap(cluster, "r1"):
            await operator.shrink("r1")
        await until(all_nodes_have_watchers, pause=0.1)
        assert written == list(range(1, len(written) + 1))
        for changes in watches:
            assert await versions(changes, len(written)) == written
