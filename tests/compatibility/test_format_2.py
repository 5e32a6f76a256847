"""What format 2 stored must read as this, in every later release.

The same writes were made under the names "first" and "second". The folder's database holds the
first, and both redactions. Its journal holds the rest, to be applied again.
"""

import shutil
from pathlib import Path

import pytest

from raftcast.client import Conflict, QueueInfo, ValidationError, VersionPruned

from support.real import ROOT_TOKEN, RealCluster, run_command, take

STORED = Path(__file__).with_name("format-2")
TOKENS = {
    "alice": "rct_UTzIS889aK78KnmNo0Dm-wqgXiQWXG_OAsoDU7v9-tI",
    "bob": "rct_poLqkxjdMv5AOlrdCq7UJbvlumxRHj_pYNuqtE2SanM",
}
FILE = "# Sized for the sales.\r\ndb: {pool: 20}\r\n"


@pytest.mark.parametrize("source", ["folder", "backup"])
async def test_it_opens_whole(tmp_path, source):
    if source == "folder":
        shutil.copytree(STORED / "n1", tmp_path / "n1")
    else:
        restored = run_command("restore", STORED / "n1.backup", "--data-dir", tmp_path / "n1")
        assert restored.returncode == 0, restored.stderr
    with RealCluster(tmp_path, 1, root_token=ROOT_TOKEN) as cluster:
        await cluster.start_all()
        async with (
            cluster.client(token=ROOT_TOKEN) as root,
            cluster.client(token=TOKENS["alice"]) as alice,
            cluster.client(token=TOKENS["bob"]) as bob,
        ):
            for name in "first", "second":
                await check_documents(alice, name)
                await check_room(alice, bob, name)
                await check_lock(root, alice, name)
                await check_queue(alice, bob, name)
            members = [(node.id, node.member) for node in await root.nodes()]
            relays = [("first", "relay"), ("second", "relay")] if source == "folder" else []
            assert sorted(members) == sorted([("n1", "voter"), *relays])


async def check_documents(alice, name):
    for branch in "staging", "prod":
        snapshot = await alice.get(name, branch)
        assert (snapshot.file, snapshot.data) == (FILE, {"db.pool": 20})
    assert (await alice.get(name, "raw")).file == "any\ttext"
    with pytest.raises(ValidationError, match="fails the schema"):
        await alice.publish_file(name, "prod", "db: {pool: many}", format="yaml")
    assert (await alice.get(name, "secret")).data == {"password": "new"}
    with pytest.raises(VersionPruned, match="redacted"):
        await alice.get(name, "secret", version=1)
    assert len((await alice.get(name, "large")).data) == 2001
    async with alice.watch(name, "gone", after_version=0) as changes:
        assert [change.removed for change in await take(changes, 2)] == [False, True]
    async with alice.watch_all(f"{name}/pair", snapshot=True) as changes:
        assert [change.branch for change in await take(changes, 2)] == ["pair-a", "pair-b"]


async def check_room(alice, bob, name):
    """Bob has answered the question, and acknowledged it alone."""
    assert (await alice.room_settings(name)).history == "shared"
    assert [m.payload for m in await bob.messages(name)] == ["before all", "unread", "?", "yes"]
    assert [m.payload for m in await bob.messages(name, waiting=True)] == ["unread"]
    assert [member.id for member in await alice.who(name)] == ["bob"]
    question = (await bob.messages(name))[2]
    assert (await question.reply("other words", once=True)).status == "duplicate"
    assert (await alice.ask(name, "?", to="bob", idempotency_key="q")).payload == "yes"


async def check_lock(root, alice, name):
    """Alice holds it, with a key, and bob waits."""
    (lock,) = await alice.locks(name)
    assert (lock.holder, lock.waiters) == ("alice", 1)
    assert (await alice.get(name, "leased")).data == {"key": 1}
    await root.unlock(name)
    with pytest.raises(Conflict):
        await alice.publish(name, "leased", {"key": 2}, fence=lock.fence)
    assert (await alice.get(name, "leased")).data == {}
    (following,) = await alice.locks(name)
    assert (following.holder, following.fence > lock.fence) == ("bob", True)


async def check_queue(alice, bob, name):
    room = f"{name}-work"
    assert await alice.queues(room) == [QueueInfo("q", 1, 1, 1, 1)]
    assert [m.outcome for m in await alice.messages(room)] == ["done", "dead", "dead"]
    (dead,) = await alice.list_tasks(room, "q")
    assert (dead.payload, dead.worker, dead.reason) == ("dead", "bob", "broken")
    async with bob.work(room, "q") as tasks:
        task = await anext(tasks)
        assert (task.payload, task.attempt, task.sender) == ("resent", 1, "alice")
        await task.done()
