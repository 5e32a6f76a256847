"""Simulated nodes of the last release, beside today's."""

import logging
import random

import pytest

from raftcast.core.errors import FatalError, RaftcastError, Unavailable, ValidationError
from raftcast.protos.log_pb2 import Batch

from support.real import ROOT_TOKEN
from support.sim import EAGER_COMPACTION

pytestmark = pytest.mark.long


def formats_in_log(cluster, name):
    return {Batch.FromString(e.payload).format for e in cluster[name].journal.entries if e.payload}


def formats_in_status(cluster, name):
    nodes = cluster.client(name).call("status").result().nodes
    return [(node.active_format, node.highest_format) for node in nodes]


def test_all_write_format_1_until_the_last_node_is_upgraded(simulate):
    cluster = simulate(old=["n3"])
    for name in cluster.names:
        cluster.client(name).publish({name: 1}).result()
    cluster.kill("n3")
    cluster.restart("n2")
    cluster.run(5)
    assert formats_in_log(cluster, "n1") == {1}
    cluster.start("n3")
    cluster.settle()
    assert formats_in_status(cluster, "n2") == [(1, 2), (1, 2), (1, 1)]

    cluster.upgrade("n3")
    cluster.run(1)
    assert formats_in_log(cluster, "n3") == {1, 2}
    assert formats_in_status(cluster, "n2") == [(2, 2)] * 3
    cluster["n2"].store.commit()
    cluster.restart("n2")
    assert cluster["n2"].formats.active == 2  # Before it has heard or applied anything.
    cluster.run(1)
    cluster.kill(*cluster.names, power_cut=True)
    cluster.start("n1", "n2")
    cluster.settle()
    assert formats_in_status(cluster, "n2") == [(2, 2), (2, 2), (0, 0)]
    assert cluster.agreed_content() == {"n1": 1, "n2": 1, "n3": 1}


def test_a_serial_is_not_written_at_format_1_where_it_would_be_a_plain_key(simulate):
    cluster, key = simulate(old=["n3"]), f"rcs1-{'ab' * 12}-00000001"
    with pytest.raises(Unavailable, match="needs format 2"):
        cluster.client("n1").publish({"a": 1}, idempotency_key=key).result()
    cluster.upgrade("n3")
    cluster.run(1)
    assert cluster.client("n1").publish({"a": 1}, idempotency_key=key).result().version == 1


def test_the_last_release_refuses_a_migrated_folder(simulate):
    cluster = simulate(old=["n2", "n3"])
    cluster.upgrade("n3")
    cluster.old.add("n3")
    with pytest.raises(FatalError, match="the data folder has format 2"):
        cluster.restart("n3")


def leave_behind(cluster, name):
    cluster.kill(name)
    for number in range(30):
        cluster.client("n1").publish({"n": number}).result()
    cluster.start(name)


def test_a_new_node_migrates_an_old_leaders_snapshot(simulate):
    cluster = simulate(old=["n1", "n2"], tuning=EAGER_COMPACTION)
    cluster.client("n1", "bob").subscribe()
    leave_behind(cluster, "n3")
    assert cluster.agreed_content() == {"n": 29}
    assert cluster["n3"].snapshots_installed
    assert cluster.client("n3").call("who", room="lobby").result().members[0].id == "bob"


def test_a_new_leader_hands_over_to_an_old_node_that_can_send_a_snapshot(simulate):
    cluster = simulate(old=["n2", "n3"], tuning=EAGER_COMPACTION)
    parts = cluster.network.record("snapshot_part")
    leave_behind(cluster, "n3")
    assert cluster.agreed_content() == {"n": 29}
    assert {source for source, _, _ in parts} == {"n2"}


def test_the_only_old_node_gets_no_snapshot_until_it_is_upgraded(simulate, caplog):
    cluster = simulate(old=["n3"], tuning=EAGER_COMPACTION)
    parts = cluster.network.record("snapshot_part")
    leave_behind(cluster, "n3")
    cluster.run(20)
    assert not parts
    assert cluster.leaders_by_term == {1: "n1"}
    (warning,) = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert "n3 needs a snapshot, and cannot read format 2: upgrade it" in warning
    cluster.upgrade("n3")
    assert cluster.agreed_content() == {"n": 29}


