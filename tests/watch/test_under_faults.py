"""Checks, watch_all and redaction, at the moments that a real cluster seldom meets."""

import json

import pytest

from raftcast.cluster import postponing
from raftcast.cluster.storage.disk import Lane
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, Unavailable, ValidationError, VersionPruned
from raftcast.core.rpcs import RPCS
from raftcast.core.serials import serial_key
from raftcast.protos.checks_pb2 import Verdict
from raftcast.protos.watch_pb2 import WatchAllResponse
from raftcast.watch import worker
from raftcast.watch.operations import Publish

from support.platform_team import traces_in
from support.sim_client import DOCUMENT, publish_request

SECRET = "hunter2-5f1c9a"
FILE = {"text": "a: 1", "format": "yaml"}


def start(client, method, **fields):
    request = RPCS[method].request_type(**fields).SerializeToString()
    return client.call("call", method=method, request=request)


def ask(client, method, **fields):
    return RPCS[method].response_type.FromString(start(client, method, **fields).result())


def notices(call):
    return [WatchAllResponse.FromString(each.result) for each in call.responses]


def test_a_new_leader_checks_what_the_old_one_had_begun(simulate):
    cluster = simulate()
    cluster.check_seconds = lambda: 5
    call = cluster.client("n2").call("publish", file=FILE)
    cluster.run_until(lambda: cluster.members["n2"].node.machine.postponed.unchecked)
    cluster.check_seconds = lambda: 0.001
    cluster.kill("n1")
    cluster.run_until(lambda: call.done)
    assert cluster.agreed_content() == {"a": 1}


def test_a_leader_that_cannot_apply_leaves_the_checks_to_another(simulate):
    cluster = simulate()
    cluster.members["n1"].disk.stalled.add(Lane.BULK)
    cluster["n1"].store.checkpoint(lambda _: None)
    call = cluster.client("n2").call("publish", file=FILE)
    cluster.run_until(lambda: call.done, 10)
    assert call.acknowledged


def send_as_the_sdk(client, *numbered, **fields):
    requests = [
        publish_request(values, idempotency_key=serial_key(f"rcs1-{'ab' * 12}-", serial), **fields)
        for serial, values in numbered
    ]
    for request in requests:
        request.confirmed_below = 1
    return client.send(*requests)


@pytest.fixture
def grouped(monkeypatch):
    """As when a schema is set between a node's taking a frame and its entry."""
    monkeypatch.setattr(Publish, "may_join_group", lambda *_: True)


def test_a_retried_group_is_checked_without_its_repeats(simulate, grouped):
    client = simulate().client("n2")
    schema = {"if": {"properties": {"a": {"const": 1}}}, "then": {"not": {"required": ["b"]}}}
    ask(client, "SetSchema", pattern="*", schema=json.dumps(schema))
    assert send_as_the_sdk(client, (1, {"a": 1}))[0].result().version == 1
    client.publish({"a": 2}).result()
    repeat, valid, invalid = send_as_the_sdk(client, (1, {"a": 1}), (2, {"b": 1}), (3, {"a": 1}))
    assert (repeat.result().version, valid.result().version) == (1, 3)
    with pytest.raises(ValidationError, match="breaks the rule not"):
        invalid.result()


@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_refused_write_does_not_pass_on_a_retry_after_later_ones(simulate, request, is_grouped):
    if is_grouped:
        request.getfixturevalue("grouped")
    cluster = simulate()
    ask(cluster.client("n1"), "SetSchema", pattern="*", schema='{"required": ["host"]}')
    for node in ("n2", "n3"):
        writes = (1, {"pool": 1}), (2, {"pool": 2, "host": "a"})
        refused, accepted = send_as_the_sdk(cluster.client(node), *writes)
        assert accepted.result().version == 1
        assert "'host' is missing" in str(refused.error)
    assert cluster.agreed_content() == {"pool": 2, "host": "a"}


def test_a_verdict_that_no_entry_can_hold_refuses_the_write_and_ends_no_node(simulate, monkeypatch):
    cluster = simulate()
    huge = Verdict(failure={"code": "ERR_VALIDATION", "reason": "x" * 4_000_000})
    monkeypatch.setattr(worker, "answer", lambda *_: huge)
    with pytest.raises(LimitExceeded):
        cluster.client("n2").call("publish", file=FILE).result()
    assert cluster.agreed_content() == {}


def test_a_slow_check_holds_up_no_other_document_that_its_client_writes(simulate):
    cluster = simulate()
    ask(client := cluster.client("n2"), "SetSchema", pattern="shop/prod", schema="{}")
    cluster.check_seconds = lambda: 4
    slow = send_as_the_sdk(client, (1, {"a": 1}))[0]
    send_as_the_sdk(client, (2, {"a": 1}), branch="free")
    cluster.run(0.1)
    assert cluster.client("n3").publish({"a": 2}, branch="free").result().version == 2
    assert not slow.done


