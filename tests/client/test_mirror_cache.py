"""A mirror's cache, its exact file, and whether it knows that it is stale."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import threading

import pytest

from raftcast.client import (
    AsyncClient,
    Client,
    Forbidden,
    NotFound,
    Unauthenticated,
    Unavailable,
    ValidationError,
)
from raftcast.client._cache_file import CacheFile

from support.real import DOC, ROOT_TOKEN, publish_many, until

TEXT = "# As written.\r\nb: 1\r\na: off\r\n"


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "caches").mkdir()
    return tmp_path / "caches" / "config"


@pytest.fixture
def errors():
    return []


@pytest.fixture
def nowhere():
    """An address that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def address_of(bound):
    return f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
async def cut_off(nowhere, errors):
    async with AsyncClient(address_of(nowhere), on_error=errors.append) as client:
        yield client


async def seen(client, doc, cache, **options):
    """What a service sees on starting, and whether it is stale."""
    async with asyncio.timeout(15), client.mirror(*doc, cache=cache, **options) as mirror:
        return mirror.snapshot(), mirror.is_stale


def cached_version(doc, cache):
    return CacheFile(cache, "/".join(doc), "").read().snapshot.version


async def test_a_mirror_carries_the_file_until_it_is_dropped_and_through_a_delete(client, doc):
    def file():
        return mirror.snapshot().file, mirror.snapshot().file_format

    await client.publish_file(*doc, TEXT, format="yaml")
    async with client.mirror(*doc) as mirror:
        assert file() == (TEXT, "yaml")
        await mirror.wait_for(await client.publish(*doc, {"c": 1}, drop_file=True))
        assert file() == (None, None)
        await client.publish_file(*doc, "text", format="raw")
        await mirror.wait_for(await client.delete(*doc))
        assert file() == ("text", "raw")
        await mirror.wait_for(await client.publish(*doc, {"z": 1}))
        await mirror.wait_for(await client.publish(*doc, {"a": 1}))
        assert (file(), list(mirror)) == ((None, None), ["a", "z"])


async def test_a_service_starts_fresh_with_the_cluster_and_stale_without(
    client, cut_off, doc, cache
):
    await client.publish(*doc, {"old": 1})
    await seen(client, doc, cache)
    await client.publish_file(*doc, TEXT, format="yaml")
    newest = await client.get(*doc)
    assert await seen(client, doc, cache) == (newest, False)
    assert await seen(cut_off, doc, cache) == (newest, True)
    assert (cache.stat().st_mode & 0o777, os.listdir(cache.parent)) == (0o600, [cache.name])


async def test_a_silent_cluster_holds_a_start_up_only_briefly(client, nowhere, doc, cache):
    await client.publish(*doc, {"a": 1})
    fresh, _ = await seen(client, doc, cache)
    nowhere.listen()
    async with AsyncClient([address_of(nowhere)]) as silent:
        assert await seen(silent, doc, cache) == (fresh, True)


async def test_it_is_stale_while_out_of_touch_and_catches_up_by_itself(launch, cache):
    cluster = await launch(size=1)
    async with cluster.client() as client:
        await client.publish(*DOC, {"a": 1})
        async with client.mirror(*DOC, cache=cache) as mirror:
            cluster.kill("n1")
            await until(lambda: mirror.is_stale)
            async with client.mirror(*DOC, cache=cache) as late:
                assert (dict(late), late.is_stale) == ({"a": 1}, True)
                await cluster.restart("n1")
                await client.get(*DOC)
                await until(lambda: not mirror.is_stale and not late.is_stale)
                await late.wait_for(await client.publish(*DOC, {"a": 2}))
        assert (mirror.is_stale, cached_version(DOC, cache)) == (True, 2)


async def test_another_clusters_cache_serves_only_until_this_one_has_the_document(
    launch, client, doc, cache, errors
):
    await publish_many(client, 5, doc)
    old, _ = await seen(client, doc, cache)
    async with (
        (await launch(size=1)).client(on_error=errors.append) as other,
        other.mirror(*doc, cache=cache) as mirror,
    ):
        assert (mirror.snapshot(), mirror.is_stale) == (old, True)
        assert "nothing has been published" in str(errors[0])
        await mirror.wait_for(await other.publish(*doc, {"b": 1}))
        assert (dict(mirror), mirror.is_stale) == ({"b": 1}, False)
    assert cached_version(doc, cache) == 1


async def test_a_redacted_value_leaves_the_cache(client, doc, cache):
    await client.publish(*doc, {"password": "leaked"})
    await seen(client, doc, cache)
    await client.publish(*doc, {"password": "new"})
    await client.redact(*doc, "password")
    assert (await seen(client, doc, cache))[0].data == {"password": "new"}
    assert b"leaked" not in cache.read_bytes()


async def test_a_deleted_documents_values_outlive_a_restart(client, cut_off, doc, cache):
    await client.publish(*doc, {"a": 1})
    await seen(client, doc, cache)
    await client.delete(*doc)
    for each in (client, cut_off):
        async with each.mirror(*doc, cache=cache) as mirror:
            assert (dict(mirror), mirror.version, mirror.removed) == ({"a": 1}, 1, True)


