"""Schemas, on real nodes with real workers."""

import asyncio
import uuid

import pytest

from raftcast.client import LimitExceeded, NotFound, Publish, ValidationError

POOL = {"type": "integer", "maximum": 100}
SCHEMA = {
    "required": ["db"],
    "properties": {"db": {"properties": {"pool": POOL}, "additionalProperties": False}},
}


@pytest.fixture
async def shop(client):
    await client.set_schema(pattern := f"{(project := uuid.uuid4().hex)}/*", SCHEMA)
    yield project
    await client.delete_schema(pattern)


async def test_a_refusal_names_the_key_and_the_rule_and_never_the_value(client, shop):
    await client.publish(shop, "prod", {"db.pool": 5})
    for write, words in (
        ({"values": {"db.pool": "hunter2"}}, "'db.pool' breaks the rule type: \"integer\""),
        ({"values": {"db.pool": 101}, "if_version": 1}, "'db.pool' breaks the rule maximum: 100"),
        ({"values": {"db.pol": "hunter2"}}, "additionalProperties.*'pol'"),
        ({"delete": ["db.pool"]}, "'db' is missing"),
        ({"values": {"db": {}, "db.pool": "hunter2"}}, "'db' cannot stand beside 'db.pool'"),
    ):
        with pytest.raises(ValidationError, match=words) as refusal:
            await client.publish(shop, "prod", **write)
        assert "hunter2" not in str(refusal.value)
    assert await client.publish(shop, "prod", {"other": 1}) == 2


async def test_every_kind_of_write_is_checked_but_a_delete_and_a_repeat(client, shop):
    bad = {"db.pool": 500}
    await client.publish(f"{shop}x", "staging", bad)
    await client.delete_schema(f"{shop}/*")
    await client.publish(shop, "prod", bad, idempotency_key="first")
    await client.publish(shop, "prod", {"db.pool": 5})
    assert await client.set_schema(f"{shop}/*", SCHEMA) == []
    for call in (
        client.rollback(shop, "prod", 1),
        client.promote(f"{shop}x/staging", f"{shop}/prod"),
        client.publish_file(shop, "prod", "db: {pool: 500}", format="yaml"),
        client.publish_file(shop, "prod", "db: {pool: 5}", format="raw"),
        client.publish_many([Publish(f"{shop}x", "staging", {"a": 1}), Publish(shop, "new", bad)]),
        client.check([Publish(shop, "prod", bad)]),
    ):
        with pytest.raises(ValidationError, match="fails the schema"):
            await call
    await client.check([Publish(shop, "prod", {"db.pool": 6})])
    await client.promote(f"{shop}x/staging", f"{shop}/prod", except_prefixes=["db."])
    assert await client.publish(shop, "prod", bad, idempotency_key="first") == 1
    assert await client.delete(shop, "prod") == 3


async def test_writes_from_all_nodes_at_once_keep_their_order_and_never_conflict(shared, shop):
    async def write(node):
        async with shared.pinned_client(node) as client:
            await client.publish(shop, "prod", {"db.pool": 1})
            calls = (client.publish(shop, "prod", {"db.pool": 90 + n}) for n in range(20))
            return await asyncio.gather(*calls, return_exceptions=True)

    for results in await asyncio.gather(*map(write, shared.nodes)):
        assert results[:11] == sorted(results[:11])
        assert [type(each) for each in results] == [int] * 11 + [ValidationError] * 9


async def test_setting_one_lists_the_documents_that_fail_already(client):
    project = uuid.uuid4().hex
    pools = {f"{n:04}": 500 if n % 400 == 0 else 5 for n in range(1250)}
    await asyncio.gather(*(client.publish(project, b, {"db.pool": n}) for b, n in pools.items()))
    await client.delete(project, "0400")
    violations = await client.set_schema(pattern := f"{project}/*", SCHEMA)
    assert [each.branch for each in violations] == ["0000", "0800", "1200"]
    assert "maximum" in violations[0].reason
    assert (await client.list_schemas())[pattern] == SCHEMA
    await client.delete_schema(pattern)
    with pytest.raises(NotFound):
        await client.delete_schema(pattern)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ([], "an object"),
        ({"type": "integr"}, "type"),
        ({"properties": {"a": {"pattern": "("}}}, "regex"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:1/other.json"}}}, "nothing is fetched"),
        ({"$ref": "file:///nowhere.json"}, "nothing is fetched"),
        ({"items": {"$ref": "#/$defs/typo"}}, "typo"),
        ({"$ref": "#"}, "without end"),
    ],
)
async def test_a_bad_schema_is_refused(client, schema, words):
    with pytest.raises(ValidationError, match=words):
        await client.set_schema("never/*", schema)
    assert "never/*" not in await client.list_schemas()


async def test_a_check_that_never_ends_is_stopped_and_holds_up_nobody_else(shared, client, shop):
    await client.set_schema(f"{shop}/slow", {"properties": {"a": {"pattern": "^(a+)+$"}}})
    slow = asyncio.create_task(client.publish(shop, "slow", {"db.pool": 1, "a": "a" * 60 + "!"}))
    async with shared.client() as other:
        for n in range(20):
            assert await other.publish(shop, "prod", {"db.pool": n}) == n + 1
    assert not slow.done()
    with pytest.raises(LimitExceeded, match="5 s of CPU"):
        await slow
    assert await client.publish(shop, "slow", {"db.pool": 1, "a": "aa"}) == 1
    await client.delete_schema(f"{shop}/slow")


@pytest.mark.parametrize("pattern", ["shop", "shop/", "/prod", ""])
async def test_a_pattern_that_can_match_nothing_is_refused(client, pattern):
    with pytest.raises(ValidationError, match="matches no document"):
        await client.set_schema(pattern, {})
