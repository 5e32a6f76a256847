"""A socket gets the same messages whether its group sends them or it reads by itself."""

import random
from types import SimpleNamespace

import pytest

from raftcast.core import limits
from raftcast.delivery.accounts import UNSENT_BYTES
from raftcast.delivery.table import DeliverySettings
from raftcast.server.http import socket_groups
from raftcast.server.http.socket_groups import GROUP_SOCKETS

from support.sim import EAGER_COMPACTION
from support.sim_socket import SimSocket


def subscribed(cluster, token, node="n2", **options):
    socket = SimSocket(cluster, node, token, **options)
    assert socket.ask("subscribe", topic="lobby")["type"] == "subscribed"
    return socket


def say(cluster, payload="hello", sender="alice", **fields):
    seq = cluster.client("n1", token=sender).say(payload, **fields).result().seq
    cluster.run(0.05)
    return seq


def waiting(cluster):
    return cluster.members["n1"].node.broker.rooms.waiting()


def delay_turns(cluster, node, seconds):
    """As in a large fan-out, so that more happens between a group's waking and its turn."""
    member = cluster.members[node]
    member.node.hub.pacer._clock = SimpleNamespace(
        now=member.now, call_later=lambda wait, then: member.call_later(wait + seconds(), then)
    )


def test_a_broadcast_costs_no_socket_a_turn_and_is_counted_and_acknowledged(simulate):
    cluster = simulate()
    sockets = [subscribed(cluster, f"member{n}") for n in range(2 * GROUP_SOCKETS + 1)]
    manual = subscribed(cluster, "manual", manual_ack=True)
    turns = [socket.turns for socket in sockets]
    first = say(cluster)
    say(cluster, to=["somebody else"])
    second = say(cluster)
    cluster.run(0.5)

    assert {(*socket.seqs,) for socket in [*sockets, manual]} == {(first, second)}
    assert [socket.turns for socket in sockets] == turns
    assert cluster.members["n2"].node.hub.table.events_sent["subscribe"] == 2 * len(sockets) + 2
    assert waiting(cluster) == 3
    assert manual.ask("ack", topic="lobby", seq=second)["type"] == "acked"
    cluster.run(0.05)
    assert waiting(cluster) == 1


def test_a_direct_message_keeps_its_place_among_broadcasts_that_wait_for_their_turn(simulate):
    cluster = simulate()
    bob, carol = subscribed(cluster, "bob"), subscribed(cluster, "carol")
    delay_turns(cluster, "n2", lambda: 1)
    seqs = [say(cluster), say(cluster, to=["bob"]), say(cluster), say(cluster, sender="carol")]
    cluster.run(3)
    assert (bob.seqs, carol.seqs) == (seqs, [seqs[0], seqs[2]])


def test_a_token_does_not_wait_for_all_the_sockets_of_one_that_shares_its_group(simulate):
    cluster = simulate()
    fleet = [subscribed(cluster, "fleet") for _ in range(4 * GROUP_SOCKETS + 1)]
    bob, before_bob = subscribed(cluster, "bob"), []
    bob.write = lambda _: before_bob.extend(socket for socket in fleet if socket.seqs)
    say(cluster)
    assert len(before_bob) == GROUP_SOCKETS + 1


def test_a_socket_that_stops_reading_is_sent_little_and_loses_nothing(simulate):
    cluster = simulate()
    stalled, reader = subscribed(cluster, "bob"), subscribed(cluster, "carol")
    stalled.stop_reading()
    writes = stalled.writes
    seqs = [say(cluster) for _ in range(10)]
    assert (stalled.writes - writes, reader.seqs, waiting(cluster)) == (2, seqs, 9)
    stalled.resume_reading()
    cluster.run(0.1)
    assert (stalled.seqs, waiting(cluster)) == (seqs, 0)


def test_a_stalled_socket_is_not_sent_a_message_by_the_group_of_each_of_its_rooms(simulate):
    cluster, rooms = simulate(), [f"room{number}" for number in range(10)]
    socket = SimSocket(cluster, "n2", "bob")
    for room in rooms:
        socket.ask("subscribe", topic=room)
    socket.stop_reading()
    delay_turns(cluster, "n2", lambda: 1)
    for room in rooms:
        say(cluster, room_id=room)
    cluster.run(3)
    assert waiting(cluster) == len(rooms) - 1


def test_a_token_past_its_share_is_sent_nothing_until_it_is_within_it(simulate):
    cluster = simulate()
    socket = subscribed(cluster, "bob")
    account = socket.session.account
    account.add(UNSENT_BYTES, excess := account.accounts.shares[UNSENT_BYTES] + 1)
    seq = say(cluster)
    assert socket.seqs == []
    account.release(UNSENT_BYTES, excess)
    cluster.run(0.05)
    assert socket.seqs == [seq]