async def test_the_cache_of_a_missing_document_starts_no_service_that_needs_it(
    client, cut_off, doc, cache
):
    empty, _ = await seen(client, doc, cache, missing_ok=True)
    assert await seen(cut_off, doc, cache, missing_ok=True) == (empty, True)
    with pytest.raises(NotFound):
        await seen(client, doc, cache)


async def test_a_refused_token_is_not_hidden(secured, doc, cache):
    async with secured.client(token=ROOT_TOKEN) as root:
        await root.publish(*doc, {"a": 1})
        await seen(root, doc, cache)
    stranger = (await secured.mint("stranger"))["stranger"]
    for token, refusal in (("wrong", Unauthenticated), (stranger, Forbidden)):
        async with secured.client(token=token) as client:
            with pytest.raises(refusal):
                await seen(client, doc, cache)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda sound: b"", "damaged"),
        (lambda sound: sound[:-1], "damaged"),
        (lambda sound: sound[: sound.index(b'{"sha256')], "damaged"),
        (lambda sound: sound.replace(b"2000", b"2001"), "damaged"),
        (lambda sound: sound.replace(b'"version": 1', b'"version": 9'), "damaged"),
        (lambda sound: b"\xff[" * 50_000, "damaged"),
        (lambda sound: sound.replace(b'cache": 1', b'cache": 2'), "format 2"),
        (lambda sound: sound.replace(b'"test/', b'"best/'), "another document"),
        (lambda sound: sound.replace(b'"prefix": ""', b'"prefix": "a"'), "another prefix"),
    ],
)
async def test_an_unsound_cache_is_ignored_with_a_warning_and_replaced(
    client, cut_off, doc, cache, errors, spoil, words
):
    await client.publish(*doc, {"a": 2000})
    await seen(client, doc, cache)
    cache.write_bytes(spoil(sound := cache.read_bytes()))
    with pytest.raises(Unavailable):
        await seen(cut_off, doc, cache, timeout=0.05)
    assert f"the cache {cache} is ignored" in str(errors[0])
    assert words in str(errors[0])
    await seen(client, doc, cache)
    assert cache.read_bytes() == sound


async def test_a_cache_that_cannot_be_written_warns_once_and_is_written_when_it_can_be(
    shared, doc, cache, errors
):
    cache.parent.rmdir()
    async with shared.client(on_error=errors.append) as client:
        await client.publish(*doc, {"a": 1})
        async with client.mirror(*doc, cache=cache) as mirror:
            await mirror.wait_for(await client.publish(*doc, {"a": 2}))
            cache.parent.mkdir()
    assert [str(error) for error in errors] == [
        f"the cache {cache} cannot be written: No such file or directory"
    ]
    assert cached_version(doc, cache) == 2


async def test_a_slow_disk_holds_up_no_version_and_a_burst_makes_one_write(
    client, doc, cache, monkeypatch
):
    written, disk, write = [], threading.Semaphore(1), CacheFile.write

    def slowly(self, cached):
        written.append(cached.snapshot.version)
        assert disk.acquire(timeout=30)
        write(self, cached)

    monkeypatch.setattr(CacheFile, "write", slowly)
    await client.publish(*doc, {"a": 1})
    async with client.mirror(*doc, cache=cache) as mirror:
        await client.publish(*doc, {"a": 2})
        await until(lambda: len(written) == 2)
        await mirror.wait_for(await publish_many(client, 200, doc))
        disk.release(2)
    assert (written, cached_version(doc, cache)) == ([1, 2, 202], 202)


async def test_mirrors_share_a_path_and_one_that_lags_does_not_set_it_back(client, doc, cache):
    await client.publish(*doc, {"a": 1})
    file = CacheFile(cache, "/".join(doc), "")
    async with contextlib.AsyncExitStack() as stack:
        mirrors = [
            await stack.enter_async_context(client.mirror(*doc, cache=cache)) for _ in range(4)
        ]
        first = file.read()
        await publish_many(client, 50, doc)
        await asyncio.gather(*(mirror.wait_for(51) for mirror in mirrors))
    file.write(first)
    assert (cached_version(doc, cache), os.listdir(cache.parent)) == (51, [cache.name])


def test_a_program_that_never_closes_its_mirror_leaves_the_last_version(
    shared, nowhere, doc, cache
):
    program = f"""
from raftcast.client import Client
client = Client({shared.endpoints()})
client.publish(*{doc}, {{"a": 1}})
mirror = client.mirror(*{doc}, cache={str(cache)!r}).open()
mirror.wait_for(client.publish(*{doc}, {{"a": 2}}))
assert not mirror.is_stale
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    with Client(address_of(nowhere)) as client, client.mirror(*doc, cache=cache) as mirror:
        assert (dict(mirror), mirror.is_stale) == ({"a": 2}, True)


@pytest.mark.parametrize("path", ["", 7, b"cache", "a\0b"])
async def test_a_cache_must_be_a_path(cut_off, path):
    with pytest.raises(ValidationError, match="cache must"):
        cut_off.mirror(*DOC, cache=path)
