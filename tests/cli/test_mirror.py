"""Mirroring one document to one file, as typed."""

import asyncio
import functools
import os
import shutil
import signal
import subprocess

import pytest

from raftcast.cli.mirroring.content import Rendering
from raftcast.client import Snapshot, ValidationError
from raftcast.core.permissions import Permissions
from raftcast.files.formats import Format

from support.mirroring import Mirroring
from support.real import COMMAND, DOC, until

YAML = "\ufeff# Why.\r\nz: off\r\nnodeSelector: {kubernetes.io/os: linux}\r\n"
ENV = 'URL="pg://${HOST}/shop"\nHOST=db\n'


@pytest.fixture
def name(doc):
    return "/".join(doc)


@pytest.fixture
def mirror(shared, tmp_path):
    return Mirroring(shared, tmp_path)


@pytest.mark.parametrize(
    ("published", "data", "rendering", "expected"),
    [
        ("yaml", {"A": "1"}, Rendering(Format.YAML, False, False), "as published"),
        ("yaml", {"A": "1"}, Rendering(None, False, False), "as published"),
        ("yaml", {"A": "1"}, Rendering(Format.YAML, True, False), "A: '1'\n"),
        ("yaml", {"A": "1"}, Rendering(Format.TOML, False, False), 'A = "1"\n'),
        ("env", {"A": "1"}, Rendering(Format.ENV, False, False), "A=1\n"),
        ("env", {"A": "1"}, Rendering(Format.ENV, False, True), "as published"),
        ("raw", {}, Rendering(Format.JSON, False, False), "as published"),
        ("raw", {}, Rendering(Format.ENV, False, True), "as published"),
        ("yaml", {}, Rendering(Format.YAML, False, False), "as published"),
    ],
)
def test_when_a_file_comes_back_as_it_was_published(published, data, rendering, expected):
    snapshot = Snapshot(1, "e", data, False, "as published", published)
    assert rendering.render(snapshot, print).decode() == expected


@pytest.mark.parametrize(
    ("published", "rendering", "words"),
    [
        ("yaml", Rendering(Format.JSON, False, False), "it is yaml, not json"),
        ("raw", Rendering(Format.YAML, True, False), "--flat"),
        ("raw", Rendering(Format.ENV, False, False), "--exact"),
    ],
)
def test_a_file_without_keys_never_becomes_an_empty_config(published, rendering, words):
    with pytest.raises(ValidationError, match=f"without keys.*{words}"):
        rendering.render(Snapshot(1, "e", {}, False, "text", published), print)


async def test_exact_files_come_back_byte_for_byte(mirror, client, doc, name):
    await client.publish_file(*doc, YAML, format="yaml")
    async with mirror.running(name, "app.yaml"):
        await mirror.until_logged("wrote version 1")
        await client.publish_file(*doc, YAML + "# Only a comment.", format="yaml")
        await mirror.until_logged("wrote version 2")
    await client.publish_file(*doc, ENV, format="env")
    await mirror.once(name, ".env", "--exact")
    await client.publish_file(*doc, "worker_processes 2;", format="raw")
    await mirror.once(name, "nginx.conf")
    assert mirror.files() == {
        "app.yaml": YAML + "# Only a comment.",
        ".env": ENV,
        "nginx.conf": "worker_processes 2;",
    }


async def test_a_prefix_does_not_empty_the_file_when_the_document_turns_raw(
    mirror, client, doc, name
):
    await client.publish(*doc, {"db.pool": 1})
    async with mirror.running(name, "app.yaml", "--prefix", "db."):
        await mirror.until_logged("wrote version 1")
        await client.publish_file(*doc, "text", format="raw")
        await mirror.until_logged("a file without keys")
    assert mirror.files() == {"app.yaml": "db:\n  pool: 1\n"}


async def test_one_version_makes_one_file_and_one_reload(mirror, client, doc, name):
    arguments = name, "app.json", "--exec", mirror.noting("$RAFTCAST_DOCUMENT_VERSION")
    await client.publish(*doc, {"r.z": 1})
    async with mirror.running(*arguments):
        await until(lambda: mirror.runs == ["1"])
        await client.publish(*doc, {"r.a": 1})
        await until(lambda: mirror.runs == ["1", "2"] and os.listdir(mirror.folder) == ["app.json"])
    assert (await mirror.once(*arguments), mirror.runs) == ("", ["1", "2"])


