"""Replies, acknowledging one message, shared history and members, on the simulator."""

import json
import random

import pytest

from raftcast.core import limits
from raftcast.core.errors import Forbidden, LimitExceeded, NotFound, ValidationError

ROOT = "r" * 40
LOBBY = {"room": "lobby"}


@pytest.fixture
def team(simulate):
    """Three members, whose tokens are not an admin's."""
    cluster = simulate(root_token=ROOT)
    clients = [
        cluster.client(node, mint(cluster, name))
        for node, name in zip(cluster.names, ["alice", "bob", "carol"], strict=True)
    ]
    for client in clients:
        client.do("Join", **LOBBY)
    return cluster, *clients


def mint(cluster, name, **fields):
    made = cluster.client("n1").do("CreateToken", identity=name, grants=["room:*"], **fields)
    cluster.settle()
    return made.secret


def history(client, **fields):
    found = client.do("Peek", **LOBBY | {"after_seq": 0} | fields).envelopes
    return [json.loads(envelope.payload) for envelope in found]


def backlog(client):
    call = client.subscribe(backlog_only=True)
    client.cluster.run(0.1)
    return call.payloads


def waiting(client):
    return {each.id: each.waiting for each in client.do("Who", details=True, **LOBBY).members}


def read_by(client, seq):
    return {e.id: e.acknowledged for e in client.do("ReadBy", seq=seq, **LOBBY).recipients}


def test_a_message_that_is_acknowledged_alone_leaves_the_earlier_ones_waiting(team):
    _, alice, bob, _ = team
    seqs = [alice.say(n, ["bob"] if n % 2 else None).result().seq for n in range(5)]
    for seq in seqs[1], seqs[2], seqs[4], seqs[4]:
        bob.do("Ack", seq=seq, only=True, **LOBBY)
    assert backlog(bob) == history(bob, waiting=True) == [0, 3]
    assert waiting(alice) == {"alice": 0, "bob": 2, "carol": 3}
    assert read_by(alice, seqs[2]) == {"bob": True, "carol": False}
    replay = bob.subscribe(after_seq=0)
    bob.do("Ack", seq=seqs[0], only=True, **LOBBY)
    assert replay.payloads == [0, 1, 2, 3, 4]
    assert backlog(bob) == [3]


def test_acknowledging_alone_agrees_with_a_model(team):
    cluster, alice, bob, _ = team
    rng, owed, is_member = random.Random(1), {}, True
    for step in range(300):
        if (choice := rng.random()) < 0.45:
            is_direct = rng.random() < 0.5
            sender = bob if not is_direct and rng.random() < 0.2 else alice
            seq = sender.say(step, ["bob"] if is_direct else None).result().seq
            if sender is alice and (is_direct or is_member):
                owed[seq] = step, is_direct
        elif choice < 0.9 and owed:
            seq, only = rng.choice(list(owed)), rng.random() < 0.9
            bob.do("Ack", seq=seq, only=only, **LOBBY)
            owed = {s: v for s, v in owed.items() if (s != seq if only else s > seq)}
        elif choice > 0.97:
            bob.do("Leave" if is_member else "Join", **LOBBY)
            is_member, owed = not is_member, {s: v for s, v in owed.items() if v[1]}
        assert history(bob, waiting=True) == [step for step, _ in owed.values()]
        assert waiting(alice).get("bob", len(owed)) == len(owed)
    cluster.agreed_content()


def test_only_a_bounded_number_are_acknowledged_behind_a_waiting_one(team, monkeypatch):
    _, alice, bob, _ = team
    monkeypatch.setattr(limits, "MAX_ACKED_ALONE", 3)
    for n in range(10):  # In order, they move the position and so fill nothing.
        bob.do("Ack", seq=alice.say(n).result().seq, only=True, **LOBBY)
    stuck, *seqs = (alice.say(n).result().seq for n in range(5))
    for seq in seqs[:3]:
        bob.do("Ack", seq=seq, only=True, **LOBBY)
    with pytest.raises(LimitExceeded, match=f"ahead of seq {stuck}"):
        bob.do("Ack", seq=seqs[3], only=True, **LOBBY)
    bob.do("Ack", seq=stuck, only=True, **LOBBY)
    assert backlog(bob) == [4]


