"""ws:// endpoints, in both clients and the command."""

import asyncio
import io
import os

import pytest

from raftcast.client import (
    AsyncClient,
    Client,
    Conflict,
    Forbidden,
    NotFound,
    Unauthenticated,
    Unavailable,
    ValidationError,
)

from support import transports
from support.proxy import Proxy
from support.real import DOC, ROOT_TOKEN, publish_many, run_command, take, until, versions


def urls(cluster):
    return [f"ws://{node.http}" for node in cluster.nodes.values()]


async def test_documents_rooms_and_calls_that_need_no_quorum(secured, tokens, doc, room):
    async with (
        AsyncClient(urls(secured), token=ROOT_TOKEN) as client,
        AsyncClient(urls(secured)[1], token=tokens["bob"]) as bob,
        client.watch(*doc) as changes,
        bob.subscribe(room) as messages,
    ):
        last = await publish_many(client, 3000, doc, padding=500)
        assert await versions(changes, last) == list(range(1, last + 1))
        content = {f"key{number}": "é" * 100_000 for number in range(12)}
        await asyncio.gather(*(client.publish(*doc, {k: v}) for k, v in content.items()))
        await client.publish(*doc, delete=["n"])
        assert list((await client.get(*doc)).data.items()) == sorted(content.items())
        assert (await client.get(*doc, stale=True)).data == content
        await client.send(room, "hello")
        assert (await take(messages, 1))[0].payload == "hello"
        assert len(await client.nodes()) == 3
        assert (await client.backup(file := io.BytesIO())).size_bytes == len(file.getvalue())


def test_the_blocking_client_and_the_command(shared, doc):
    with Client(urls(shared)) as client, client.mirror(*doc, missing_ok=True) as mirror:
        variables = os.environ | {"RAFTCAST_ENDPOINTS": ",".join(urls(shared))}
        assert run_command("publish", "/".join(doc), "a:=1", env=variables).returncode == 0
        assert "leader" in run_command("status", env=variables).stdout
        mirror.wait_for(client.publish(*doc, {"b": 2}))
        assert dict(mirror) == {"a": 1, "b": 2}


async def test_errors_are_those_of_grpc(secured, tokens, doc):
    async def error_of(endpoint, token, call):
        async with AsyncClient(endpoint, token=token) as client:
            (error,) = await asyncio.gather(call(client), return_exceptions=True)
        return type(error), str(error)

    for token, call, kind in [
        (None, lambda client: client.get(*doc), Unauthenticated),
        ("wrong", lambda client: client.nodes(), Unauthenticated),
        (tokens["bob"], lambda client: client.get(*doc, stale=True), Forbidden),
        (tokens["bob"], lambda client: client.watch(*doc).__aenter__(), Forbidden),
        (tokens["bob"], lambda client: client.backup(io.BytesIO()), Forbidden),
        (ROOT_TOKEN, lambda client: client.publish(*doc, {"a": 1}, if_version=3), Conflict),
        (ROOT_TOKEN, lambda client: client.delete(*doc), NotFound),
    ]:
        found = await error_of(urls(secured)[0], token, call)
        assert found == await error_of(secured.address("n1"), token, call)
        assert found[0] is kind


async def test_a_revoked_token_ends_the_stream(secured, doc):
    async with secured.client(token=ROOT_TOKEN) as root:
        token = await root.create_token("leaver", ["read:*"])
        async with AsyncClient(urls(secured), token=token.secret) as client:
            changes = await client.watch(*doc).__aenter__()
            await root.revoke_token(token.id)
            with pytest.raises(Unauthenticated, match="revoked"):
                await take(changes, 1)


async def test_a_client_of_one_node_finds_another_and_loses_nothing(launch):
    cluster = await launch()
    async with AsyncClient(urls(cluster)[0]) as client, client.watch(*DOC) as changes:
        writes = [asyncio.create_task(client.publish(*DOC, {"n": n})) for n in range(3000)]
        await writes[0]
        cluster.kill("n1")
        assert await asyncio.gather(*writes) == list(range(1, 3001))
        assert [c.changed["n"] for c in await take(changes, 3000)] == list(range(3000))


