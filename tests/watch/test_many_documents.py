"""publish_many, promote and watch_all."""

import asyncio
import uuid

import pytest

from raftcast.client import (
    Conflict,
    Forbidden,
    LimitExceeded,
    NotFound,
    Publish,
    ValidationError,
    VersionPruned,
)

from support.real import ROOT_TOKEN, publish_many, take


@pytest.fixture
def svc():
    return uuid.uuid4().hex


def named(changes):
    return [(change.branch, change.version) for change in changes]


async def test_all_writes_take_effect_or_none(client, svc):
    await client.publish(svc, "a", {"n": 1})
    good = Publish(svc, "a", {"n": 2}, if_version=1)
    for bad, error in (
        (Publish(svc, "b", {"n": 2}, if_version=7), Conflict),
        (Publish(svc, "b", file="{", format="json"), ValidationError),
        (Publish(svc, "a", {"m": 1}), ValidationError),
        (Publish(svc, "b"), ValidationError),
    ):
        with pytest.raises(error, match=f"{svc}/{bad.branch}"):
            await client.publish_many([good, bad])
    assert [each.version for each in await client.list_documents(svc)] == [1]
    writes = [good, Publish(svc, "b", file="n: 2", format="yaml", if_version=0)]
    for _ in range(2):
        assert await client.publish_many(writes, idempotency_key=svc) == [2, 1]
    assert [(await client.get(svc, branch)).data for branch in "ab"] == [{"n": 2}] * 2


async def test_calls_for_several_documents_keep_their_order_among_the_others(client, svc):
    versions = await asyncio.gather(
        client.publish(svc, "b", {"n": 1}, if_version=0),
        client.publish(svc, "b", {"n": 2}),
        client.publish_many([Publish(svc, branch, {"n": 3}) for branch in "ab"]),
        client.publish(svc, "b", {"n": 4}, if_version=3),
        client.publish(svc, "b", {"n": 5}),
        client.promote(f"{svc}/b", f"{svc}/c"),
        client.publish_many([Publish(svc, branch, {"m": 6}) for branch in "cba"]),
        client.publish(svc, "a", {"n": 7}),
    )
    assert versions == [1, 2, [1, 3], 4, 5, 1, [2, 6, 2], 3]
    assert (await client.get(svc, "c")).data == {"n": 5, "m": 6}


async def test_a_cancelled_call_for_several_documents_holds_up_none(client, svc):
    many = client.publish_many([Publish(svc, branch, {"n": 1}) for branch in "ab"])
    first, second = (
        asyncio.create_task(many),
        asyncio.create_task(client.publish(svc, "b", {"n": 2})),
    )
    await asyncio.sleep(0)
    first.cancel()
    assert await second in (1, 2)


async def test_writes_together_have_the_limits_of_one(client, svc):
    with pytest.raises(LimitExceeded, match="100 documents"):
        await client.publish_many([Publish(svc, str(n), {"a": 1}) for n in range(101)])
    with pytest.raises(LimitExceeded, match="1,048,576"):
        await client.publish_many([Publish(svc, str(n), {"a": "x" * 250_000}) for n in range(5)])


async def test_each_document_needs_its_grant(secured, svc):
    secret = (await secured.mint("ci", grants=[f"write:{svc}/a", f"read:{svc}/b"]))["ci"]
    async with secured.client(token=secret) as ci, secured.client(token=ROOT_TOKEN) as root:
        await root.publish_many([Publish(svc, branch, {branch: 1}) for branch in "abc"])
        writes = [Publish(svc, branch, {"n": 1}) for branch in "ab"]
        await ci.check(writes)
        for call, grant in (
            (ci.publish_many(writes), f"write:{svc}/b"),
            (ci.check([Publish(svc, "c", {"n": 1})]), f"read:{svc}/c"),
            (ci.promote(f"{svc}/c", f"{svc}/a"), f"read:{svc}/c"),
            (ci.promote(f"{svc}/a", f"{svc}/b"), f"write:{svc}/b"),
        ):
            with pytest.raises(Forbidden, match=grant):
                await call
        async with ci.watch_all(svc, snapshot=True) as changes:
            for branch in "cb":
                await root.publish(svc, branch, {"n": 1})
            assert named(await take(changes, 3)) == [("a", 1), ("b", 1), ("b", 2)]


async def test_a_promotion_replaces_the_content_but_for_its_exceptions(client, svc):
    staging, prod = f"{svc}/staging", f"{svc}/prod"
    await client.publish(svc, "staging", {"db.host": "test", "db.test": 1, "pool": 5})
    await client.publish(svc, "staging", {"pool": 9})
    await client.publish(svc, "prod", {"db.host": "live", "db.live": 1, "old": 1})
    for _ in range(2):
        assert await client.promote(staging, prod, except_prefixes=["db."]) == 2
    assert (await client.get(svc, "prod")).data == {"db.host": "live", "db.live": 1, "pool": 9}
    with pytest.raises(ValidationError, match=r"leave the \* out"):
        await client.promote(staging, prod, except_prefixes=["db.*"])
    assert await client.promote(staging, prod, version=1) == 3
    assert (await client.get(svc, "prod")).data == {"db.host": "test", "db.test": 1, "pool": 5}
    assert (await client.history(svc, "prod"))[0].comment == f"promoted from {staging} version 1"


