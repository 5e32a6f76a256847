"""Lists and stored messages show what a token may see, and change nothing."""

import json

import pytest

from raftcast.core import limits
from raftcast.core.credentials import new_secret
from raftcast.core.errors import ValidationError

ROOT = "the-root-token-of-this-test"


@pytest.fixture
def cluster(simulate):
    return simulate(1, root_token=ROOT)


@pytest.fixture
def root(cluster):
    return cluster.client("n1", ROOT)


def holder(cluster, root, name, *grants):
    secret = new_secret()
    root.call("create_token", identity=name, grants=grants, secret=secret).result()
    return cluster.client("n1", secret)


def document_pages(client, **fields):
    pages, token = [], ""
    while token or not pages:
        page = client.call("list_documents", page_token=token, **fields).result()
        pages.append([f"{each.project}/{each.branch}" for each in page.documents])
        token = page.next_page_token
        assert token.isdigit() or not token, "it might give a hidden name away"
    return pages


def test_documents_are_listed_in_pages_by_grant_and_prefix(cluster, root, monkeypatch):
    for name in ("a/x", "a/y", "b/hidden", "c/hidden", "d/hidden", "é/x"):
        project, branch = name.split("/")
        root.publish({"key": 1}, project=project, branch=branch).result()
    reader = holder(cluster, root, "reader", "read:a/*", "write:*/x", "room:*")
    assert document_pages(reader) == [["a/x", "a/y", "é/x"]]
    assert document_pages(reader, limit=2) == [["a/x", "a/y"], ["é/x"]]
    assert document_pages(reader, prefix="a/", after="a/x", limit=1) == [["a/y"]]
    monkeypatch.setattr(limits, "PAGE_ROWS", 2)
    assert document_pages(reader) == [["a/x", "a/y"], [], ["é/x"]]
    for token in ("a/x", "99"):
        with pytest.raises(ValidationError, match="page token"):
            reader.call("list_documents", page_token=token).result()


def test_rooms_are_listed_by_grant(cluster, root):
    for room in ("ops", "secret"):
        root.subscribe(room)
    rooms = holder(cluster, root, "bob", "room:o*", "read:*").call("list_rooms").result().rooms
    assert [(room.name, room.member_count) for room in rooms] == [("ops", 1)]


def peeked(client, **fields):
    page = client.call("peek", room="lobby", **fields).result()
    return [json.loads(envelope.payload) for envelope in page.envelopes], page.next_before_seq


def test_a_look_shows_only_what_is_addressed_to_the_identity_and_leaves_no_trace(cluster, root):
    alice, bob, carol, dave = (holder(cluster, root, name, "room:*") for name in "abcd")
    bob.subscribe()
    alice.say("early").result()
    carol.subscribe()
    alice.say("private", to=["b"]).result()
    alice.say("late").result()
    before = cluster.tables("n1")
    assert peeked(alice) == peeked(bob) == (["late", "private", "early"], 0)
    assert peeked(carol) == (["late"], 0)
    assert peeked(dave) == ([], 0)
    assert peeked(root) == (["late", "early"], 0)
    assert peeked(bob, limit=2) == (["late", "private"], 2)
    assert peeked(bob, before_seq=2) == (["early"], 0)
    after = cluster.tables("n1")
    assert [after[name] for name in ("rooms", "members")] == [before["rooms"], before["members"]]


def test_a_look_passes_over_a_bounded_number_of_others_messages(cluster, root, monkeypatch):
    outsider = holder(cluster, root, "outsider", "room:*")
    holder(cluster, root, "bob", "room:*")
    for number in range(5):
        root.say(number, to=["bob"]).result()
    monkeypatch.setattr(limits, "PAGE_ROWS", 3)
    assert peeked(outsider) == ([], 3)
