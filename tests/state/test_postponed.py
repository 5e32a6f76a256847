"""A large write is applied in steps, shows only whole, and lets other writes pass."""

import dataclasses

import pytest

from raftcast.cluster import postponing
from raftcast.core.errors import Conflict, LimitExceeded, Unavailable
from raftcast.protos.session_pb2 import Request

from support.sim import EAGER_COMPACTION
from support.sim_client import DOCUMENT, publish_request

KEYS = 3000


def large(value):
    return {f"k{number}": value for number in range(KEYS)}


def postponed(cluster, name="n1"):
    return cluster.members[name].node.machine.postponed


def whole_content(client, **fields):
    data, token = {}, ""
    while True:
        page = client.call("get", page_token=token, **fields).result()
        data, token = (
            data | {key: int(text) for key, text in page.data.items()},
            page.next_page_token,
        )
        if not token:
            return data


@pytest.fixture(autouse=True)
def slow_steps(monkeypatch):
    monkeypatch.setattr(postponing, "PAUSE_SECONDS", 0.02)


def start_large(cluster, value=1, name="n1", **fields):
    call = cluster.client(name, "heavy").publish(large(value), **fields)
    cluster.run_until(lambda: postponed(cluster, name).unprepared)
    return call


def test_others_are_served_meanwhile_and_see_none_of_it_until_all_of_it(simulate):
    cluster = simulate()
    bystander = cluster.client("n2")
    bystander.publish({"k1": 0}).result()
    watch, write, passed = bystander.watch(), start_large(cluster), 0
    while not write.done:
        passed = bystander.publish({"a": 1}, branch="other").result().version
        assert whole_content(bystander) in ({"k1": 0}, large(1))
        cluster.run(0.01)
    assert passed > 5
    assert write.result().version == 2
    assert whole_content(bystander) == large(1)
    assert whole_content(bystander, version=1) == {"k1": 0}
    assert [len(change.changed) for change in watch.changes] == [KEYS]


def test_a_new_document_is_not_listed_before_its_large_first_version(simulate):
    cluster = simulate(1)
    write, client = start_large(cluster), cluster.client("n1")
    assert not client.call("list_documents").result().documents
    write.result()
    assert [each.key_count for each in client.call("list_documents").result().documents] == [KEYS]


def test_writes_to_its_document_and_from_its_session_keep_their_order(simulate):
    cluster = simulate()
    heavy, reader = cluster.client("n2", "heavy"), cluster.client("n1")
    signal = reader.watch(branch="signal")
    first, _ = heavy.send(publish_request(large(1)), publish_request({"go": 1}, branch="signal"))
    cluster.run_until(lambda: postponed(cluster).unprepared)
    second = cluster.client("n3").publish({"k0": 2}, if_version=1)
    cluster.run_until(lambda: signal.changes)
    assert cluster.members["n1"].node.documents.tables.find("shop/prod").version
    assert (first.result().version, second.result().version) == (1, 2)
    assert whole_content(reader) == large(1) | {"k0": 2}


def test_a_retry_through_another_node_waits_and_gets_the_same_answer(simulate):
    cluster = simulate()
    first = start_large(cluster, idempotency_key="once")
    again = cluster.client("n2", "heavy").publish(large(1), idempotency_key="once")
    assert first.result().version == again.result().version == 1


@pytest.mark.parametrize("fault", ["restart all", "power cut", "snapshot", "leader dies"])
@pytest.mark.parametrize("seconds", [0.01, 0.09, 0.13])
def test_it_takes_effect_once_whatever_happens_while_it_is_prepared(simulate, fault, seconds):
    cluster = simulate(tuning=dataclasses.replace(EAGER_COMPACTION, snapshot_part_bytes=2**20))
    cluster.isolate("n3") if fault == "snapshot" else None
    for number in range(20):
        cluster.client("n1").publish({"k0": number}).result()
    start_large(cluster)
    cluster.run(seconds)
    for name in cluster.names:
        cluster[name].store.checkpoint(lambda _: None)
    cluster.run(0.001)
    assert postponed(cluster).lanes
    if fault == "leader dies":
        cluster.restart("n1")
    elif fault != "snapshot":
        cluster.restart(*cluster.names, power_cut=fault == "power cut")
    cluster.heal()
    cluster.agreed_content()
    assert cluster.client("n3").call("get").result().version == 21
    assert whole_content(cluster.client("n3")) == large(1)


def test_a_refusal_found_on_the_way_leaves_nothing_behind(simulate, monkeypatch):
    cluster = simulate()
    client = cluster.client("n1")
    client.publish({"other": 0}).result()
    monkeypatch.setattr("raftcast.core.limits.MAX_DOCUMENT_KEYS", KEYS)
    with pytest.raises(LimitExceeded, match="3,000 keys"):
        start_large(cluster).result()
    with pytest.raises(Conflict):
        client.publish(large(1), if_version=7).result()
    assert client.publish({"a": 1}).result().version == 2
    assert cluster.agreed_content() == {"other": 0, "a": 1}


def test_too_many_keys_are_refused_before_the_log(simulate):
    cluster = simulate(1)
    entries = cluster["n1"].journal.last.number
    with pytest.raises(LimitExceeded, match="100,000 keys"):
        cluster.client("n1").publish({f"{n:x}": 0 for n in range(100_001)}).result()
    assert cluster["n1"].journal.last.number == entries


def test_a_large_rollback_and_delete_and_what_they_leave_are_freed(simulate):
    cluster = simulate()
    client = cluster.client("n1")
    for value in (1, 2):
        client.publish(large(value)).result()
    rollback = client.call("rollback", version=1)
    cluster.run_until(lambda: postponed(cluster).unprepared)
    cluster.client("n2").call("settings", set={"version-retain": 1}).result()
    assert not rollback.done
    assert rollback.result().version == 3, "what it reads is not pruned meanwhile"
    assert whole_content(client) == large(1)
    cluster.run(5)
    assert cluster.row_counts("n1", "cells", "unfreed_changes") == [2 * KEYS, 0], "of 3 * KEYS"
    assert client.delete().version == 4
    cluster.run(5)
    assert cluster.agreed_content() == {}
    assert cluster.row_counts("n1", "cells") == [0]


def test_a_frozen_follower_delays_it_only_briefly(simulate):
    cluster = simulate()
    cluster.members["n3"].paused = True
    write = start_large(cluster)
    cluster.run(3)
    assert write.acknowledged


def test_one_that_has_waited_past_its_deadline_is_skipped(simulate, monkeypatch):
    monkeypatch.setattr(postponing, "PAUSE_SECONDS", 5)
    cluster = simulate(1)
    start_large(cluster)
    (late,) = cluster.client("n1").send(Request(publish={"set": {"a": "1"}, **DOCUMENT}))
    cluster.run_until(lambda: late.done, 200)
    assert isinstance(late.error, Unavailable)
    assert whole_content(cluster.client("n1")) == large(1)
