"""Backups of real clusters, and the clusters restored from them."""

import asyncio
import contextlib
import io
import itertools
import os
import pty
import subprocess

import pytest

from raftcast.client import Conflict, Gap, Unauthenticated, Unavailable, VersionPruned
from raftcast.protos.cluster_pb2 import BackupRequest
from raftcast.protos.cluster_pb2_grpc import ClusterServiceStub

from support.peers import GrpcPeer, Socket
from support.real import (
    COMMAND,
    DOC,
    ROOT_TOKEN,
    RealCluster,
    assert_one_line,
    free_nodes,
    publish_many,
    run_command,
    take,
    until,
)

pytestmark = pytest.mark.long


@pytest.fixture
async def cluster(tmp_path):
    with RealCluster(tmp_path / "old", root_token=ROOT_TOKEN) as cluster:
        await cluster.start_all()
        yield cluster


@pytest.fixture
async def root(cluster):
    async with cluster.client(token=ROOT_TOKEN) as client:
        yield client


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.backup"


@contextlib.asynccontextmanager
async def restored(file, nodes):
    with RealCluster(file.parent / "new", root_token=ROOT_TOKEN, nodes=nodes) as cluster:
        for node in cluster.nodes:
            result = await cluster.command("restore", file, "--data-dir", cluster.data_dir / node)
            assert result.returncode == 0, result.stderr
            assert "tokens revoked since" in result.stderr
        await cluster.start_all()
        yield cluster


async def test_a_backup_under_load_is_one_moment_and_has_all_that_was_acknowledged(
    cluster, root, file
):
    """Each number goes to one document, and then to the other."""
    await publish_many(root, 100, ("ballast", "ballast"), padding=250_000)
    acknowledged = [0]

    async def write():
        for number in itertools.count(1):
            await root.publish("count", "first", {"n": number})
            acknowledged.append(await root.publish("count", "second", {"n": number}))

    file.touch(0o644)
    writer = asyncio.create_task(write())
    before = await until(lambda: acknowledged[-1] >= 20 and acknowledged[-1])
    assert "backed up" in (await cluster.command("backup", file)).stdout
    assert not writer.done()
    writer.cancel()
    assert file.stat().st_mode & 0o777 == 0o600
    await until(lambda: not list(cluster.data_dir.glob("*/transfer-backup*")))

    async with restored(file, free_nodes(1)) as new, new.client(token=ROOT_TOKEN) as client:
        first, second = [await client.get("count", branch) for branch in ("first", "second")]
        assert before <= second.version < acknowledged[-1]
        assert first.version - second.version in (0, 1)
        async with client.watch("count", "second", after_version=0) as changes:
            replayed = [change.changed["n"] for change in await take(changes, second.version)]
        assert replayed == acknowledged[1 : second.version + 1]
        assert (await client.get("ballast", "ballast", version=7)).data["n"][0] == 6


async def test_clients_that_were_ahead_of_the_backup_are_told_on_both_faces(cluster, root, file):
    """etcd-io/etcd#14303: back up at 10, reach 20, restore, publish to 25, and reconnect."""

    async def write(client, life, numbers):
        for number in numbers:
            assert await client.publish(*DOC, {f"{life} {number}": number}) == number
            assert (await client.send("ops", f"{life} {number}", to=["bob"])).seq == number

    token = (await root.create_token("bob", ["read:*", "room:*"])).secret
    await write(root, "old", range(1, 11))
    await cluster.command("backup", file)
    await write(root, "lost", range(11, 21))
    errors = []
    async with (
        cluster.client(token=token, on_error=errors.append) as bob,
        bob.mirror(*DOC) as mirror,
        bob.watch(*DOC, after_version=0) as changes,
        bob.subscribe("ops") as messages,
    ):
        assert [(await take(changes, 20))[-1].version, (await take(messages, 20))[-1].seq] == [
            20
        ] * 2
        old_epoch = mirror.epoch
        for node in cluster.nodes:
            cluster.kill(node)

        # Elsewhere at first, so that the clients come back only once it is past them.
        async with restored(file, free_nodes(3)) as new, new.client(token=ROOT_TOKEN) as writer:
            await write(writer, "new", range(11, 26))
        with RealCluster(new.data_dir, root_token=ROOT_TOKEN, nodes=cluster.nodes.values()) as new:
            await new.start_all()
            expected = await bob.get(*DOC)
            assert len(expected.data) == expected.version == 25
            await until(lambda: mirror.snapshot() == expected)
            with pytest.raises(VersionPruned):
                await take(changes, 1)
            mail = [f"{'old' if seq <= 10 else 'new'} {seq}" for seq in range(1, 26)]
            assert [message.payload for message in await take(messages, 25)] == mail
            assert [error.reason for error in errors if isinstance(error, Gap)] == ["epoch"]

            async with Socket(new, "n2") as socket:
                await socket.ask("hello", token=token, skipBacklog=True)
                cursor = {"project": "shop", "branch": "prod", "afterVersion": 20}
                refusal = await socket.ask("watch", **cursor, epoch=old_epoch)
                assert refusal["code"] == "ERR_VERSION_PRUNED"
                await socket.ask("subscribe", topic="ops", afterSeq=20, epoch=old_epoch)
                assert (await socket.get())["reason"] == "epoch"


