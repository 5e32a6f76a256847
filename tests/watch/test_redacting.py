"""A redacted secret is in no byte of any node's folder, nor of a later backup."""

import asyncio
import io
import random

import pytest

from raftcast.client import Conflict, NotFound, ValidationError, VersionPruned

from support.platform_team import traces_in
from support.real import DOC, take, until

SECRET = "hunter2-5f1c9a"


def files_with_the_secret(folder):
    return [trace for node in folder.iterdir() for trace in traces_in(node, SECRET)]


async def scatter(client):
    """Leave it in rows of every size, among others that move them from page to page."""
    rng = random.Random(0)

    def writes():
        for n in range(600):
            padding = "x" * rng.choice([0, 50, 900, 9000])
            yield client.publish(*DOC, {"password": f"{padding}{SECRET}{n}", f"k{n % 70}": padding})
            yield client.publish("other", str(rng.randrange(30)), {f"k{n}": padding})

    for write in writes():
        await write


async def test_no_file_keeps_it_not_even_on_a_node_that_was_away(launch, tmp_path):
    cluster = await launch()
    async with cluster.client("n1") as client:
        await client.publish(*DOC, {"password": SECRET})
        await client.delete(*DOC)
        await client.publish_file(*DOC, f"password: {SECRET}", format="yaml")
        await client.publish(*DOC, {"password": SECRET}, drop_file=True)
        await scatter(client)
        await client.settings({"version-retain": 300})
        await client.publish(*DOC, {"password": "new"})
        await client.backup(backup := io.BytesIO())
        assert SECRET.encode() in backup.getvalue()
        cluster.kill("n3")

        async def keep_writing():
            while True:
                await client.publish("other", "busy", {"padding": "x" * 5000})

        writing = asyncio.create_task(keep_writing())
        redaction = await client.redact(*DOC, "password")
        assert not writing.done()
        writing.cancel()
        assert (redaction.versions, redaction.pending_nodes) == (299, ["n3"])
        assert {path.split("/")[0] for path in files_with_the_secret(tmp_path)} == {"n3"}
        await client.backup(backup := io.BytesIO())
        assert SECRET.encode() not in backup.getvalue()

        cluster.start("n3")
        await until(lambda: not files_with_the_secret(tmp_path))
        assert (await client.redact(*DOC, "password")).pending_nodes == []
        before = await client.get(*DOC)
        await cluster.restart(*cluster.nodes)
        assert await client.get(*DOC) == before
        assert before.data["password"] == "new"


async def test_it_goes_even_when_history_has_been_cut_to_one_version(launch, tmp_path):
    cluster = await launch(size=1)
    async with cluster.client() as client:
        await client.publish(*DOC, {"password": SECRET, "a": 1})
        await client.publish(*DOC, delete=["password"])
        await client.settings({"version-retain": 1})
        assert (await client.redact(*DOC, "password")).versions == 0
        with pytest.raises(VersionPruned):
            await client.watch(*DOC, after_version=0).__aenter__()
    assert files_with_the_secret(tmp_path) == []


@pytest.fixture
async def own(launch):
    """A redaction replaces each node's state, which would end another test's backup."""
    async with (await launch(size=1)).client() as client:
        yield client


async def test_only_the_versions_that_held_it_become_unreadable(own):
    for values in ({"password": "good"}, {"password": SECRET}, {"a": 1}):
        await own.publish(*DOC, values)
    async with own.watch(*DOC) as live:
        await own.rollback(*DOC, 1)
        assert (await own.redact(*DOC, "password")).versions == 2
        await own.publish(*DOC, {"password": "next"})
        assert [change.version for change in await take(live, 2)] == [4, 5]
    history = [(c.redacted, c.changed, c.redacted_changes) for c in await own.history(*DOC)]
    assert history[2:] == [
        (True, {"a": 1}, []),
        (True, {}, ["password"]),
        (False, {"password": "good"}, []),
    ]
    assert [each.version for each in await own.history(*DOC, key="password")] == [5, 4, 2, 1]
    for version in (2, 3):
        for call in (
            own.get(*DOC, version=version),
            own.rollback(*DOC, version),
            own.promote("shop/prod", "shop/copy", version=version),
            own.watch(*DOC, after_version=version - 1).__aenter__(),
        ):
            with pytest.raises(VersionPruned, match="redacted"):
                await call
    await own.rollback(*DOC, 1)
    assert (await own.get(*DOC)).data == {"password": "good"}


async def test_earlier_files_go_and_the_copies_are_named(own, tmp_path):
    for text in (f"password {SECRET};", "password new;"):
        await own.publish_file("edge", "staging", text, format="raw")
        await own.promote("edge/staging", "edge/prod")
        await own.promote("edge/prod", "edge/eu")
    for branch, copies in (("staging", ["eu", "prod"]), ("prod", ["eu"]), ("eu", [])):
        assert files_with_the_secret(tmp_path)
        redaction = await own.redact("edge", branch, files=True)
        assert (redaction.versions, redaction.copies) == (1, [f"edge/{c}" for c in copies])
        assert (await own.get("edge", branch)).file == "password new;"
    assert files_with_the_secret(tmp_path) == []


async def test_a_copy_that_was_redacted_too_early_is_still_named(own):
    for password in ("good", SECRET):
        await own.publish("shop", "staging", {"password": password})
        await own.promote("shop/staging", "shop/prod")
    await own.redact("shop", "prod", "password")
    await own.publish("shop", "staging", {"password": "new"})
    assert (await own.redact("shop", "staging", "password")).copies == ["shop/prod"]


async def test_no_remembered_answer_quotes_a_file(own, tmp_path):
    for key, text in (("first", f"password: !{SECRET}"), ("second", "password: new")):
        await own.publish_file(*DOC, text, format="yaml", idempotency_key=key)
    await own.redact(*DOC, files=True)
    assert files_with_the_secret(tmp_path) == []


async def test_a_mistaken_redaction_is_refused(client, doc):
    with pytest.raises(NotFound, match="nothing has been published"):
        await client.redact(*doc, "password")
    for _ in range(2):
        await client.publish(*doc, {"password": SECRET})
    with pytest.raises(Conflict, match="change or delete it first"):
        await client.redact(*doc, "password")
    with pytest.raises(NotFound, match="pasword"):
        await client.redact(*doc, "pasword")
    with pytest.raises(ValidationError, match="one key"):
        await client.redact(*doc)