def any_write(rng, client, made):
    """Often one that is refused."""
    room, key = rng.choice(["lobby", "ops"]), rng.choice(["", f"k{rng.randrange(40)}"])
    near = made["version"] + rng.randint(-12, 1)
    match rng.randrange(12):
        case 0 | 1 | 2 | 3:
            values = {f"k{rng.randrange(9000)}": rng.random() for _ in range(rng.choice([2, 3000]))}
            condition = rng.choice([None, None, 0, made["version"]])
            return client.publish(values, delete=["k"], if_version=condition, idempotency_key=key)
        case 4 | 5:
            return client.call("rollback", version=max(1, near), idempotency_key=key)
        case 6 | 7:
            to = rng.choice([None, [], ["alice"], ["bob", "nobody"]])
            fields = {"hop": rng.choice([0, 5, 5]), "idempotency_key": key or str(rng.random())}
            return client.say(1, to, room_id=room, trace_id="t", **fields)
        case 8:
            return client.call("ack", room=room, seq=rng.randrange(20))
        case 9:
            return client.call(rng.choice(["leave", "subscribe", "subscribe"]), room=room)
        case 10:
            return client.call("revoke_token", id="0" * 16, idempotency_key=key)
    name = rng.choice(["version-retain", "room-retain", "room-retain-seconds"])
    return client.call("settings", set={name: rng.choice([0, 1, 8])}, idempotency_key=key)


def record_outcomes(machine):
    outcomes, apply = [], machine.apply

    def record(*arguments):
        outcome = apply(*arguments)
        outcomes.append(repr(outcome) if isinstance(outcome, RaftcastError) else outcome)
        return outcome

    machine.apply = record
    return outcomes


@pytest.mark.parametrize("seed", range(4))
def test_one_log_has_the_same_outcomes_in_both_releases(simulate, seed):
    """Pruning lags behind a lowered limit, and a rollback shows how far it has come."""
    cluster, rng = simulate(old=["n2"], seed=seed, root_token=ROOT_TOKEN), random.Random(seed)
    new, old = (record_outcomes(cluster.members[name].node.machine) for name in ("n1", "n2"))
    rate = {"messages": 3, "period_ms": 2000}
    secrets = [
        cluster.client("n1").call("create_token", identity=name, grants=["admin"], send_rate=rate)
        for name in ("alice", "bob")
    ]
    secrets = [call.result().secret for call in secrets]
    cluster.settle()
    clients = [cluster.client(node, secret) for node in ("n1", "n2") for secret in secrets]
    made = {"version": 0}
    for _ in range(250):
        call = any_write(rng, rng.choice(clients), made)
        cluster.run_until(lambda call=call: call.done)
        made["version"] = max(made["version"], call.responses[0].publish.version)
        cluster.run(rng.choice([0, 0, 0.3]))
    tables = cluster.settled_tables()
    assert new == old
    assert tables["n1"] == tables["n2"]
    refusals = {outcome.partition("(")[0] for outcome in old if isinstance(outcome, str)}
    assert refusals >= {"Conflict", "NotFound", "ValidationError", "VersionPruned"}


def test_a_delete_names_the_nodes_that_are_in_the_way(simulate):
    cluster = simulate(5, old=["n3", "n4"])
    cluster.client("n1").publish({"a": 1}).result()
    cluster.kill("n5")
    words = "Delete needs format 2, and the cluster is at format 1: "
    with pytest.raises(ValidationError, match=words + "upgrade n3, n4 and start n5 with this"):
        cluster.client("n2").delete()
    for name in ("n3", "n4"):
        cluster.upgrade(name)
    cluster.settle()
    with pytest.raises(ValidationError, match=words + "start n5 with this release"):
        cluster.client("n2").delete()
    cluster.start("n5")
    cluster.settle()
    assert cluster.client("n2").delete().version == 2
