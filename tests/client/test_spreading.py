"""`spread=True`: clients share the nodes out, and move with nothing lost."""

import asyncio
import contextlib
import os
from collections import Counter

import pytest

from raftcast.cli.connecting import Cluster
from raftcast.client import AsyncClient, Client, _spreading
from raftcast.client._endpoints import Endpoint, Endpoints
from raftcast.protos.cluster_pb2 import StatusResponse
from raftcast.protos.session_pb2 import Welcome

from support.real import DOC, free_nodes, take, until, versions

NODES = [f"node{number}:7401" for number in range(10)]
FIRST = Endpoint.parse(NODES[0])


def welcomed(advertised, given=NODES[:1], discover=True, spread=True):
    endpoints = Endpoints(given, discover, spread, has_authority=False)
    endpoints.on_welcome(Endpoint.parse(given[0]), Welcome(epoch="e", endpoints=advertised))
    return endpoints


def choice(endpoints, current=FIRST):
    return str([*endpoints.better_than(current), current][0])


def status(addresses, down=()):
    return StatusResponse(nodes=[{"grpc_address": a, "ready": a not in down} for a in addresses])


def assert_even(choices, nodes):
    """Within six standard deviations."""
    counts, mean = Counter(choices), len(choices) / len(nodes)
    assert set(counts) == set(nodes)
    assert all(abs(count - mean) < 6 * mean**0.5 for count in counts.values()), counts


def test_the_default_keeps_the_order_given():
    given = [NODES[7], NODES[2]]
    order = [str(each) for each in welcomed(NODES[:4], given, spread=False).in_order()]
    assert order == [NODES[number] for number in (7, 2, 0, 1, 3)]


def test_clients_share_out_more_nodes_than_can_vote_and_a_new_one_takes_only_its_share():
    clients = [welcomed(NODES[:9]) for _ in range(1000)]
    assert_even(before := [choice(each) for each in clients], NODES[:9])
    for each in clients:
        each.on_status(FIRST, status(NODES))
    assert_even(after := [choice(each) for each in clients], NODES)
    assert {new for old, new in zip(before, after, strict=True) if new != old} == {NODES[9]}


def test_a_second_name_for_a_node_gets_it_no_second_share():
    alias = Endpoint.parse("balancer:443")
    assert_even([choice(welcomed(NODES[:3], [str(alias)]), alias) for _ in range(300)], NODES[:3])


def test_the_clients_of_a_failed_node_go_to_all_the_others():
    clients = [welcomed(NODES[:4]) for _ in range(2000)]
    failed, left = Endpoint.parse(NODES[1]), []
    for each in (each for each in clients if choice(each) == NODES[1]):
        each.on_welcome(failed, Welcome(epoch="e", endpoints=NODES[:4]))
        left.append(str(each.in_order(after=failed)[0]))
    assert_even(left, [NODES[0], *NODES[2:4]])


def test_workers_forked_with_one_client_differ(monkeypatch):
    endpoints, firsts = Endpoints(NODES[:3], False, True, has_authority=False), []
    for pid in range(300):
        monkeypatch.setattr(os, "getpid", lambda pid=pid: pid)
        firsts.append(str(endpoints.in_order()[0]))
    assert_even(firsts, NODES[:3])


def test_no_move_goes_to_a_node_that_is_down_removed_or_full():
    for _ in range(50):
        endpoints = welcomed(NODES[:4])
        endpoints.on_status(FIRST, status(NODES[:3], down=[NODES[1]]))
        assert endpoints.may_leave_full_node(Endpoint.parse(NODES[2]))
        assert endpoints.better_than(FIRST) == []


def test_many_nodes_make_neither_a_round_nor_a_move_long_and_slow_the_asking():
    many = [f"relay{number}:7401" for number in range(500)]
    endpoints = welcomed(many)
    assert (len(endpoints.in_order()), len(endpoints.better_than(FIRST))) == (9, 3)
    assert endpoints.in_order()[0] == FIRST  # The others may be out of reach.
    nodes = [{"id": name, "subscriptions": 1000} for name in many]
    assert _spreading.slowdown_for(StatusResponse(node=many[0], nodes=nodes)) == 10
    assert _spreading.slowdown_for(StatusResponse(node=many[0], nodes=nodes[:3])) == 1


def node_of(client):
    return client._link.stream and client._link.welcome.node


@pytest.mark.parametrize("form", ["{0.grpc}", "ws://{0.http}"])
async def test_clients_of_one_endpoint_reach_every_node(shared, doc, form):
    seen = set()

    async def has_reached_all():
        async with AsyncClient(form.format(shared.nodes["n1"]), spread=True) as client:
            await client.publish(*doc, {"after": len(seen)})
            seen.add(node_of(client))
        return seen == set(shared.nodes)

    await until(has_reached_all)


