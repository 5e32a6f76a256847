"""What an operation on a room costs, in SQLite's steps, beside little and beside much."""

import pytest

from raftcast.core.errors import Forbidden

LOBBY = {"room": "lobby"}
ROOT = "r" * 40


@pytest.fixture
def cluster(simulate):
    return simulate(size=1)


def steps_of(cluster, action):
    store, steps = cluster["n1"].store, []
    store.commit()
    store.db.set_progress_handler(lambda: bool(steps.append(1)), 1)
    action()
    store.db.set_progress_handler(None, 1)
    return len(steps)


def say_many(client, count, to=None):
    return [call.result().seq for call in [client.say(n, to) for n in range(count)]]


@pytest.mark.parametrize("is_stuck", [False, True])
def test_acknowledging_alone_does_not_go_through_ones_own_broadcasts(cluster, is_stuck):
    lead, worker = cluster.client("n1", "lead"), cluster.client("n1", "worker")
    for client in lead, worker:
        client.do("Join", **LOBBY)
    say_many(lead, 1000)
    first, *seqs = say_many(worker, 4, ["lead"])
    say_many(lead, 1000)
    if not is_stuck:
        lead.do("Ack", seq=first, only=True, **LOBBY)
    lead.do("Ack", seq=seqs[0], only=True, **LOBBY)
    assert steps_of(cluster, lambda: lead.do("Ack", seq=seqs[1], only=True, **LOBBY)) < 1500
    waiting = lead.do("Peek", waiting=True, after_seq=0, **LOBBY).envelopes
    assert [each.seq for each in waiting] == [first] * is_stuck + [seqs[2]]


def test_an_ordinary_acknowledgement_moves_up_over_those_acknowledged_alone(cluster):
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    stuck, *seqs = say_many(alice, 6, ["bob"])
    for seq in seqs:
        bob.do("Ack", seq=seq, only=True, **LOBBY)
    bob.do("Ack", seq=stuck, **LOBBY)
    rooms = cluster.members["n1"].node.broker.rooms
    assert (rooms.waiting(), rooms.active_rooms("bob", rooms.direct_serial)) == (0, [])


def test_leaving_again_does_not_go_through_what_was_acknowledged_alone(cluster):
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    stuck, *seqs = say_many(alice, 300, ["bob"])
    for call in [bob.start("Ack", seq=seq, only=True, **LOBBY) for seq in seqs]:
        call.result()
    bob.do("Join", **LOBBY)
    assert steps_of(cluster, lambda: bob.do("Leave", **LOBBY)) < 1500
    waiting = bob.do("Peek", waiting=True, after_seq=0, **LOBBY).envelopes
    assert [each.seq for each in waiting] == [stuck]


def test_what_waits_is_read_without_going_through_others_messages(cluster):
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    say_many(alice, 1000, ["carol"])
    seqs = say_many(alice, 5, ["bob"])
    bob.do("Ack", seq=seqs[1], only=True, **LOBBY)
    pages = []

    def read(after):
        pages.append(bob.do("Peek", waiting=True, after_seq=after, limit=2, **LOBBY))

    assert steps_of(cluster, lambda: read(0)) < 1500
    read(pages[0].next_after_seq)
    assert [[e.seq for e in page.envelopes] for page in pages] == [[seqs[0], seqs[2]], seqs[3:]]
    assert not pages[1].next_after_seq


def test_the_first_member_is_found_without_going_through_the_members(simulate):
    cluster = simulate(size=1, root_token=ROOT)
    admin, broker = cluster.client("n1"), cluster.members["n1"].node.broker
    late = cluster.client("n1", admin.do("CreateToken", identity="z", grants=["room:*"]).secret)
    for n in range(1000):  # As at format 1, which records no first member.
        broker.membership.join(broker.rooms.member("lobby", f"m{n}"), may_be_first=False)
    admin.say("before the last has joined").result()
    late.do("Join", **LOBBY)

    def configure():
        with pytest.raises(Forbidden):
            late.do("ConfigureRoom", history="shared", **LOBBY)

    assert steps_of(cluster, configure) < 1500


def test_a_step_of_log_time_does_not_go_through_leases_or_tasks_that_are_not_due(cluster):
    client = cluster.client("n1")
    for n in range(1000):
        client.start("Lock", name="deploy", ttl_ms=60_000, wait=True)
        sent = client.say(n, queue="review", delay_ms=60_000 * (n % 2))
    sent.result()
    cluster.run(1)
    client.do("TakeTask", queue="review", ttl_ms=2000, **LOBBY)
    client.say("soon", queue="review", delay_ms=1000).result()
    assert steps_of(cluster, lambda: cluster.run(3.5)) < 4000
    assert client.do("ListQueues", **LOBBY).queues[0].waiting == 501


def test_rooms_are_listed_without_going_through_those_out_of_use(cluster):
    client = cluster.client("n1")
    for n in range(1000):
        client.start("Join", room=f"a{n}")
        client.start("Leave", room=f"a{n}")
    client.do("Join", **LOBBY)
    assert steps_of(cluster, lambda: client.do("ListRooms")) < 1500
