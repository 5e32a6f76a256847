"""How the SDK treats a node that misbehaves in ways that a real one is hard to bring to."""

import asyncio
import contextlib

import pytest

from raftcast.client import AsyncClient, InternalError, Unavailable
from raftcast.client._endpoints import backoff_seconds
from raftcast.core.limits import CREDIT_BYTES
from raftcast.protos.watch_pb2 import WatchResponse

from support.real import DOC, until, versions
from support.scripted import ScriptedNode


@pytest.fixture
async def node():
    async with ScriptedNode() as node:
        yield node


@pytest.fixture
def errors():
    return []


@pytest.fixture
async def client(node, errors):
    async with AsyncClient(node.address, on_error=errors.append) as client:
        yield client


async def test_a_silent_node_is_given_up_on_though_it_answers_pings(node):
    async with (
        ScriptedNode(keepalive_ms=200) as silent,
        AsyncClient([silent.address, node.address]) as client,
    ):
        await silent.accept(client.watch(*DOC), 7)
        resumed = (await node.watch_request()).watch
        assert (resumed.after_version, resumed.epoch) == (7, "e")


async def test_repeats_are_dropped(node, client):
    changes, request = await node.accept(client.watch(*DOC), 0)
    node.send_versions(request, 1, 2)
    node.send_versions(request, 2, 3)
    assert await versions(changes, 3) == [1, 2, 3]


@pytest.mark.parametrize("fault", ["gap", "disorder", "keepalive ahead"])
async def test_a_gap_is_reported_and_fetched_again_never_passed_on(node, client, errors, fault):
    changes, request = await node.accept(client.watch(*DOC), 0)
    node.send_versions(request, 1)
    if fault == "keepalive ahead":
        node.notify(request, keepalive={"version": 3})
    else:
        node.send_versions(request, *([3] if fault == "gap" else [2, 3, 2]))
    again = await node.watch_request()
    assert again.watch.after_version == 1
    node.send_versions(again, 2, 3)
    assert await versions(changes, 3) == [1, 2, 3]
    assert [error.code for error in errors] == ["ERR_INTERNAL"]


@pytest.mark.parametrize("failure", ["ERR_INTERNAL", "ERR_UNAVAILABLE", "half a snapshot"])
async def test_a_mirror_converges_although_its_reload_fails_once(node, client, failure):
    """Other systems have failed this: apolloconfig/agollo#164."""
    mirror, request = await node.accept(client.mirror(*DOC), 1)
    node.notify(request, snapshot_required={"version": 1})
    reload = await node.watch_request()
    if failure == "half a snapshot":
        node.notify(reload, watching={"version": 8, "epoch": "e"})
        node.notify(reload, snapshot={"version": 8, "data": {"partial": "1"}})
        node.hang_up()
    else:
        node.respond(reload, error={"code": failure})
    reload = await node.watch_request()
    assert reload.watch.snapshot
    assert (mirror.version, dict(mirror)) == (1, {"a": 1})
    node.notify(reload, watching={"version": 9, "epoch": "e"})
    node.notify(reload, snapshot={"version": 9, "data": {"b": "2"}, "last": True})
    await mirror.wait_for(9)
    assert dict(mirror) == {"b": 2}


async def test_writes_to_a_document_wait_for_the_batch_before_and_keep_their_keys(node, client):
    first = asyncio.gather(*(client.publish(*DOC, {"a": n}) for n in (0, 1)))
    sent = await node.requests()
    later = asyncio.create_task(client.publish(*DOC, {"a": 2}))
    elsewhere = asyncio.create_task(client.publish("other", "prod", {"a": 3}))
    (request,) = await node.requests()
    assert request.publish.project == "other"
    node.respond(request, publish={"version": 1})
    await elsewhere
    node.hang_up()
    again = await node.requests()
    assert [request.publish.set["a"] for request in again] == ["0", "1", "2"]
    assert [request.publish for request in again[:2]] == [request.publish for request in sent]
    for version, request in enumerate(again, 1):
        node.respond(request, publish={"version": version})
    assert [*await first, await later] == [1, 2, 3]


async def test_writers_that_are_answered_together_send_their_next_writes_together(node, client):
    async def write_to(*branches):
        for branch in branches:
            await client.publish("shop", branch, {"a": 1})

    writers = asyncio.gather(write_to("a", "b"), write_to("c", "d"))
    first = await node.requests()
    waiting = asyncio.create_task(write_to("a"))
    await until(lambda: client._calls._waiting == 3)
    node.respond_to_all(first, publish={"version": 1})
    second = await node.requests()
    assert [request.publish.branch for request in second] == ["a", "b", "d"]
    node.respond_to_all(second, publish={"version": 2})
    await asyncio.gather(writers, waiting)


async def test_a_batch_stops_before_it_would_keep_the_nodes_busy(node, client):
    values = dict.fromkeys(map(str, range(6000)), 0)
    writes = asyncio.gather(*(client.publish(*DOC, values) for _ in range(3)))
    for size in (2, 1):
        batch = await node.requests()
        assert len(batch) == size
        for request in batch:
            node.respond(request, publish={"version": 1})
    await writes


