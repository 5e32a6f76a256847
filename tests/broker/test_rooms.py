"""Rooms on the simulated cluster."""

import math

import pytest

from raftcast.broker import rooms
from raftcast.broker.auto_acks import AutoAcks
from raftcast.core import limits
from raftcast.core.errors import Conflict, LimitExceeded
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import Request

from support.sim import EAGER_COMPACTION


@pytest.fixture
def cluster(simulate):
    return simulate(1)


def join(cluster, *names):
    for name in names:
        client = cluster.client("n1", token=name)
        client.subscribe()
        client.session.close()


def backlog(cluster, name, node="n1", **fields):
    inbox = cluster.client(node, token=name).subscribe(**fields)
    cluster.run(0.1)
    return inbox


def say_all(client, payloads, **fields):
    for call in [client.say(payload, **fields) for payload in payloads]:
        call.result()


def configure(cluster, **values):
    changes = {name.replace("_", "-"): value for name, value in values.items()}
    cluster.client("n1").call("settings", set=changes).result()


def test_a_broadcast_is_owed_only_to_those_who_had_joined(cluster):
    alice = cluster.client("n1", token="alice")
    assert alice.say("to an empty room").result().status == "no_recipients"
    join(cluster, "bob")
    alice.say("early").result()
    join(cluster, "carol")
    alice.say("late").result()
    assert backlog(cluster, "bob").payloads == ["early", "late"]
    assert backlog(cluster, "carol", after_seq=0).payloads == ["late"]


def test_a_key_used_for_another_message_is_a_conflict(cluster):
    alice = cluster.client("n1", token="alice")
    alice.say("one", to=["bob"], idempotency_key="k").result()
    for other in (
        alice.say("two", to=["bob"], idempotency_key="k"),
        alice.say("one", idempotency_key="k"),
    ):
        with pytest.raises(Conflict):
            other.result()


@pytest.mark.parametrize("committed", [False, True])
def test_a_retry_across_a_dead_leader_and_a_snapshot_makes_one_message(simulate, committed):
    """Other systems have failed this: nats-io/nats-server#6415."""
    cluster = simulate(tuning=EAGER_COMPACTION)

    def send(node):
        return cluster.client(node, token="alice").say("once", to=["bob"], idempotency_key="k")

    before = cluster["n1"].journal.last.number
    send("n1")
    cluster.run_until(lambda: cluster["n2" if committed else "n1"].journal.last.number > before)
    cluster.kill("n1", power_cut=True)
    assert send("n2").result().status == ("duplicate" if committed else "accepted")
    for number in range(30):
        cluster.client("n2").publish({"a": number}).result()
    cluster.start("n1")
    cluster.settle()
    assert cluster["n1"].snapshots_installed == 1
    assert (send("n1").result().status, backlog(cluster, "bob").payloads) == ("duplicate", ["once"])


def test_a_trace_has_a_budget_over_all_rooms_which_comes_back_in_ten_minutes(cluster):
    alice = cluster.client("n1", token="alice")
    say_all(alice, range(limits.MAX_TRACE_MESSAGES), to=["bob"], trace_id="t")
    assert (
        alice.say(0, to=["bob"], trace_id="t", room_id="other").result().status == "dropped_trace"
    )
    assert alice.say(0, to=["bob"], trace_id="u").result().status == "accepted"
    cluster.run(601)
    assert cluster.tables("n1")["traces"] == []
    assert alice.say(0, to=["bob"], trace_id="t").result().status == "accepted"


def test_online_only_reaches_current_subscribers_in_order_and_is_not_stored(cluster):
    join(cluster, "carol")
    alice, bob = cluster.client("n1", token="alice"), cluster.client("n1", token="bob").subscribe()
    alice.say("stored 1")
    alice.say("fleeting", delivery_mode="online_only")
    alice.say("stored 2").result()
    carol = backlog(cluster, "carol")
    assert bob.payloads == ["stored 1", "fleeting", "stored 2"]
    assert (carol.payloads, carol.gaps) == (["stored 1", "stored 2"], [])
    assert len(cluster.tables("n1")["messages"]) == 2


def test_a_resume_is_told_of_online_only_messages_for_it_and_of_no_others(cluster):
    join(cluster, "alice", "bob", "carol")
    cluster.client("n1", token="alice").say("typing", delivery_mode="online_only").result()
    cluster.client("n1", token="alice").say(
        "psst", to=["bob"], delivery_mode="online_only"
    ).result()
    gaps = {name: backlog(cluster, name, after_seq=0).gaps for name in ("alice", "bob", "carol")}
    assert gaps == {"alice": [], "bob": [("online_only", 2)], "carol": [("online_only", 1)]}


