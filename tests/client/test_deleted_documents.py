"""A deleted document, as the SDK, the commands, HTTP and the WebSocket show it."""

import asyncio
import json

import pytest

from raftcast.client import Client, Conflict, NotFound, ValidationError

from support.peers import Socket
from support.real import assert_one_line, running, take, until
from support.rest import Rest


async def test_a_watcher_sees_the_delete_and_what_follows(client, doc):
    await client.publish(*doc, {"a": 1})
    async with client.watch(*doc) as changes:
        with pytest.raises(Conflict):
            await client.delete(*doc, if_version=7)
        assert await client.delete(*doc, if_version=1) == 2
        assert ((found := await client.get(*doc)).version, found.removed) == (2, True)
        assert await client.list_documents("/".join(doc)) == []
        await client.rollback(*doc, 1)
        seen = [(c.removed, c.deleted, c.changed) for c in await take(changes, 2)]
    assert seen == [(True, ["a"], {}), (False, [], {"a": 1})]


async def test_one_clients_writes_keep_their_order_around_a_delete(client, doc):
    writes = [client.publish(*doc, {"a": 1}), client.delete(*doc), client.publish(*doc, {"b": 1})]
    assert await asyncio.gather(*writes, client.delete(*doc)) == [1, 2, 3, 4]


@pytest.mark.parametrize(("prefix", "revived"), [("", {"b": 2}), ("a", {})])
async def test_a_mirror_keeps_its_values_and_says_so(shared, doc, prefix, revived):
    errors = []
    async with shared.client(on_error=errors.append) as client:
        await client.publish(*doc, {"a": 1})
        async with client.mirror(*doc, prefix=prefix) as mirror:
            await mirror.wait_for(await client.delete(*doc))
            assert (dict(mirror), mirror.version, mirror.removed) == ({"a": 1}, 1, True)
            assert [(type(error), str(error)) for error in errors] == [
                (NotFound, f"{'/'.join(doc)} was deleted in version 2: the mirror keeps version 1")
            ]
            await mirror.wait_for(await client.publish(*doc, {"b": 2}))
            assert (dict(mirror), mirror.version, mirror.removed) == (revived, 3, False)


async def test_a_mirror_of_a_deleted_document_opens_only_if_it_may_be_missing(client, doc):
    await client.publish(*doc, {"a": 1})
    await client.delete(*doc)
    with pytest.raises(NotFound, match="was deleted in version 2; missing_ok"):
        await client.mirror(*doc).__aenter__()
    async with client.mirror(*doc, missing_ok=True) as mirror:
        assert (mirror.snapshot(), mirror.removed) == (await client.get(*doc), True)
        for wrong in (mirror.wait_for("3"), mirror.wait_for(3, timeout="1")):
            with pytest.raises(ValidationError, match="not str"):
                await wrong


async def test_a_mirror_that_missed_the_delete_keeps_its_values_too(launch):
    cluster, errors = await launch("--watch-event-retain", "1"), []
    async with (
        cluster.pinned_client("n1") as writer,
        cluster.pinned_client("n3", on_error=errors.append) as reader,
    ):
        await writer.settings({"version-retain": 1})
        await writer.publish("a", "b", {"a": 1})
        async with reader.mirror("a", "b") as mirror:
            cluster.kill("n3")
            await writer.publish("a", "b", {"a": 2})
            await writer.delete("a", "b")
            cluster.start("n3")
            await mirror.wait_for(3)
            assert (dict(mirror), mirror.version, mirror.removed) == ({"a": 1}, 1, True)
    assert any("deleted in version 3" in str(error) for error in errors)


def test_the_blocking_client_deletes(shared, doc):
    with Client(shared.endpoints()) as client:
        client.publish(*doc, {"a": 1})
        with client.mirror(*doc) as mirror:
            mirror.wait_for(client.delete(*doc))
            assert (mirror.removed, mirror["a"]) == (True, 1)


async def test_the_commands(shared, client, doc, tmp_path):
    name, file = "/".join(doc), tmp_path / "app.json"
    assert_one_line(await shared.command("delete", name), "nothing has been published")
    await client.publish(*doc, {"a": 1})
    with running("mirror", name, file, "--endpoints", shared.address("n1")) as mirror:
        await until(file.exists)
        said = (await shared.command("delete", name, "-m", "unused")).stdout
        assert said == f"{name} version 2: deleted (to undo: raftcast rollback {name} 1)\n"
        lines = [await asyncio.to_thread(mirror.stderr.readline) for _ in range(2)]
        assert "was deleted in version 2" in lines[1]
    assert json.loads(file.read_text()) == {"a": 1}
    assert (await shared.command("get", name)).stdout.startswith(f"{name} version 2 (deleted)")
    assert json.loads((await shared.command("history", name, "--json")).stdout)[0]["removed"]
    for command in (["get", name, "--format", "yaml"], ["mirror", name, file, "--once"]):
        assert_one_line(await shared.command(*command), "was deleted in version 2 [ERR_NOT_FOUND]")
    again = await shared.command("publish", name, "-f", file, "--if-version", "0")
    assert again.stdout.startswith(f"{name} version 3")


async def test_http_and_the_websockets_watch(shared, client, doc):
    rest, path = Rest(shared, "n2"), "/v1/documents/{}/{}".format(*doc)
    tag = (await rest.post(path, {"set": {"a": 1}})).headers["ETag"]
    async with Socket(shared, "n3") as socket:
        await socket.ask("hello", skipBacklog=True)
        await socket.ask("watch", project=doc[0], branch=doc[1])
        assert (await rest.call("DELETE", path, headers={"If-Match": "9"})).status == 409
        headers = {"If-Match": tag, "Idempotency-Key": "k"}
        for _ in range(2):
            assert (await rest.call("DELETE", path, headers=headers)).body["version"] == 2
        frame = await socket.get()
    assert (frame["type"], frame["removed"], frame["deleted"]) == ("change", True, ["a"])
    assert (await rest.get(path)).body["reason"].endswith("was deleted in version 2")
    assert (await rest.post(path, {"set": {"b": 1}}, {"If-None-Match": "*"})).body["version"] == 3


async def test_a_body_on_a_delete_is_refused_since_its_condition_would_be_lost(shared, client, doc):
    await client.publish(*doc, {"a": 1})
    path = "/v1/documents/{}/{}".format(*doc)
    answer = await Rest(shared, "n1").call("DELETE", path, {"ifVersion": 9})
    assert (answer.status, (await client.get(*doc)).removed) == (422, False)
