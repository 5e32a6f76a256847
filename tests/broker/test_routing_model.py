"""Random use of two rooms on three nodes, against a model of a few lines."""

import random
from collections import defaultdict

import pytest

from raftcast.core import limits

from support.sim import EAGER_COMPACTION

NAMES, ROOMS = ["a", "b", "c", "d"], ["lobby", "ops"]


class Model:
    def __init__(self):
        self.members = defaultdict(set)
        self.unacknowledged = defaultdict(list)  # (room, name) -> [(number, is_direct)]

    def send(self, room, sender, to, number, is_stored):
        recipients = (self.members[room] if to is None else set(to)) - {sender}
        for name in recipients if is_stored else ():
            self.unacknowledged[room, name].append((number, to is not None))
        return recipients

    def leave(self, room, name):
        self.members[room].discard(name)
        self.unacknowledged[room, name] = [m for m in self.unacknowledged[room, name] if m[1]]

    def acknowledge(self, room, name, number):
        self.unacknowledged[room, name] = [
            m for m in self.unacknowledged[room, name] if m[0] > number
        ]


class Subscription:
    def __init__(self, cluster, model, node, name, room):
        self.name, self.room, self.is_open = name, room, True
        self.call = cluster.client(node, token=name).subscribe(room=room)
        self.expected = {
            r: [n for n, _ in model.unacknowledged[r, name]] if self.covers(r) else []
            for r in ROOMS
        }

    def covers(self, room):
        return self.is_open and self.room in (None, room)

    def received(self, room):
        return [envelope for envelope in self.call.envelopes if envelope.room_id == room]


@pytest.mark.parametrize("seed", range(15))
def test_every_subscription_gets_exactly_what_the_model_says(simulate, monkeypatch, seed):
    monkeypatch.setattr(limits, "RECENT_MESSAGES", [1, 3, 1000][seed % 3])
    cluster, rng, model, subscriptions = (
        simulate(seed=seed, tuning=EAGER_COMPACTION),
        random.Random(seed),
        Model(),
        [],
    )
    for number in range(80):
        name, room, node = rng.choice(NAMES), rng.choice(ROOMS), rng.choice(cluster.names)
        client = cluster.client(node, token=name)
        mine = [s for s in subscriptions if s.name == name and s.covers(room)]
        match rng.choice(
            ["send"] * 4 + ["join", "join", "follow all", "close", "ack", "ack", "leave"]
        ):
            case "send":
                to = rng.choice([None, None, rng.sample(NAMES, rng.randrange(3))])
                mode = rng.choice(["online_only", "", "", ""])
                status = client.say(number, room_id=room, to=to, delivery_mode=mode).result().status
                recipients = model.send(room, name, to, number, is_stored=not mode)
                assert status == ("accepted" if recipients else "no_recipients")
                for subscription in subscriptions:
                    if subscription.name in recipients and subscription.covers(room):
                        subscription.expected[room].append(number)
            case "join":
                model.members[room].add(name)
                subscriptions.append(Subscription(cluster, model, node, name, room))
            case "follow all":
                subscriptions.append(Subscription(cluster, model, node, name, None))
            case "close" if mine:
                mine[0].call.client.session.close()
                mine[0].is_open = False
            case "ack" if mine and mine[0].received(room):
                envelope = rng.choice(mine[0].received(room))
                client.call("ack", room=room, seq=envelope.seq).result()
                model.acknowledge(room, name, int(envelope.payload))
            case "leave":
                client.call("leave", room=room).result()
                model.leave(room, name)
                for subscription in mine:
                    subscription.is_open = subscription.room is None
        cluster.run(0.01)

    for subscription in subscriptions:
        received = {
            r: [int(envelope.payload) for envelope in subscription.received(r)] for r in ROOMS
        }
        assert (received, subscription.call.gaps) == (subscription.expected, [])
    waiting = sum(map(len, model.unacknowledged.values()))
    assert cluster.members["n2"].node.broker.audience.rooms.waiting() == waiting
    cluster.restart("n3", power_cut=True)
    assert cluster.agreed_content() == {}