def test_a_stalled_subscriber_loses_only_online_only_messages_and_is_told(cluster, monkeypatch):
    monkeypatch.setattr(limits, "RECENT_MESSAGES", 10)
    alice, bob = cluster.client("n1", token="alice"), cluster.client("n1", token="bob", credit=1)
    inbox = bob.subscribe()
    alice.say("fleeting", delivery_mode="online_only")
    say_all(alice, range(2000))
    alice.say("still in memory", delivery_mode="online_only")
    cluster.run(20)
    inbox.grant(10**9)
    cluster.run(0.1)
    assert (inbox.payloads, inbox.gaps) == ([*range(2000), "still in memory"], [("online_only", 1)])


def test_subscribers_catch_up_from_a_snapshot_new_rooms_and_leaves_included(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    bob, leaver = cluster.client("n3", token="bob"), cluster.client("n3", token="carol").subscribe()
    one, everything = bob.subscribe(), bob.subscribe(room=None)
    cluster.isolate("n3")
    alice = cluster.client("n1", token="alice")
    alice.say("fleeting", delivery_mode="online_only")
    cluster.client("n1", token="carol").call("leave", room="lobby")
    for number in range(30):
        alice.say(number).result()
    alice.say("elsewhere", room_id="new", to=["bob"]).result()
    cluster.heal()
    cluster.run(0.5)
    assert cluster["n3"].snapshots_installed == 1
    assert (one.payloads, one.gaps) == (list(range(30)), [("online_only", 1)])
    assert sorted(everything.payloads, key=str) == sorted([*range(30), "elsewhere"], key=str)
    assert leaver.responses[-1].subscribe.HasField("left")


def test_retention_tells_only_those_who_lost_something(cluster):
    join(cluster, "alice", "reader", "absent")
    configure(cluster, room_retain=2)
    alice = cluster.client("n1", token="alice")
    alice.say("broadcast").result()
    cluster.client("n1", token="reader").call("ack", room="lobby", seq=1)
    join(cluster, "latecomer")
    alice.say("direct", to=["stranger"])
    say_all(alice, ["kept 1", "kept 2"], to=["other"])
    names = "alice", "reader", "absent", "latecomer", "stranger"
    gaps = {name: backlog(cluster, name).gaps for name in names}
    assert gaps == {name: [] for name in names} | {
        "absent": [("retention", 1)],
        "stranger": [("retention", 2)],
    }


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({"room_retain_bytes": 2500}, 2), ({"room_retain_seconds": 5}, 0), ({"room_retain": 1}, 1)],
)
def test_each_retention_setting_also_prunes_a_quiet_room(cluster, setting, kept):
    say_all(cluster.client("n1", token="alice"), ["x" * 1000] * 5, to=["bob"])
    configure(cluster, **setting)
    cluster.run(6)
    inbox = backlog(cluster, "bob")
    assert (len(inbox.payloads), inbox.gaps) == (kept, [("retention", 5 - kept)])
    assert len(cluster.tables("n1")["directs"]) == kept


def test_a_live_subscriber_loses_nothing_to_a_burst_beyond_retention(cluster):
    configure(cluster, room_retain=2)
    inbox = cluster.client("n1", token="bob").subscribe()
    say_all(cluster.client("n1", token="alice"), range(100))
    cluster.run(0.1)
    assert (inbox.payloads, inbox.gaps) == (list(range(100)), [])


def test_a_gap_for_online_only_messages_comes_in_its_place(cluster):
    alice = cluster.client("n1", token="alice")
    for mode in ("", "online_only", ""):
        alice.say(mode, to=["bob"], delivery_mode=mode).result()
    notices = [
        r.subscribe.WhichOneof("kind") for r in backlog(cluster, "bob", after_seq=0).responses
    ]
    assert notices == ["subscribed", "messages", "gap", "messages"]


def test_a_room_with_nothing_owed_is_not_followed_and_is_found_again_without_its_past(cluster):
    alice, bob = cluster.client("n1", token="alice"), cluster.client("n1", token="bob")
    alice.say("old", to=["bob"]).result()
    bob.call("ack", room="lobby", seq=1).result()
    live = backlog(cluster, "bob", room=None)
    opening = live.responses[0].subscribe.subscribed
    assert opening.after_seqs == {}
    bob.subscribe()
    bob.call("leave", room="lobby").result()
    alice.say("new", to=["bob"]).result()
    bob.call("ack", room="lobby", seq=2).result()
    resume = {"room": None, "epoch": opening.epoch}
    assert backlog(cluster, "bob", resume_mark=opening.resume_mark, **resume).payloads == ["new"]
    assert backlog(cluster, "bob", **resume).payloads == []
    assert live.payloads == ["new"]


def test_a_node_stops_at_its_limit_of_followed_rooms(simulate):
    cluster = simulate(1, shares={"rooms": 5})
    for room in "abc":
        cluster.client("n1").say("hello", room_id=room, to=["bob"]).result()
    first = backlog(cluster, "bob", room=None)
    with pytest.raises(LimitExceeded, match="5 rooms"):
        backlog(cluster, "bob", room=None)
    first.client.session.close()
    assert len(backlog(cluster, "bob", room=None).payloads) == 3