@pytest.mark.parametrize("transport", transports.TRANSPORTS)
async def test_the_key_of_a_call_that_timed_out_works_on_any_transport(shared, doc, transport):
    async with (
        Proxy(shared.nodes["n1"].http) as proxy,
        AsyncClient(f"ws://{proxy.address}", token="alice", discover=False) as client,
        shared.client() as other,
        other.watch(*doc) as changes,
    ):
        await client.publish(*doc, {"a": 1})
        proxy.from_target.clear()
        with pytest.raises(Unavailable) as caught:
            await client.publish(*doc, {"a": 2}, timeout=0.2)
        assert await versions(changes, 2) == [1, 2]
        proxy.mend()
        assert [await client.publish(*doc, {"a": n}) for n in (3, 4)] == [3, 4]
    params = {"project": doc[0], "branch": doc[1], "set": {"a": 2}}
    params["idempotencyKey"] = caught.value.idempotency_key
    assert (await transport(shared, "alice", "Publish", params))["version"] == 2


async def test_each_call_times_out_by_its_own_deadline(shared, doc):
    async with Proxy(shared.nodes["n1"].http) as proxy:
        proxy.from_target.clear()
        async with AsyncClient(f"ws://{proxy.address}", discover=False) as client:
            calls = [asyncio.create_task(client.get(*doc, timeout=s)) for s in (60, 0.2, 0.1)]
            await until(lambda: calls[1].done() and calls[2].done())
            assert "in 0.2 s" in str(calls[1].exception())
            assert "in 0.1 s" in str(calls[2].exception())
            proxy.mend()
            assert (await calls[0]).version == 0


async def test_a_client_of_a_proxy_does_not_go_around_it(shared, doc):
    async with (
        Proxy(shared.nodes["n1"].http) as proxy,
        AsyncClient(f"ws://{proxy.address}") as client,
    ):
        await client.get(*doc)
        proxy.cut()
        with pytest.raises(Unavailable):
            await client.get(*doc, timeout=0.5)
        proxy.mend()
        await client.get(*doc)


async def test_a_proxy_that_drops_the_token_is_named(secured, doc):
    def drop_token(data):
        return data.replace(b"Authorization:", b"X-Dropped:")

    async with Proxy(secured.nodes["n1"].http, rewrite=drop_token) as proxy:
        for call in (lambda client: client.get(*doc), lambda client: client.nodes()):
            async with AsyncClient(f"ws://{proxy.address}", token=ROOT_TOKEN) as client:
                with pytest.raises(Unauthenticated, match=f"ws://{proxy.address} received none"):
                    await call(client)


async def test_a_wrong_port_or_form_is_named(shared, doc):
    async with AsyncClient(f"ws://{shared.address('n1')}", timeout=1) as client:
        with pytest.raises(Unavailable, match=r"gRPC port.*give a node's HTTP port"):
            await client.get(*doc)
    http = shared.nodes["n1"].http
    for endpoint, words in [
        (str(http), "write ws://"),
        (f"ws://{http}/ws", "404 at /ws/v1/session"),
    ]:
        async with AsyncClient(endpoint, timeout=1) as client:
            with pytest.raises(Unavailable, match=words):
                await client.get(*doc)
    for endpoint in (
        "http://127.0.0.1:1",
        "ws:/127.0.0.1:1",
        "ws://",
        "ws://me@127.0.0.1:1",
        "ws://127.0.0.1:1/?a",
    ):
        with pytest.raises(ValidationError, match="is not an endpoint"):
            AsyncClient(endpoint)
    for endpoint in ("127.0.0.1:99999", "ws://127.0.0.1:99999"):
        with pytest.raises(ValidationError, match="a port is from 1 to 65535"):
            AsyncClient(endpoint)