def test_acknowledging_alone_hides_no_gap(team):
    cluster, alice, bob, _ = team
    cluster.client("n1").call("settings", set={"room-retain": 1}).result()
    lost, kept = (alice.say(n).result().seq for n in range(2))
    bob.do("Ack", seq=kept, only=True, **LOBBY)
    call = bob.subscribe()
    cluster.run(0.1)
    assert (call.gaps, call.payloads) == ([("retention", lost)], [])


def test_the_answer_is_the_first_reply_that_the_asker_got_from_one_who_was_asked(team):
    cluster, alice, bob, carol = team
    seq = alice.say("?", ["bob"]).result().seq
    wait, eavesdropper = (c.start("WaitForAnswer", seq=seq, **LOBBY) for c in (alice, carol))
    carol.say("not asked", ["alice"], reply_to=seq).result()
    bob.say("no reply", ["alice"]).result()
    bob.say("to another", ["carol"], reply_to=seq).result()
    assert not wait.done
    for text in "yes", "no":
        bob.say(text, ["alice"], reply_to=seq).result()
    assert wait.result().answer.payload == '"yes"'
    assert alice.do("WaitForAnswer", seq=seq, **LOBBY).answer.payload == '"yes"'
    cluster.run(1)
    assert not eavesdropper.done
    with pytest.raises(ValidationError, match="replyTo is 99, and the last seq"):
        bob.say("early", reply_to=99).result()


def test_a_reply_to_a_direct_message_is_never_broadcast_by_mistake(team):
    _, alice, bob, carol = team
    seq = alice.say("?", ["bob"]).result().seq
    for party in alice, bob:
        with pytest.raises(ValidationError, match="would go to the whole room"):
            party.say("private", reply_to=seq).result()
    assert carol.say("it knows nothing", reply_to=seq).result().status == "accepted"


def test_a_direct_message_follows_its_recipients_tokens_as_they_come_and_go(team):
    cluster, alice, *_ = team
    root = cluster.client("n1")

    def reaches_dave():
        call = alice.say("hi", ["dave"])
        cluster.run_until(lambda: call.done)
        return call.acknowledged

    def token(**fields):
        return root.do("CreateToken", identity="dave", grants=["room:*"], **fields).token.id

    assert not reaches_dave()
    lasting, _ = token(), token(expires_in_ms=2000)
    assert reaches_dave()
    root.do("RevokeToken", id=lasting)
    assert reaches_dave()
    cluster.run(3)
    assert not reaches_dave()


def test_the_first_once_reply_of_each_sender_stands_until_retention_takes_it(team):
    cluster, alice, bob, carol = team
    seq = alice.say("?").result().seq
    bob.say("progress", reply_to=seq).result()
    first = bob.say("yes", reply_to=seq, once=True).result()
    again = bob.say("other words", reply_to=seq, once=True, hop=0).result()
    assert (first.status, again.status, again.seq) == ("accepted", "duplicate", first.seq)
    assert carol.say("me too", reply_to=seq, once=True).result().status == "accepted"
    assert backlog(alice) == ["progress", "yes", "me too"]
    cluster.client("n1").call("settings", set={"room-retain": 1}).result()
    alice.say("last").result()
    assert cluster.row_counts("n1", "answers", "once_replies") == [0, 0]
    with pytest.raises(ValidationError, match="'once' is for"):
        bob.say("x", once=True).result()


def test_a_receipt_names_the_mentions_that_it_does_not_reach(team):
    _, alice, *_ = team
    mentions = {"mentions": ["bob", "dave", "alice", "carol"]}
    assert alice.say(1, **mentions).result().unreached == ["dave"]
    assert alice.say(1, ["bob"], **mentions).result().unreached == ["carol", "dave"]
    receipt = alice.say(1, room_id="empty", mentions=["bob"]).result()
    assert (receipt.status, receipt.unreached) == ("no_recipients", ["bob"])