async def test_a_lone_survivor_gives_a_cluster_with_other_ids_and_the_old_tokens(
    cluster, root, file
):
    token = await root.create_token("app", ["read:*"])
    await root.settings({"version-retain": 77})
    await root.publish(*DOC, {"a": 1})
    async with cluster.pinned_client("n2", token=ROOT_TOKEN) as client:
        await client.get(*DOC)
    for node in ("n1", "n3"):
        cluster.kill(node)
    file.write_text("yesterday's")
    assert_one_line(await cluster.command("backup", file), "ERR_UNAVAILABLE")
    assert file.read_text() == "yesterday's"
    assert "from n2" in (await cluster.command("backup", file, "--stale")).stdout

    nodes = [node._replace(id=name) for node, name in zip(free_nodes(5), "abcde", strict=True)]
    async with restored(file, nodes) as new, new.client(token=token.secret) as client:
        assert (await client.get(*DOC)).data == {"a": 1}
        assert (await client.settings())["version-retain"] == 77
        assert [node.id for node in await client.nodes()] == list("abcde")


async def test_a_token_that_was_revoked_since_works_again_as_the_warning_says(cluster, root, file):
    revoked = await root.create_token("revoked", ["read:*"])
    await cluster.command("backup", file)
    await root.revoke_token(revoked.id)
    later = await root.create_token("later", ["read:*"])
    async with restored(file, free_nodes(1)) as new:
        async with new.client(token=revoked.secret) as client:
            assert (await client.get(*DOC)).version == 0
        async with new.client(token=later.secret) as client:
            with pytest.raises(Unauthenticated):
                await client.get(*DOC)


async def test_restore_refuses_a_damaged_file_and_a_folder_that_is_not_empty(cluster, file):
    await cluster.command("backup", file)
    whole, folder = file.read_bytes(), file.parent / "folder"
    for content, words in [
        (whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:], "checksum does not match"),
        (whole[:-1], "it ends after"),
        (whole.replace(b"\n", b"\r\n"), "copied as text"),
        (b"", "it is empty"),
    ]:
        file.write_bytes(content)
        assert_one_line(run_command("restore", file, "--data-dir", folder), words)
    file.write_bytes(whole)
    assert run_command("restore", file, "--data-dir", folder).returncode == 0
    for taken in (folder, cluster.data_dir / "n1"):
        assert_one_line(run_command("restore", file, "--data-dir", taken), "is not empty")


async def test_a_backup_that_breaks_off_fails_and_one_that_is_dropped_frees_the_node(cluster, root):
    await publish_many(root, 100, padding=250_000)
    async with cluster.pinned_client("n1", token=ROOT_TOKEN) as client:
        async with GrpcPeer(cluster, "n1", ROOT_TOKEN) as peer:
            stream = ClusterServiceStub(peer.channel).Backup(
                BackupRequest(), metadata=peer.metadata
            )
            await stream.read()
            with pytest.raises(Conflict, match="already sending"):
                await client.backup(io.BytesIO())
            await until(lambda: list(cluster.data_dir.glob("n1/transfer-*")))
        await until(lambda: not list(cluster.data_dir.glob("n1/transfer-*")))
        with pytest.raises(Unavailable, match="broke off"):
            await client.backup(io.BytesIO(), on_progress=lambda *_: cluster.kill("n1"))


async def test_a_terminal_gets_a_progress_bar(cluster, file):
    screen, terminal = pty.openpty()
    command = COMMAND, "backup", file, "--token", ROOT_TOKEN, "--endpoints", cluster.address("n1")
    variables = os.environ | {"TERM": "xterm"}
    await asyncio.to_thread(subprocess.run, command, stderr=terminal, env=variables, check=True)
    shown = os.read(screen, 65536).decode()
    for end in (screen, terminal):
        os.close(end)
    assert "Backing up" in shown
    assert "━" in shown