async def test_rollbacks_of_two_documents_go_in_separate_frames(node, client):
    rollbacks = asyncio.gather(*(client.rollback("shop", branch, 1) for branch in "ab"))
    for _ in range(2):
        (request,) = await node.requests()
        node.respond(request, publish={"version": 2})
    assert await rollbacks == [2, 2]


async def test_nothing_follows_a_conditional_write_until_it_is_answered(node, client):
    writes = client.publish(*DOC, {"a": 1}, if_version=1), client.publish(*DOC, {"a": 2})
    outcomes = asyncio.gather(*writes, return_exceptions=True)
    for response in ({"error": {"code": "ERR_CONFLICT"}}, {"publish": {"version": 1}}):
        (request,) = await node.requests()
        node.respond(request, **response)
    refused, version = await outcomes
    assert (refused.code, version) == ("ERR_CONFLICT", 1)


async def test_a_mirror_keeps_its_values_when_the_cluster_comes_back_blank(node, client, errors):
    mirror, request = await node.accept(client.mirror(*DOC), 5)
    node.respond(request, error={"code": "ERR_VERSION_PRUNED"})
    for version, data in ((0, {}), (1, {"b": "2"})):
        reload = await node.watch_request()
        assert dict(mirror) == {"a": 1}
        node.notify(reload, watching={"version": version, "epoch": "new"})
        node.notify(reload, snapshot={"version": version, "data": data, "last": True})
    await until(lambda: mirror.epoch == "new")
    assert (dict(mirror), [error.code for error in errors]) == ({"b": 2}, ["ERR_NOT_FOUND"])


async def test_a_mirror_is_stale_until_its_replay_has_ended(node, client):
    mirror, _ = await node.accept(client.mirror(*DOC), 5)
    node.hang_up()
    resume = await node.watch_request()
    node.notify(resume, watching={"version": 5, "epoch": "e"})
    node.respond((await node.requests())[-1], get={"version": 7})
    for version, is_stale in ((6, True), (7, False)):
        node.send_versions(resume, version)
        await mirror.wait_for(version)
        assert mirror.is_stale == is_stale


async def test_a_stream_that_ends_with_an_internal_error_is_opened_again(node, client):
    await node.accept(client.mirror(*DOC), 5)
    node.hang_up(InternalError("a fault"))
    assert (await node.watch_request()).watch.after_version == 5


async def test_a_write_that_timed_out_is_not_sent_again(node, client):
    with pytest.raises(Unavailable, match="has not answered"):
        await client.publish(*DOC, {"abandoned": 1}, timeout=1)
    await node.requests()
    writing = asyncio.create_task(client.publish(*DOC, {"wanted": 1}))
    (request,) = await node.requests()
    assert list(request.publish.set) == ["wanted"]
    await client.close()
    with pytest.raises(Unavailable, match="closed"):
        await writing


async def test_an_unread_watch_gets_no_new_credit_by_reconnecting(node, client):
    changes, request = await node.accept(client.watch(*DOC), 0)
    large = {"version": 1, "changed": {"a": f'"{"x" * 200_000}"'}}
    node.notify(request, changes={"changes": [large], "version": 1})
    node.hang_up()
    await until(lambda: node.streams == 2)
    reading = asyncio.create_task(client.get(*DOC))
    (request,) = await node.requests()
    node.respond(request, get={})
    await reading
    assert await versions(changes, 1) == [1]
    assert (await node.watch_request()).watch.after_version == 1


async def test_a_watch_with_no_credit_left_shows_each_read_and_returns_only_what_it_got(
    node, client
):
    async def credit_so_far():
        reading = asyncio.create_task(client.get(*DOC))
        node.respond((await node.requests())[-1], get={})
        await reading
        return node.credit

    changes, request = await node.accept(client.watch(*DOC), 0)
    sent = WatchResponse(watching={"epoch": "e"}).ByteSize()
    for last in range(50, 301, 50):
        run = [{"version": n, "changed": {"a": "1" * 1000}} for n in range(last - 49, last + 1)]
        node.notify(request, changes={"changes": run, "version": last})
        sent += WatchResponse(changes={"changes": run, "version": last}).ByteSize()
    assert sent > CREDIT_BYTES
    assert await credit_so_far() == 0
    assert await versions(changes, 1) == [1]
    assert 1000 < await credit_so_far() < 1100
    assert await versions(changes, 299) == list(range(2, 301))
    assert sent - CREDIT_BYTES // 2 < await credit_so_far() <= sent


async def test_an_advertised_address_that_leads_to_another_cluster_is_not_used(errors):
    async with ScriptedNode(epoch="other") as stranger, contextlib.AsyncExitStack() as stack:
        async with ScriptedNode(endpoints=[stranger.address]) as home:
            client = await stack.enter_async_context(
                AsyncClient(home.address, on_error=errors.append)
            )
            await home.accept(client.watch(*DOC), 1)
        with pytest.raises(Unavailable, match="another cluster"):
            await client.publish(*DOC, {"a": 1}, timeout=1)
        await until(lambda: errors)


def test_backoff_grows_from_half_a_second_to_thirty_with_jitter():
    waits = [[backoff_seconds(failures) for _ in range(100)] for failures in (0, 3, 1000)]
    assert set(waits[0]) == {0.5}
    assert 2 <= min(waits[1]) < max(waits[1]) <= 4
    assert 15 <= min(waits[2]) < max(waits[2]) <= 30