async def test_a_check_stops_a_bad_version_and_lets_a_later_one_through(mirror, client, doc, name):
    (file := mirror.folder / "app.yaml").write_text("old")
    file.chmod(0o640)
    look = mirror.noting('"${RAFTCAST_FILE##*.}:$(stat -c %a "$RAFTCAST_FILE")"')
    check = f'{look}; ! grep -q hang "$RAFTCAST_FILE" || sleep 600; grep -q pool "$RAFTCAST_FILE"'
    hooks = "--check", check, "--exec", mirror.noting("reload"), "--exec-timeout", 2
    await client.publish(*doc, {"hang": 1})
    async with mirror.running(name, "app.yaml", *hooks):
        await mirror.until_logged("without version 1: the check was killed after 2 s")
        await client.publish(*doc, delete=["hang"])
        await mirror.until_logged("without version 2: the check exited with 1")
        assert mirror.files() == {"app.yaml": "old"}
        await client.publish(*doc, {"pool": 1})
        await until(lambda: mirror.runs == ["yaml:640"] * 3 + ["reload"])
    assert file.read_text() == "pool: 1\n"


async def test_a_check_that_fails_or_edits_fails_a_single_run(mirror, client, doc, name):
    await client.publish(*doc, {"a": 1})
    assert "exited with 1" in await mirror.once(name, "a.json", "--check", "false", code=1)
    edit = 'echo >> "$RAFTCAST_FILE"'
    assert "changed the file" in await mirror.once(name, "a.json", "--check", edit, code=1)
    assert mirror.files() == {}


async def test_a_deleted_file_gets_back_its_last_good_content_and_its_readers(
    mirror, client, doc, name
):
    file = mirror.folder / "app.yaml"
    await client.publish(*doc, {"good": 1})
    check, reload = 'grep -q good "$RAFTCAST_FILE"', mirror.noting("$RAFTCAST_DOCUMENT_VERSION")
    async with mirror.running(name, file, "--check", check, "--exec", reload):
        await mirror.until_logged("wrote version 1")
        await client.publish(*doc, delete=["good"])
        await mirror.until_logged("the check exited with 1")
        file.chmod(0o440)
        if os.geteuid() == 0:
            os.chown(file, 1234, 2345)
        permissions = Permissions.of(file)
        file.unlink()
        await until(lambda: mirror.runs == ["1", "1"])
    assert (file.read_text(), Permissions.of(file)) == ("good: 1\n", permissions)


async def test_a_file_whose_owner_is_unmapped_is_replaced_though_it_cannot_be_read(
    shared, client, doc, name, tmp_path
):
    run = functools.partial(asyncio.to_thread, subprocess.run, capture_output=True, text=True)
    unshare = "unshare", "--user", "--map-root-user"
    if os.geteuid() or not shutil.which("unshare") or (await run([*unshare, "true"])).returncode:
        pytest.skip("it needs root, and user namespaces")
    (file := tmp_path / "app.yaml").touch(0o600)
    os.chown(file, 1234, 2345)
    await client.publish(*doc, {"a": 1})
    command = COMMAND, "mirror", name, file, "--once", "--endpoints", shared.address("n1")
    assert "could not keep its group, owner" in (await run([*unshare, *command])).stderr
    assert (file.read_text(), Permissions.of(file).mode) == ("a: 1\n", 0o600)


async def test_sighup_checks_again_and_undoes_an_edit(mirror, client, doc, name, tmp_path):
    file, allowed = mirror.folder / "app.yaml", tmp_path / "allowed"
    await client.publish(*doc, {"a": 1})
    async with mirror.running(name, file, "--check", f"test -e {allowed}") as process:
        await mirror.until_logged("the check exited with 1")
        allowed.touch()
        for count in (1, 2):
            file.write_text("edited")
            process.send_signal(signal.SIGHUP)
            await mirror.until_logged("wrote version 1", count)
        process.send_signal(signal.SIGHUP)
        await mirror.until_logged("is current")
    assert mirror.files() == {"app.yaml": "a: 1\n"}


async def test_an_existing_file_will_do_while_the_cluster_is_away(launch, tmp_path):
    mirror = Mirroring(cluster := await launch(size=1), tmp_path)
    async with cluster.client() as client:
        await client.publish(*DOC, {"a": 1})
    cluster.kill("n1")
    arguments = "shop/prod", "app.yaml", "--timeout", 0.5
    assert "ERR_UNAVAILABLE" in await mirror.once(*arguments, "--keep-existing", code=1)
    (mirror.folder / "app.yaml").write_text("old")
    assert "ERR_UNAVAILABLE" in await mirror.once(*arguments, code=1)
    assert "is kept as it is" in await mirror.once(*arguments, "--keep-existing")
    async with mirror.running(*arguments, "--keep-existing"):
        await mirror.until_logged("is kept as it is")
        await cluster.restart("n1")
        await mirror.until_logged("wrote version 1")
    typo = "shop/typo", "app.yaml", "--keep-existing"
    assert "ERR_NOT_FOUND" in await mirror.once(*typo, code=1)
