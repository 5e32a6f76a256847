"""What format 1 stored must read as this, in every later release.

The folder's database is behind its journal, which holds every kind of command to be applied again.
"""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from raftcast.client import Unauthenticated

from support.real import DOC, ROOT_TOKEN, RealCluster, run_command, take

STORED = Path(__file__).with_name("format-1")
EPOCH = "7ec92d07ef24f55c"
TOKENS = {
    "alice": "rct_sWFtVkt1SICQp7SqJg-sZYyy3JBu81ighECbVc6a6c4",
    "bob": "rct_YBQ-j1pmFnW3RpnkVNvj3Cngf1NYmjAc7qidU7tZXcs",
    "revoked": "rct_qmfmysFIogos1UKL1eExbDXea5l2KYBpGUDt38FfOoY",
}
BIG = 123456789012345678901234567890
HISTORY = [
    ({"db.pool": 10, "名前": "店", "old": None}, [], "root", "first"),
    ({"db.pool": 20, "id": BIG}, ["old"], "alice", "second"),
    ({"hosts": ["a", {"b": 1.5}]}, [], "alice", "third"),
    ({"db.pool": 10, "old": None}, ["hosts", "id"], "root", "undo"),
]


@pytest.fixture(params=["folder", "backup"])
async def cluster(request, tmp_path):
    if request.param == "folder":
        shutil.copytree(STORED / "n1", tmp_path / "n1")
    else:
        restored = run_command("restore", STORED / "n1.backup", "--data-dir", tmp_path / "n1")
        assert restored.returncode == 0, restored.stderr
    with RealCluster(tmp_path, 1, root_token=ROOT_TOKEN) as cluster:
        await cluster.start_all()
        async with cluster.client(token=ROOT_TOKEN) as root:
            assert ((await root.get(*DOC)).epoch == EPOCH) == (request.param == "folder")
        yield cluster


async def test_it_opens_whole(cluster):
    async with (
        cluster.client(token=ROOT_TOKEN) as root,
        cluster.client(token=TOKENS["alice"]) as alice,
        cluster.client(token=TOKENS["bob"]) as bob,
        cluster.client(token=TOKENS["revoked"]) as revoked,
    ):
        await check_documents(alice)
        await check_rooms(alice, bob)
        with pytest.raises(Unauthenticated):
            await revoked.get(*DOC)
        tokens = {
            each.identity: (each.grants, each.display_name, each.send_rate, bool(each.expires))
            for each in await root.list_tokens()
        }
        assert tokens == {
            "alice": (["write:shop/*", "room:*"], "Alice", (60, timedelta(minutes=1)), False),
            "bob": (["room:*"], "bob", None, True),
            "carol": (["room:*"], "carol", None, False),
        }
        assert await root.settings() == {
            "version-retain": 500,
            "version-retain-bytes": 2**30,
            "room-retain": 700,
            "room-retain-bytes": 2**28,
            "room-retain-seconds": 604_800,
        }


async def check_documents(alice):
    async with alice.watch(*DOC, after_version=0) as changes:
        stored = await take(changes, len(HISTORY))
    assert [(c.changed, c.deleted, c.author, c.comment) for c in stored] == HISTORY
    assert (await alice.get(*DOC)).data == HISTORY[0][0]
    assert (await alice.get(*DOC, version=2)).data == {"db.pool": 20, "名前": "店", "id": BIG}
    assert await alice.publish(*DOC, HISTORY[2][0], comment="third", idempotency_key="k") == 3
    assert await alice.publish(*DOC, {"new": True}) == 5


async def check_rooms(alice, bob):
    """Bob has acknowledged 1 and 2, and carol, who has left, was sent 4."""
    assert [member.id for member in await alice.who("deploys")] == ["bob"]
    retried = await alice.send("deploys", "to all", idempotency_key="k")
    assert (retried.status, retried.seq) == ("duplicate", 3)
    assert (await alice.send("deploys", "new")).seq == 6
    async with bob.subscribe("deploys") as messages:
        assert [(m.seq, m.sender_name, m.to, m.payload) for m in await take(messages, 3)] == [
            (3, "Alice", None, "to all"),
            (5, "Alice", ["bob"], {"id": BIG, "text": "привет"}),
            (6, "Alice", None, "new"),
        ]
