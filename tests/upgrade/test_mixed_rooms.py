"""What agents use of format 2, during and after an upgrade."""

import pytest

from raftcast.core.errors import Forbidden, ValidationError

from support.real import ROOT_TOKEN
from support.sim_agents import LATER_CALLS

pytestmark = pytest.mark.long


def upgrade(cluster, *names):
    for name in names:
        cluster.upgrade(name)
        cluster.settle()


def assert_equal_tables(cluster):
    first, *others = cluster.settled_tables().values()
    assert all(tables == first for tables in others)


def test_each_later_call_names_the_nodes_to_upgrade(simulate):
    cluster = simulate(5, old=["n3", "n5"])
    client = cluster.client("n2")
    for method, fields in LATER_CALLS:
        with pytest.raises(ValidationError, match=rf"{method} needs format 2.*: upgrade n3, n5$"):
            client.do(method, **fields)
    assert_equal_tables(cluster)


@pytest.mark.parametrize("leader", ["old", "new"])
def test_replies_work_through_old_and_new_nodes_and_across_the_switch(simulate, leader):
    cluster = simulate(old=[old := "n1" if leader == "old" else "n3"])
    inboxes = {node: cluster.client(node, f"at-{node}").subscribe() for node in cluster.names}
    question = cluster.client("n2", "alice").say("well?").result().seq
    for node in cluster.names:
        reply_to = 0 if node == old else question  # As the SDK sends it.
        cluster.client(node, "bob").say(node, reply_to=reply_to, idempotency_key=node).result()
    cluster.settle()
    cluster.run(0.1)
    for inbox in inboxes.values():
        assert inbox.payloads == ["well?", *cluster.names]

    upgrade(cluster, old)
    assert_equal_tables(cluster)
    bob = cluster.client("n2", "bob")
    for node in cluster.names:
        assert bob.say(node, reply_to=question, idempotency_key=node).result().status == "duplicate"
    reply = bob.say("now", ["alice"], reply_to=question).result()
    answer = cluster.client(old, "alice").do("WaitForAnswer", room="lobby", seq=question).answer
    assert (answer.seq, answer.reply_to) == (reply.seq, question)


def test_nodes_that_migrate_at_different_points_agree_and_serve_the_later_calls(simulate):
    cluster = simulate(old=["n1", "n2", "n3"])
    for number, node in enumerate(["n3", "n1", "n2"]):
        early, late, leaver = (cluster.client(node, name) for name in ("zoe", "amy", "gone"))
        room, emptied = f"room{number}", f"emptied{number}"
        for each in (room, emptied):
            leaver.subscribe(each)
        early.subscribe(room)
        leaver.say("before amy", room_id=room).result()
        late.subscribe(room)
        leaver.say("for all", room_id=room).result()
        leaver.say("for amy", ["amy"], room_id=room).result()
        for each in (room, emptied):
            leaver.call("leave", room=each).result()
        early.call("ack", room=room, seq=1).result()
        cluster.run(2.5)  # Each node reports who is online.
        upgrade(cluster, node)
    assert_equal_tables(cluster)

    for node, room in zip(cluster.names, rooms := ["room0", "room1", "room2"], strict=True):
        zoe, amy, new = (cluster.client(node, name) for name in ("zoe", "amy", "new"))
        assert [each.name for each in new.do("ListRooms").rooms] == rooms
        members = new.do("Who", room=room, details=True).members
        assert [(each.id, each.waiting) for each in members] == [("amy", 2), ("zoe", 1)]
        amy.do("Ack", room=room, seq=3, only=True)
        assert [e.seq for e in amy.do("Peek", room=room, waiting=True).envelopes] == [2]
        readers = zoe.do("ReadBy", room=room, seq=1).recipients
        assert [(each.id, each.acknowledged) for each in readers] == [("zoe", True)]
        seq = zoe.say("job", room_id=room, queue="q").result().seq
        claim = amy.do("TakeTask", room=room, queue="q", ttl_ms=2000)
        amy.do("FinishTask", room=room, lease=claim.lease)
        assert zoe.do("WaitForAnswer", room=room, seq=seq).answer.outcome == "done"
    assert_equal_tables(cluster)


def test_the_first_member_of_a_migrated_room_is_whoever_has_been_there_longest(simulate):
    cluster = simulate(old=["n1", "n2", "n3"], root_token=ROOT_TOKEN)
    tokens = {
        name: cluster.client("n1")
        .call("create_token", identity=name, grants=["room:*"])
        .result()
        .secret
        for name in ("zoe", "amy", "new")
    }
    cluster.client("n1", tokens["zoe"]).subscribe()
    cluster.client("n1").say("before amy").result()
    upgrade(cluster, "n3")
    cluster.client("n3", tokens["amy"]).subscribe()
    upgrade(cluster, "n1", "n2")
    zoe, amy, new = (cluster.client("n2", token) for token in tokens.values())
    for other in (amy, new):
        with pytest.raises(Forbidden, match="only the first member"):
            other.do("ConfigureRoom", room="lobby", history="shared")
    zoe.do("ConfigureRoom", room="lobby", history="shared")
    seq = amy.say("since").result().seq
    assert [each.seq for each in new.do("Peek", room="lobby", after_seq=0).envelopes] == [seq]
    assert_equal_tables(cluster)


async def test_the_sdk_replies_through_either_release_and_names_what_to_upgrade(old_cluster):
    await old_cluster.upgrade("n1")
    async with old_cluster.client(token=ROOT_TOKEN) as root:
        alice, bob = [(await root.create_token(n, ["room:*"])).secret for n in ("alice", "bob")]
    for node in ("n1", "n2"):
        async with (
            old_cluster.client("n3", token=alice) as asker,
            old_cluster.client(node, token=bob) as replier,
            asker.subscribe(node) as answers,
            replier.subscribe(node) as questions,
        ):
            await asker.send(node, "well?")
            question = await anext(questions)
            for call in (
                question.reply("once", once=True),
                replier.ask(node, "and you?", to="alice"),
                replier.send(node, "job", queue="q"),
                replier.lease().__aenter__(),
                anext(await replier.work(node, "q").__aenter__()),
                replier.messages(node),
            ):
                with pytest.raises(ValidationError, match=r"needs format 2.*upgrade"):
                    await call
            await question.reply("yes")
            assert (await anext(answers)).payload == "yes"