async def test_the_blocking_client_and_the_command_spread_too(shared, client, doc):
    def blocking_node():
        with Client(shared.address("n1"), spread=True) as blocking:
            blocking.get(*doc)
            return node_of(blocking._inner)

    async def blocking_has_left():
        return await asyncio.to_thread(blocking_node) != "n1"

    await until(blocking_has_left)
    done = await shared.command("publish", "/".join(doc), "a=1", "--spread")
    assert done.returncode == 0, done.stderr
    assert Cluster(spread=True).client()._link._spreader
    assert not Cluster().client()._link._spreader


@pytest.mark.parametrize("form", ["{0.grpc}", "ws://{0.http}"])
async def test_moves_in_the_midst_of_writes_lose_repeat_and_reorder_nothing(
    shared, doc, room, form
):
    endpoints = [form.format(node) for node in shared.nodes.values()]
    errors, moves, count = [], 0, 0
    async with (
        AsyncClient(endpoints, token="reader", on_error=errors.append) as reader,
        AsyncClient(endpoints, token="writer", on_error=errors.append) as writer,
        reader.watch(*doc) as changes,
        reader.subscribe(room) as messages,
    ):
        await writer.who(room)
        calls = []
        for moves in range(1, 21):
            mode = "online_only" if moves % 2 else "store_if_offline"
            target = Endpoint.parse(endpoints[moves % 3])
            moving = asyncio.gather(reader._link.move_to(target), writer._link.move_to(target))
            while not moving.done():
                calls.append(asyncio.create_task(writer.publish(*doc, {"n": count})))
                calls.append(asyncio.create_task(writer.send(room, count, delivery_mode=mode)))
                count += 1
                await asyncio.sleep(0.0005)  # This sets the load.
            assert moving.result() == [True, True]
        assert (await asyncio.gather(*calls))[::2] == list(range(1, count + 1))
        assert [change.changed["n"] for change in await take(changes, count)] == list(range(count))
        assert [message.payload for message in await take(messages, count)] == list(range(count))
        assert node_of(reader) == node_of(writer) == "n3"
    assert errors == []


async def test_a_move_that_fails_disturbs_nothing(shared, secured, launch, doc):
    stranger = (await launch(size=1)).address("n1")
    others = [str(free_nodes(1)[0].grpc), secured.address("n1"), stranger]
    errors = []
    async with (
        AsyncClient([shared.address("n1"), *others], on_error=errors.append) as client,
        client.watch(*doc) as changes,
    ):
        stream = client._link.stream
        for other in others:
            assert not await client._link.move_to(Endpoint.parse(other))
        assert await client.publish(*doc, {"a": 1}) == 1
        assert await versions(changes, 1) == [1]
        assert client._link.stream is stream
    assert errors == []


async def test_clients_return_one_by_one_to_a_node_that_has_restarted(launch, monkeypatch):
    monkeypatch.setattr(_spreading, "SHORTEST_WAIT_SECONDS", 0.2)
    monkeypatch.setattr(_spreading, "LONGEST_WAIT_SECONDS", 2)
    cluster, tasks = await launch(), asyncio.all_tasks()
    async with contextlib.AsyncExitStack() as stack:
        enter, clients, watches = stack.enter_async_context, [], []

        def homes():
            return [node_of(client) for client in clients]

        def has_settled():
            return not any(c._link.endpoints.better_than(c._link.endpoint) for c in clients)

        stays = await enter(cluster.client("n2"))
        while homes().count("n2") < 8:
            clients.append(await enter(AsyncClient(cluster.address("n1"), spread=True)))
            watches.append(await enter(clients[-1].watch(*DOC)))
            await until(has_settled)
        before, last, counts = homes(), await stays.publish(*DOC, {"n": 0}), set()
        cluster.kill("n2")
        await until(lambda: set(homes()) <= {"n1", "n3"} and node_of(stays) in ("n1", "n3"))
        cluster.start("n2")

        async def all_are_back():
            nonlocal last
            last = await stays.publish(*DOC, {"n": last})
            counts.add(homes().count("n2"))
            return homes() == before

        await until(all_are_back, pause=0.02)
        assert counts - {0, 8}, "they came back all at once"
        assert node_of(stays) != "n2"
        for changes in watches:
            assert await versions(changes, last) == list(range(1, last + 1))
    assert not [task for task in asyncio.all_tasks() - tasks if "raftcast" in task.get_name()]