def test_a_checked_write_passes_nothing_and_only_the_sdks_is_passed(simulate):
    cluster = simulate()
    client = cluster.client("n2")
    start(client, "SetSchema", pattern="shop/prod", schema='{"required": ["a"]}')
    with pytest.raises(ValidationError, match="'a' is missing"):
        send_as_the_sdk(client, (1, {"b": 1}))[0].result()
    cluster.check_seconds = lambda: 1
    client.send(publish_request({"a": 1}), publish_request({"a": 1}, branch="free"))
    cluster.run(0.5)
    assert cluster.client("n3").content(branch="free") == {}


def test_a_check_that_ran_out_of_time_is_not_tried_again_by_a_resend(simulate, monkeypatch):
    cluster = simulate()
    ask(cluster.client("n1"), "SetSchema", pattern="*", schema="{}")
    with monkeypatch.context() as patched:
        slow = Verdict(failure={"code": LimitExceeded.code, "reason": "too slow"})
        patched.setattr(worker, "answer", lambda *_: slow)
        with pytest.raises(LimitExceeded):
            send_as_the_sdk(cluster.client("n2"), (1, {"a": 1}))[0].result()
    with pytest.raises(LimitExceeded, match="too slow"):
        send_as_the_sdk(cluster.client("n3"), (1, {"a": 1}))[0].result()


def test_writes_that_wait_too_long_for_a_check_are_given_up(simulate):
    cluster = simulate(1)
    cluster.check_seconds = lambda: 5
    client = cluster.client("n1")
    calls = [client.call("publish", branch=str(n), file=FILE) for n in range(200)]
    cluster.run_until(lambda: all(call.done for call in calls), 45)
    assert {type(call.error) for call in calls} == {type(None), Unavailable}


def test_a_write_that_was_being_checked_is_listed_by_a_new_schema(simulate):
    cluster = simulate()
    cluster.check_seconds = lambda: 2
    slow = cluster.client("n2").call("publish", file=FILE)
    cluster.run(0.1)
    cluster.check_seconds = lambda: 0.001
    answer = ask(cluster.client("n3"), "SetSchema", pattern="*", schema='{"required": ["b"]}')
    assert slow.result().version == 1
    assert [each.branch for each in answer.violations] == ["prod"]


def test_the_versions_of_one_write_share_a_notice_whatever_their_size(simulate):
    cluster = simulate(1)
    watching = start(cluster.client("n1"), "WatchAll")
    watching.result()
    value = json.dumps("x" * 100_000)
    writes = [{"project": "p", "branch": str(n), "set": {"a": value}} for n in range(5)]
    ask(cluster.client("n1"), "PublishMany", writes=writes)
    cluster.run(0.1)
    assert [len(each.changes.changes) for each in notices(watching)] == [0, 5]


def test_a_quiet_prefix_keeps_up_and_a_cursor_that_is_left_behind_is_told(simulate, monkeypatch):
    monkeypatch.setattr(limits, "RETAINED_POSITIONS", 5000)
    cluster = simulate(1)
    client = cluster.client("n1")
    watching = start(cluster.client("n1"), "WatchAll", prefix="quiet/")
    watching.result()
    client.publish_many(9000)
    client.publish({"a": 1}, project="quiet").result()
    cluster.run(0.1)
    first, *_, last = notices(watching)
    assert [each.project for each in last.changes.changes] == ["quiet"]
    with pytest.raises(VersionPruned, match="5,000 versions behind"):
        ask(client, "WatchAll", after=first.watching.cursor)
    assert cluster.row_counts("n1", "positions")[0] < 30


@pytest.mark.parametrize("steps", [1, 6, 12, 13])
def test_a_redaction_that_is_cut_short_comes_to_the_same_end(simulate, monkeypatch, steps):
    cluster = simulate()
    client = cluster.client("n1")
    for n in range(10):
        client.publish({"password": SECRET} if n % 5 == 0 else {"n": n}).result()
        cluster.run(1)
    client.publish({"password": "new"}).result()
    monkeypatch.setattr(postponing, "PAUSE_SECONDS", 0.1)
    redacting = start(client, "Redact", key="password", **DOCUMENT)
    jobs = cluster.members["n3"].node.machine.postponed.unprepared
    cluster.run_until(lambda: any(job.steps_taken == steps for job in jobs.values()))
    cluster["n3"].store.commit()
    cluster.restart("n3")
    cluster.run_until(lambda: redacting.done)
    cluster.run_until(lambda: all(cluster[name].erasure.erased_through for name in cluster.names))
    assert cluster.agreed_content() == {"password": "new", "n": 9}
    assert len({cluster[name].store.digest for name in cluster.names}) == 1
    assert traces_in(cluster.folder("n3"), SECRET) == []