def test_a_frame_with_too_many_recipients_is_refused(cluster):
    envelope = {
        "room_id": "a",
        "idempotency_key": "k",
        "sender": {},
        "to": {"names": ["bob"] * 1000},
    }
    with pytest.raises(LimitExceeded, match="10,000 keys"):
        cluster.client("n1").send(*(Request(send={"envelope": envelope}) for _ in range(5)))


def steps_of_sqlite(cluster, action):
    steps = []
    cluster["n1"].store.db.set_progress_handler(lambda: bool(steps.append(1)), 1)
    action()
    cluster["n1"].store.db.set_progress_handler(None, 1)
    return len(steps)


def test_a_broadcast_takes_the_same_work_in_a_large_room(simulate):
    def work(members):
        cluster = simulate(1)
        for call in [
            cluster.client("n1", token=f"m{n}").call("subscribe", room="lobby")
            for n in range(members)
        ]:
            call.client.cluster.run_until(lambda call=call: call.done)
            call.client.session.close()
        cluster.run_until(lambda: cluster["n1"].store.log_time_ms > 1000)
        return steps_of_sqlite(cluster, lambda: cluster.client("n1").say("hello").result())

    assert work(500) == work(2)


def test_a_backlog_takes_the_same_work_beside_others_direct_messages(simulate):
    def work(others):
        cluster = simulate(1)
        alice = cluster.client("n1", token="alice")
        for number in range(3):
            say_all(alice, [0] * others, to=["carol"])
            alice.say(number, to=["bob"]).result()
        cluster.run_until(lambda: cluster["n1"].store.log_time_ms > 1000)
        return steps_of_sqlite(cluster, lambda: backlog(cluster, "bob"))

    assert work(500) == work(1)


def online(cluster, node="n1"):
    members = cluster.client(node).call("who", room="lobby").result().members
    return [member.id for member in members if member.online]


def connect(cluster, node, name):
    client = cluster.client(node, token=name)
    client.session.mark_online()
    client.subscribe()
    return client


def test_an_identity_is_online_until_its_last_connection_closes(simulate):
    cluster = simulate()
    connections = [connect(cluster, node, "bob") for node in ("n2", "n2", "n3")]
    cluster.run(30)
    for connection in connections:
        assert online(cluster) == ["bob"]
        connection.session.close()
        cluster.run(0.01)
    assert online(cluster) == []


@pytest.mark.parametrize("seed", range(5))
def test_a_frozen_leaders_connections_stop_counting_within_10_s(simulate, seed):
    cluster = simulate(seed=seed)
    connect(cluster, "n1", "bob")
    connect(cluster, "n2", "carol")
    cluster.run(2 + seed * 0.4)
    cluster.members["n1"].paused = True
    cluster.run(9.9)
    assert online(cluster, "n3") == ["carol"]


def test_a_lost_presence_report_is_made_good(simulate):
    cluster = simulate()
    bob = connect(cluster, "n2", "bob")
    connect(cluster, "n2", "carol")
    cluster.network.held.add(("n2", "n1"))
    bob.session.close()
    cluster.run(0.01)
    cluster.cut("n1", "n2")
    cluster.heal()
    cluster.run(2.5)
    assert online(cluster) == ["carol"]


def test_many_acknowledgements_at_once_count_as_they_do_one_by_one(simulate):
    seqs = {"alice": 3, "bob": 3, "carol": 3, "dave": 1, "erin": 99}
    tables = []
    for at_once in (False, True):
        cluster = simulate(1)
        clients = {name: cluster.client("n1", name) for name in seqs}
        for client in clients.values():
            client.subscribe()
        for sender in ("alice", "bob", "erin", "alice"):
            clients[sender].say("hello").result()
        if at_once:
            seats = [{"room": "lobby", "identity": name, "seq": seq} for name, seq in seqs.items()]
            command = Command(auto_acks={"seats": seats}).SerializeToString()
            cluster["n1"].propose([command], lambda outcomes: None)
        else:
            for name, seq in seqs.items():
                clients[name].call("ack", room="lobby", seq=seq)
        cluster.run(0.01)
        assert cluster.members["n1"].node.broker.audience.rooms.waiting() == 8
        tables.append([cluster.tables("n1")[name] for name in ("broadcasts", "members")])
    assert tables[0] == tables[1]
    assert [next_for for *_, next_for in tables[0][0]] == [1, 1, 0, 3]