def test_shared_history_has_the_broadcasts_since_it_was_set_and_no_direct_message(team):
    cluster, alice, bob, _ = team
    late, admin = cluster.client("n2", mint(cluster, "late")), cluster.client("n3")
    alice.say("private").result()
    with pytest.raises(Forbidden, match="first member of 'lobby', alice,"):
        bob.do("ConfigureRoom", history="shared", **LOBBY)
    alice.do("ConfigureRoom", history="shared", **LOBBY)
    alice.say("shared").result()
    assert bob.do("ConfigureRoom", history="shared", **LOBBY).history == "shared"
    secret = alice.say("secret", ["bob"]).result().seq
    assert (history(late), history(admin)) == (["shared"], ["private", "shared"])
    assert history(bob) == ["private", "shared", "secret"]
    assert [e.payload for e in late.do("Peek", **LOBBY).envelopes] == ['"shared"']
    assert backlog(late) == history(late, waiting=True) == []
    for outsider in late, admin:
        with pytest.raises(NotFound, match="no stored message"):
            read_by(outsider, secret)
    assert read_by(bob, secret) == {"bob": False}
    admin.do("ConfigureRoom", history="private", **LOBBY)
    assert history(late) == []


def test_a_shared_room_stores_a_broadcast_before_anyone_has_joined(team):
    _, alice, bob, _ = team
    room = {"room": "new"}
    assert alice.do("ConfigureRoom", history="shared", **room).first_member == "alice"
    assert alice.say("first", room_id="new").result().status == "accepted"
    bob.do("Join", **room)
    assert history(bob, **room) == ["first"]
    with pytest.raises(Forbidden):
        bob.do("ConfigureRoom", history="private", **room)


def test_history_pages_past_other_peoples_messages(team, monkeypatch):
    _, alice, bob, _ = team
    monkeypatch.setattr(limits, "PAGE_ROWS", 4)
    for n in range(10):
        alice.say(n, ["bob" if n in (0, 9) else "carol"]).result()
    found, after = [], 0
    while after is not None:
        page = bob.do("Peek", after_seq=after, **LOBBY)
        found, after = found + [e.payload for e in page.envelopes], page.next_after_seq or None
    assert found == ["0", "9"]


def test_who_gives_names_types_and_when_each_was_last_seen(team):
    cluster, alice, *_ = team
    dave = cluster.client("n2", mint(cluster, "dave", display_name="Dave", agent_type="bot"))
    erin = cluster.client("n3", mint(cluster, "erin"))
    for client in dave, erin:
        client.do("Join", **LOBBY)
        client.session.mark_online()
    cluster.run(5)
    left_ms = cluster.members["n2"].unix_ms()
    dave.session.close()
    cluster.kill("n3")
    cluster.run(10)
    members = {each.id: each for each in alice.do("Who", details=True, **LOBBY).members}
    assert (members["dave"].name, members["dave"].agent_type) == ("Dave", "bot")
    assert members["dave"].last_seen_ms == left_ms
    assert not members["erin"].online
    assert left_ms - 2000 <= members["erin"].last_seen_ms <= left_ms
    assert not members["bob"].HasField("last_seen_ms")


def test_an_admin_removes_a_member(team):
    cluster, alice, bob, carol = team
    live = alice.subscribe()
    cluster.client("n1").do("RemoveFromRoom", identity="alice", **LOBBY)
    cluster.run(0.1)
    assert live.responses[-1].subscribe.HasField("left")
    assert list(waiting(bob)) == ["bob", "carol"]
    assert carol.do("ConfigureRoom", history="shared", **LOBBY).history == "shared"


def test_a_room_with_nothing_in_it_leaves_the_list_and_its_seqs_go_on(team):
    cluster, alice, bob, carol = team

    def listed():
        return [each.name for each in alice.do("ListRooms").rooms]

    for n in range(200):
        alice.start("Join", room=f"r{n}")
        left = alice.start("Leave", room=f"r{n}")
    left.result()
    assert listed() == ["lobby"]
    seq = alice.say("last").result().seq
    for client in alice, bob, carol:
        client.do("Leave", **LOBBY)
    assert listed() == ["lobby"]
    cluster.client("n1").call("settings", set={"room-retain-seconds": 1}).result()
    cluster.run(2)
    assert listed() == []
    assert alice.say("next", ["bob"]).result().seq == seq + 1
    assert listed() == ["lobby"]
