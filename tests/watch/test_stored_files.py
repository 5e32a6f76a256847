"""A file is the version: it comes back as it was, and its keys cannot disagree with it."""

import logging

import pytest

from raftcast.client import Conflict, LimitExceeded, Publish, ValidationError

from support.real import publish_many, take

YAML = "\ufeff# The shop\r\ndb: &db {pool: 20, host: a}   # tuned\r\nreplica: *db\r\ndebug: off"
KEYS = {"db.host": "a", "db.pool": 20, "debug": "off", "replica.host": "a", "replica.pool": 20}


async def test_a_file_comes_back_as_it_was_with_its_keys(client, doc):
    assert await client.publish_file(*doc, YAML, format="yaml") == 1
    snapshot = await client.get(*doc)
    assert (snapshot.file, snapshot.file_format, snapshot.data) == (YAML, "yaml", KEYS)
    (listed,) = await client.list_documents("/".join(doc))
    assert listed.key_count == len(KEYS)


async def test_a_comment_makes_a_version_and_the_same_file_makes_none(client, doc):
    await client.publish_file(*doc, YAML, format="yaml")
    assert await client.publish_file(*doc, YAML, format="yaml") == 1
    assert await client.publish_file(*doc, YAML + " # why", format="yaml") == 2
    (change,) = await client.history(*doc, limit=1)
    assert (change.changed, change.deleted, change.file) == ({}, [], YAML + " # why")
    assert (await client.get(*doc, version=1)).file == YAML


async def test_a_file_replaces_all_keys_and_watchers_get_the_difference(client, doc):
    await client.publish(*doc, {"old": 1, "db.pool": 20})
    async with client.watch(*doc) as all_keys, client.watch(*doc, prefix="db.") as some:
        await client.publish_file(*doc, text := "[db]\npool = 20\nhost = 'a'\n", format="toml")
        (whole,), (part,) = await take(all_keys, 1), await take(some, 1)
    assert (whole.changed, whole.deleted, whole.file) == ({"db.host": "a"}, ["old"], text)
    assert (part.changed, part.file) == ({"db.host": "a"}, None)


async def test_single_keys_are_refused_until_the_file_is_dropped(client, doc):
    await client.publish_file(*doc, YAML, format="yaml")
    for write in ({"values": {"debug": 1}}, {"delete": ["debug"]}):
        with pytest.raises(ValidationError, match="--drop-file"):
            await client.publish(*doc, **write)
    assert await client.publish(*doc, {"debug": 1}, drop_file=True) == 2
    snapshot = await client.get(*doc)
    assert (snapshot.file, snapshot.data) == (None, KEYS | {"debug": 1})
    assert (await client.history(*doc))[0].file_dropped
    assert await client.publish(*doc, {"debug": 2}) == 3


async def test_a_rollback_carries_the_file_or_its_absence_and_undoes_a_delete(client, doc):
    await client.publish(*doc, {"a": 1})
    await client.publish_file(*doc, YAML, format="yaml")
    await client.delete(*doc)
    assert (await client.history(*doc))[0].deleted == sorted(KEYS)
    for version, expected in ((2, (YAML, KEYS)), (1, (None, {"a": 1})), (2, (YAML, KEYS))):
        await client.rollback(*doc, version)
        snapshot = await client.get(*doc)
        assert (snapshot.file, snapshot.data) == expected


@pytest.mark.parametrize("text", ["", "\0 any {text\r", "é" * 2**19], ids=len)
async def test_a_raw_file_is_any_text_up_to_the_limit(client, doc, text):
    await client.publish(*doc, {"a": 1})
    await client.publish_file(*doc, text, format="raw")
    snapshot = await client.get(*doc)
    assert (snapshot.file == text, snapshot.file_format, snapshot.data) == (True, "raw", {})


async def test_a_file_without_clear_keys_is_kept_raw_unless_keys_would_go(client, doc, caplog):
    several = "a: 1\n---\nb: 2\n"
    with caplog.at_level(logging.WARNING, "raftcast.client"):
        await client.publish_file(*doc, several, format="yaml")
    assert "without keys" in caplog.text
    snapshot = await client.get(*doc)
    assert (snapshot.file, snapshot.file_format, snapshot.data) == (several, "yaml", {})
    await client.publish_file(*doc, "a: 1", format="yaml")
    with pytest.raises(ValidationError, match="would remove the 1 that"):
        await client.publish_file(*doc, several, format="yaml")


async def test_a_bad_file_is_refused_by_its_cause_and_changes_nothing(client, doc):
    for text, format_, error, words in (
        ("a: 1\nb: [", "yaml", ValidationError, "line [23]"),
        ("a", "xml", ValidationError, "one of yaml"),
        ("x" * (2**20 + 1), "raw", LimitExceeded, "1,048,576"),
        (b"a: 1", "yaml", ValidationError, "must be a string"),
    ):
        with pytest.raises(error, match=words):
            await client.publish_file(*doc, text, format=format_)
    with pytest.raises(ValidationError, match="whole content"):
        await client.publish_many([Publish(*doc, {"a": 1}, file="b: 1", format="yaml")])
    with pytest.raises(Conflict):
        await client.publish_file(*doc, "a: 1", format="yaml", if_version=3)
    assert (await client.get(*doc)).version == 0
    assert await client.list_documents("/".join(doc)) == []


async def test_a_key_or_a_prefix_is_read_alone(client, doc):
    await client.publish_file(*doc, YAML, format="yaml")
    for narrow, keys in (({"key": "db.pool"}, 1), ({"prefix": "db."}, 2), ({"key": "db"}, 0)):
        snapshot = await client.get(*doc, **narrow)
        assert (len(snapshot.data), snapshot.file) == (keys, None)
        assert snapshot.data.items() <= KEYS.items()


async def test_the_history_of_a_key_is_found_among_many_other_versions(client, doc):
    await client.publish(*doc, {"db.host": "a", "dbx": 1})
    await publish_many(client, 1100, doc)
    last = await client.publish(*doc, {"n": 0}, delete=["db.host"])
    for key in ("db.host", "db"):
        changes = await client.history(*doc, key=key)
        found = [(each.version, each.changed, each.deleted) for each in changes]
        assert found == [(last, {}, ["db.host"]), (1, {"db.host": "a"}, [])]