def test_acks_wait_for_a_fan_out_to_many_sockets_even_if_they_are_few_groups(simulate):
    cluster = simulate()
    for number in range(3 * GROUP_SOCKETS):
        subscribed(cluster, f"member{number}")
    say(cluster)
    assert waiting(cluster) == 3 * GROUP_SOCKETS
    cluster.run(0.5)
    assert waiting(cluster) == 0


def test_groups_are_filled_again_when_their_members_talk(simulate):
    cluster, names = simulate(), [f"member{number}" for number in range(3 * GROUP_SOCKETS)]
    for name in names:
        subscribed(cluster, name)
    for name in random.Random(0).choices(names, k=100):
        say(cluster, sender=name)
    say(cluster)
    assert len(cluster.members["n2"].node.broker.audience.by_room["lobby"]) == 3


def test_members_take_over_from_a_group_that_cannot_make_its_frames(simulate, monkeypatch):
    cluster = simulate()
    socket = subscribed(cluster, "bob")
    monkeypatch.setattr(socket_groups, "room_frames", lambda _: 1 / 0)
    assert [say(cluster), say(cluster)] == socket.seqs


def test_a_closed_socket_is_sent_nothing_even_before_its_subscriptions_are_removed(simulate):
    cluster = simulate()
    socket = subscribed(cluster, "bob")
    socket.session.node.hub.budget.run = lambda *_: None  # Its share of the time never comes.
    socket.session.close()
    say(cluster)
    assert socket.session.connection.subscriptions
    assert (socket.seqs, waiting(cluster)) == ([], 1)


def test_a_member_that_leaves_elsewhere_is_told_and_its_group_is_freed(simulate):
    cluster = simulate()
    socket, _ = subscribed(cluster, "bob"), subscribed(cluster, "carol", "n3")
    cluster.client("n1", token="bob").call("leave", room="lobby").result()
    say(cluster)
    assert socket.frames[-1] == {"type": "unsubscribed", "topic": "lobby", "reason": "left"}
    node = cluster.members["n2"]
    assert (socket.seqs, node.node.broker.audience.by_room, node.socket_groups._vacancies) == (
        [],
        {},
        {},
    )


def test_a_group_catches_up_from_a_snapshot(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    socket = subscribed(cluster, "bob", "n3")
    seqs = [say(cluster)]
    cluster.isolate("n3")
    seqs += [cluster.client("n1", token="alice").say(n).result().seq for n in range(30)]
    cluster.heal()
    cluster.settle()
    seqs.append(say(cluster))
    assert (cluster["n3"].snapshots_installed, socket.seqs) == (1, seqs)


def test_keepalives_come_only_after_silence(simulate):
    cluster = simulate(delivery=DeliverySettings(keepalive_seconds=1))
    socket = subscribed(cluster, "bob")
    for _ in range(10):
        say(cluster)
        cluster.run(0.4)
    assert [frame["type"] for frame in socket.frames[-10:]] == ["event"] * 10
    cluster.run(1)
    assert socket.frames[-1]["type"] == "keepalive"
    assert say(cluster) == socket.seqs[-1] == len(socket.seqs)


@pytest.mark.parametrize("seed", range(12))
def test_every_socket_gets_its_messages_once_and_in_order(simulate, monkeypatch, seed):
    monkeypatch.setattr(limits, "RECENT_MESSAGES", remembered := [2, 1000][seed % 2])
    cluster, rng, sent = simulate(seed=seed), random.Random(seed), []
    names = [f"member{number}" for number in range(GROUP_SOCKETS + 4)]
    sockets = {name: subscribed(cluster, name) for name in names}
    delay_turns(cluster, "n2", lambda: rng.choice([0, 0, 0.002, 0.03]))
    for _ in range(200):
        socket = sockets[name := rng.choice(names)]
        match rng.choice(["send"] * 6 + ["again", "all", "not all", "stall", "read", "read"]):
            case "send":
                to = rng.choice([None, None, rng.sample(names, 2)])
                fields = rng.choice([{}, {}, {"delivery_mode": "online_only"}, {"queue": "q"}])
                if remembered < 1000 or to:
                    fields = {}
                client = cluster.client(rng.choice(cluster.names), token=name)
                call = client.say("x" * rng.choice([1] * 9 + [20_000]), to=to, **fields)
                sent.append((call, set() if "queue" in fields else set(to or names) - {name}))
            case "again":
                socket.put("subscribe", topic="lobby")
            case "all":
                socket.put("subscribe")
            case "not all":
                socket.put("unsubscribe")
            case "stall":
                socket.stop_reading()
            case "read":
                socket.resume_reading()
        cluster.run(rng.choice([0, 0.001, 0.02]))
    for socket in sockets.values():
        socket.resume_reading()
    cluster.run(3)

    for name, socket in sockets.items():
        expected = sorted(call.result().seq for call, recipients in sent if name in recipients)
        assert socket.seqs == expected
        assert not {"gap", "error"} & {frame["type"] for frame in socket.frames}
    assert sum(socket.writes - socket.turns for socket in sockets.values()) > 100
    assert waiting(cluster) == 0
