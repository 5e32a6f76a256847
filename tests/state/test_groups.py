"""Writes that share a command have the same effect as they would one by one."""

import random

import pytest

from raftcast.core import limits
from raftcast.core.errors import Forbidden, LimitExceeded, Unauthenticated
from raftcast.core.serials import serial_key
from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.log_pb2 import Batch, Command
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import Change

from support.real import ROOT_TOKEN
from support.sim_client import publish_request

CLIENT = f"rcs1-{'ab' * 12}-"
SECRET = f"rct_{'s' * 43}"


def send_request(room, key, **fields):
    envelope = {"room_id": room, "idempotency_key": key, "sender": {}, "payload": "1", "hop": 3}
    return Request(send={"envelope": envelope | {"timestamp": 1} | fields})


def random_requests(rng):
    for serial in range(1, 301):
        key = serial_key(CLIENT, serial)
        if serial // 30 % 2:
            room = rng.choice(["lobby", "lobby", "own", "empty"])
            fields = rng.choice([{}, {}, {"hop": 1}, {"hop": 0}, {"kind": "k"}, {"payload": "{"}])
            yield send_request(room, key, **fields)
        else:
            keys = rng.sample(["a", "b", "ключ", "d", "e"], rng.randint(0, 3))
            values = {each: "é" * rng.randrange(30) for each in keys}
            fields = rng.choice([{}, {}, {}, {"comment": "why"}, {"delete": ["a"]}])
            yield publish_request(values, branch=rng.choice("xy"), idempotency_key=key, **fields)


def has_groups(cluster):
    batches = [Batch.FromString(entry.payload) for entry in cluster["n1"].journal.entries]
    return any(Command.FromString(c).HasField("group") for b in batches for c in b.commands)


def outcome(simulate, seed, confirmed_below):
    cluster = simulate(1)
    client = cluster.client("n1")
    client.call("settings", set={"version-retain": 20, "room-retain": 15}).result()
    client.subscribe("own")
    heard = cluster.client("n1", "bob").subscribe()
    requests = list(random_requests(random.Random(seed)))
    for request in requests:
        request.confirmed_below = confirmed_below
    calls = client.send(*requests)
    cluster.run(0.1)
    assert has_groups(cluster) == bool(confirmed_below)
    for response in (c.responses[0] for c in calls if c.responses[0].HasField("publish")):
        response.publish.ClearField("epoch")
    tables = cluster.tables("n1")
    changes = [Change.FromString(change) for _, _, change in tables["versions"]]
    envelopes = [*heard.envelopes, *(Envelope.FromString(row[3]) for row in tables["messages"])]
    for change in changes:
        change.ClearField("time_ms")
    for envelope in envelopes:
        envelope.ClearField("trace_id")
        envelope.ClearField("message_id")
    rest = [tables[name] for name in ("documents", "content", "positions", "rooms", "broadcasts")]
    return [call.responses for call in calls], changes, envelopes, rest


@pytest.mark.parametrize("seed", range(3))
def test_a_group_has_the_effect_of_its_writes_one_by_one(simulate, monkeypatch, seed):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_KEYS", 4)
    grouped = outcome(simulate, seed, confirmed_below=1)
    assert grouped == outcome(simulate, seed, confirmed_below=0)
    assert any(r.error.code == LimitExceeded.code for (r,) in grouped[0])


def grouped(client, *requests):
    for request in requests:
        request.confirmed_below = 1
    calls = client.send(*requests)
    client.cluster.run(0.1)
    return [type(call.error) if call.error else None for call in calls]


def publish(serial, branch):
    return publish_request({"a": 1}, branch=branch, idempotency_key=serial_key(CLIENT, serial))


@pytest.fixture
def cluster(simulate):
    cluster = simulate(root_token=ROOT_TOKEN)
    fields = {"grants": ["write:shop/prod", "room:lobby"], "secret": SECRET}
    rate = {"messages": 2, "period_ms": 60_000}
    cluster.client("n1").call("create_token", identity="alice", send_rate=rate, **fields).result()
    cluster.client("n1").subscribe()
    cluster.settle()
    return cluster


def test_each_write_of_a_group_needs_its_own_grant_and_keeps_to_the_rate(cluster):
    alice = cluster.client("n2", SECRET)
    writes = publish(1, "prod"), publish(2, "test"), publish(3, "prod")
    assert grouped(alice, *writes) == [None, Forbidden, None]
    rooms = enumerate(["lobby", "secret", "lobby", "lobby"], 4)
    sends = [send_request(room, serial_key(CLIENT, serial)) for serial, room in rooms]
    assert grouped(alice, *sends) == [None, Forbidden, None, LimitExceeded]
    assert has_groups(cluster)


def test_a_group_behind_a_revocation_is_refused_whole(cluster):
    alice, root = cluster.client("n2", SECRET), cluster.client("n1")
    (token,) = root.call("list_tokens").result().tokens
    cluster.network.held.add(("n1", "n2"))
    root.call("revoke_token", id=token.id).result()
    requests = [publish(serial, "prod") for serial in (1, 2)]
    assert grouped(alice, *requests) == [None, None]  # Not answered yet.
    cluster.heal()
    assert cluster.agreed_content() == {}
    assert has_groups(cluster)
    assert isinstance(alice.error, Unauthenticated)