def test_an_automatic_acknowledgement_that_fails_is_made_again(simulate):
    cluster = simulate()
    cluster.client("n1", token="alice").say("hello", to=["bob"]).result()
    cluster.isolate("n2")
    cluster.members["n2"].node.auto_acks.add("lobby", "bob", 1)
    cluster.run(10)
    cluster.heal()
    cluster.run(1)
    assert backlog(cluster, "bob").payloads == []


def test_a_run_that_members_share_goes_to_no_sender_latecomer_or_outsider(simulate):
    cluster = simulate(1)
    clients = {name: cluster.client("n1", name) for name in ("bob", "alice", "carol", "dave")}
    heard = {name: clients[name].subscribe() for name in ("bob", "alice")}
    heard["dave"] = clients["dave"].subscribe(no_join=True)
    clients["alice"].say("one").result()
    cluster.run(0.01)
    heard["carol"] = clients["carol"].subscribe(after_seq=0)
    cluster.run(0.01)
    payloads = {name: call.payloads for name, call in heard.items()}
    assert payloads == {"bob": ["one"], "alice": [], "carol": [], "dave": []}


@pytest.mark.parametrize(("crowd_seconds", "wait_seconds"), [(0.6, 0.75), (math.inf, 2)])
def test_automatic_acknowledgements_let_a_crowd_pass_but_not_for_ever(
    simulate, crowd_seconds, wait_seconds
):
    cluster = simulate(1)
    clock, proposed_after = cluster.members["n1"].node.clock, []
    started = clock.now()
    acks = AutoAcks(
        lambda commands, done: proposed_after.append(clock.now() - started),
        clock,
        lambda: clock.now() - started < crowd_seconds,
    )
    acks.add("lobby", "bob", 1)
    acks.add("lobby", "carol", 1)
    cluster.run(5)
    assert proposed_after == [pytest.approx(wait_seconds, abs=0.01)]


@pytest.mark.parametrize("kind", ["ack", "leave"])
def test_giving_up_a_backlog_takes_the_same_work_however_long_it_is(simulate, kind):
    def work(messages):
        cluster = simulate(1)
        alice, bob = (cluster.client("n1", name) for name in ("alice", "bob"))
        bob.subscribe(backlog_only=True)
        for call in [alice.say(number) for number in range(messages)]:
            call.result()
        cluster["n1"].store.commit()  # Or writing the newest messages would count as its work.
        fields = {"seq": messages} if kind == "ack" else {}
        steps = steps_of_sqlite(cluster, lambda: bob.call(kind, room="lobby", **fields).result())
        assert cluster.members["n1"].node.broker.audience.rooms.waiting() == 0
        return steps

    assert work(2000) == work(2)


def test_only_those_who_had_yet_to_read_a_pruned_broadcast_have_lost_it(simulate):
    cluster = simulate(1)
    alice, bob, carol = (cluster.client("n1", name) for name in ("alice", "bob", "carol"))
    for client in (alice, bob, carol):
        client.subscribe(backlog_only=True)
    for number in range(5):
        alice.say(number).result()
    bob.call("ack", room="lobby", seq=3).result()
    carol.call("ack", room="lobby", seq=2).result()
    alice.call("settings", set={"room-retain": 1}).result()
    broker = cluster.members["n1"].node.broker
    assert (broker.outcomes["retention"], broker.audience.rooms.waiting()) == (2, 2)
    carol.call("leave", room="lobby").result()
    assert broker.audience.rooms.waiting() == 1


def test_a_backlog_and_a_peek_join_the_saved_messages_to_the_unsaved(cluster):
    join(cluster, "bob")
    alice = cluster.client("n1", "alice")
    say_all(alice, [1, 2])
    cluster["n1"].store.commit()
    say_all(alice, [3])
    say_all(alice, [4], to=["bob"])
    say_all(alice, [5], to=["carol"])
    say_all(cluster.client("n1", "bob"), [6], to=["carol"])
    say_all(alice, [7])
    assert cluster["n1"].store.db.execute("SELECT count(*) FROM messages").get == 2

    peeked = cluster.client("n1", "bob").call("peek", room="lobby", before_seq=7).result()
    assert [envelope.seq for envelope in peeked.envelopes] == [6, 4, 3, 2, 1]
    assert backlog(cluster, "bob").payloads == [1, 2, 3, 4, 7]


def test_a_subscription_outlives_the_cached_rows_of_its_room_and_member(cluster, monkeypatch):
    monkeypatch.setattr(rooms, "_CACHED_ROWS", 2)
    alice, bob = (cluster.client("n1", name) for name in ("alice", "bob"))
    inbox = bob.subscribe()
    for number in range(3):
        cluster["n1"].store.commit()
        for other in "abc":
            alice.say(0, room_id=other).result()
        say_all(alice, [number])
    cluster.run(0.1)
    assert inbox.payloads == [0, 1, 2]
    bob.call("leave", room="lobby").result()
    cluster.run(0.1)
    assert inbox.responses[-1].subscribe.HasField("left")
