"""The SDK's calls, as a program uses them."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from raftcast.client import (
    AsyncClient,
    Conflict,
    LimitExceeded,
    NotFound,
    Snapshot,
    Unauthenticated,
    ValidationError,
)

from support.real import publish_many, until, versions


async def test_publish_get_history_and_rollback(shared, doc):
    values = {"big": 2**200, "text": "naïve ☃", "null": None, "nested": {"a": [1.5, True]}}
    async with shared.client(token="Zoë 50%") as client:
        started = datetime.now(UTC).replace(microsecond=0)
        assert await client.publish(*doc, values, comment="first") == 1
        assert await client.publish(*doc, delete=["text"], if_version=1) == 2
        with pytest.raises(Conflict) as conflict:
            await client.publish(*doc, {"a": 1}, if_version=1)
        assert conflict.value.code == "ERR_CONFLICT"
        assert await client.rollback(*doc, 1) == 3

        snapshot = await client.get(*doc)
        assert snapshot == Snapshot(3, snapshot.epoch, values)
        assert "text" not in (await client.get(*doc, version=2)).data
        assert (await client.get(*doc, stale=True)) == snapshot
        third, second, first = await client.history(*doc)
    assert (third.changed, second.deleted) == ({"text": "naïve ☃"}, ["text"])
    assert (first.version, first.author, first.comment) == (1, "Zoë 50%", "first")
    assert started <= first.time <= datetime.now(UTC)


async def test_a_read_on_any_node_sees_the_write_just_acknowledged_by_another(shared, doc):
    async with (
        shared.pinned_client("n1") as a,
        shared.pinned_client("n2") as b,
        shared.pinned_client("n3") as c,
    ):
        for number in range(150):
            writer, reader = [(a, b), (b, c), (c, a)][number % 3]
            version = await writer.publish(*doc, {"a": number})
            assert (await reader.get(*doc)).version == version


async def test_concurrent_publishes_keep_their_order_across_frames(client, doc):
    writes = [
        client.publish(*doc, {"a": "x" * (200_000 if n % 100 == 0 else 1)}) for n in range(3000)
    ]
    assert await asyncio.gather(*writes) == list(range(1, 3001))
    listed = await client.history(*doc, limit=2500, before_version=2900)
    assert [change.version for change in listed] == list(range(2899, 399, -1))


async def test_a_document_larger_than_any_message_is_read_and_mirrored_whole(client, doc):
    content = {f"key{number}": str(number) * 100_000 for number in range(10, 40)}
    await asyncio.gather(*(client.publish(*doc, {key: value}) for key, value in content.items()))
    assert (await client.get(*doc)).data == content
    async with client.mirror(*doc) as mirror:
        assert mirror == content


async def test_after_version_0_replays_and_the_default_starts_from_now(client, doc):
    await publish_many(client, 2, doc)
    async with client.watch(*doc, after_version=0) as replay, client.watch(*doc) as live:
        await publish_many(client, 1, doc)
        assert (await versions(replay, 3), await versions(live, 1)) == ([1, 2, 3], [3])
    assert [change async for change in live] == []


async def test_a_mirror_of_a_missing_document_is_an_error_unless_allowed(client, doc):
    with pytest.raises(NotFound, match="missing_ok"):
        await client.mirror(*doc).__aenter__()
    async with client.mirror(*doc, missing_ok=True, prefix="db.") as mirror:
        before = mirror.snapshot()
        await mirror.wait_for(await client.publish(*doc, {"db.a": 1, "db.b": 2, "other": 3}))
        await client.publish(*doc, delete=["db.b"])
        await mirror.wait_for(await client.publish(*doc, {"other": 4}))
        assert (mirror.version, dict(mirror)) == (3, {"db.a": 1})
        assert (before.version, before.data) == (0, {})


async def test_leaving_a_watch_frees_it_on_the_node(shared, doc):
    async with shared.pinned_client("n3") as client:
        async with client.watch(*doc):
            await shared.until_metric("n3", "raftcast_watch_conns", 1)
        await shared.until_metric("n3", "raftcast_watch_conns", 0)


async def test_nodes_names_one_leader_and_every_address(shared, client):
    nodes = await client.nodes()
    assert sorted(node.role for node in nodes) == ["follower", "follower", "leader"]
    assert [node.grpc_address for node in nodes] == shared.endpoints()


async def test_a_token_that_is_no_name_fails_every_call_at_once(shared, doc):
    async with shared.client(token="x" * 129) as client:
        for _ in range(2):
            with pytest.raises(Unauthenticated, match="128 characters"):
                await client.get(*doc)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"values": {"a": float("nan")}}, ValidationError, "'a' cannot be JSON"),
        ({"values": {"a": {1, 2}}}, ValidationError, "'a' cannot be JSON"),
        ({"values": {"a": "\ud800"}}, ValidationError, "surrogate"),
        ({"values": {1: 1}}, ValidationError, "must be a string"),
        ({"values": ["a"]}, ValidationError, "mapping"),
        ({"values": {"a": nested(65)}}, LimitExceeded, "64 levels"),
        ({"values": {"a": nested(100_000)}}, LimitExceeded, "64 levels"),
        ({"values": {"a": "x" * 5_000_000}}, LimitExceeded, "262,144"),
        ({"delete": "abc"}, ValidationError, "list of strings"),
        ({"delete": ["a"], "if_version": -1}, ValidationError, "if_version"),
        ({"delete": ["a"], "timeout": 301}, ValidationError, "300 s"),
    ],
)
async def test_a_bad_publish_is_our_error_and_changes_nothing(client, doc, arguments, error, words):
    with pytest.raises(error, match=words):
        await client.publish(*doc, **arguments)
    assert (await client.get(*doc)).version == 0


async def test_a_closed_client_says_so_and_leaves_no_task(shared, doc):
    before = asyncio.all_tasks()
    async with AsyncClient(",".join(shared.endpoints())) as client, client.watch(*doc):
        pass
    await until(lambda: asyncio.all_tasks() == before)
    with pytest.raises(RuntimeError, match="closed"):
        await client.get(*doc)


def test_importing_the_sdk_loads_no_server_library():
    script = "import sys, raftcast.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "grpc" in loaded
    assert not {"pysyncobj", "aiohttp", "sqlite3", "typer", "uvloop"} & set(loaded)