async def test_a_promotion_carries_the_file_only_if_the_keys_match_it(client, svc):
    staging, prod = f"{svc}/staging", f"{svc}/prod"
    await client.publish_file(svc, "staging", "host: test # a\npool: 5", format="yaml")
    await client.promote(staging, prod)
    await client.publish_file(svc, "staging", text := "host: test\npool: 6", format="yaml")
    await client.promote(staging, prod, except_prefixes=["host"])
    assert (await client.get(svc, "prod")).file == text
    await client.publish_file(svc, "staging", "host: other\npool: 7", format="yaml")
    with pytest.raises(ValidationError, match="--drop-file"):
        await client.promote(staging, prod, except_prefixes=["host"])
    await client.promote(staging, prod, except_prefixes=["host"], drop_file=True)
    snapshot = await client.get(svc, "prod")
    assert (snapshot.file, snapshot.data) == (None, {"host": "test", "pool": 7})


async def test_a_promotion_of_nothing_is_refused(client, svc):
    await client.publish(svc, "gone", {"a": 1})
    await client.delete(svc, "gone")
    for source, version in (("typo", None), ("typo", 1), ("gone", None), ("gone", 3)):
        with pytest.raises(NotFound):
            await client.promote(f"{svc}/{source}", f"{svc}/prod", version=version)
    assert await client.promote(f"{svc}/gone", f"{svc}/prod", version=1) == 1


async def test_a_snapshot_is_followed_by_every_change_of_old_and_new_documents(client, svc):
    await client.publish_file(svc, "b", "n: 1", format="yaml")
    await client.publish_many([Publish(svc, branch, {"n": 1}) for branch in ("a", "gone")])
    await client.delete(svc, "gone")
    async with client.watch_all(f"{svc}/", snapshot=True) as changes:
        loaded = []
        while changes.is_loading:
            loaded.append(await anext(changes))
        await client.publish(f"{svc}x", "other", {"n": 1})
        await client.publish(svc, "new", {"n": 1})
        await client.delete(svc, "a")
        later = await take(changes, 2)
    assert [(c.project, c.branch, c.changed, c.file, c.is_snapshot) for c in loaded] == [
        (svc, "a", {"n": 1}, None, True),
        (svc, "b", {"n": 1}, "n: 1", True),
    ]
    assert [(c.branch, c.removed) for c in later] == [("new", False), ("a", True)]


async def test_every_cursor_resumes_exactly_on_another_node(shared, client, svc):
    large = {f"key{n}": "x" * 1000 for n in range(900)}  # More than a subscription's credit.
    await client.publish_many([Publish(svc, "a", large), Publish(svc, "b", {"n": 0})])
    await client.publish(svc, "c", {"n": 0})
    async with client.watch_all(svc, snapshot=True) as changes:
        cursors = [changes.cursor]
        await client.publish_many([Publish(svc, branch, {"n": 1}) for branch in "cab"])
        await client.delete(svc, "b")
        seen = []
        for _ in range(7):
            seen.append(await anext(changes))
            cursors.append(changes.cursor)
    assert seen[0].changed == large
    assert named(seen[1:6]) == [("b", 1), ("c", 1), ("c", 2), ("a", 2), ("b", 2)]
    async with shared.pinned_client("n3") as other:
        for start, cursor in enumerate(cursors[:-1]):
            async with other.watch_all(svc, after=cursor) as changes:
                assert await take(changes, 7 - start) == seen[start:]


async def test_a_bad_cursor_is_refused(client):
    with pytest.raises(ValidationError, match="not a cursor"):
        await client.watch_all(after="yesterday").__aenter__()
    with pytest.raises(ValidationError, match="empty"):
        client.watch_all(after="")
    with pytest.raises(VersionPruned, match="another epoch"):
        await client.watch_all(after="elsewhere-1").__aenter__()


async def test_a_watcher_goes_on_through_its_nodes_death_and_hears_of_pruning(launch):
    cluster = await launch()
    async with cluster.client("n1") as reader, cluster.client("n2") as writer:
        branches = [f"{n:03}" for n in range(300)]
        await asyncio.gather(*(writer.publish("svc", b, {"v": "x" * 5000}) for b in branches))
        async with reader.watch_all("svc/", snapshot=True) as changes:
            seen = await take(changes, 10)
            cluster.kill("n1")
            await publish_many(writer, 50, ("svc", "299"))
            seen += await take(changes, 340)
            expected = [(b, 1) for b in branches] + [("299", n) for n in range(2, 52)]
            assert named(seen) == expected
            cursor = changes.cursor
        await publish_many(writer, 2, ("svc", "299"), key="secret")
        await writer.redact("svc", "299", "secret")
        async with reader.watch_all("svc/", after=cursor) as changes:
            with pytest.raises(VersionPruned, match="redacted"):
                await take(changes, 1)
