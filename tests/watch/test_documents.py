"""Publish, get, history, rollback and retention, on the simulated cluster."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raftcast.core import limits
from raftcast.core.errors import (
    Conflict,
    LimitExceeded,
    NotFound,
    ValidationError,
    VersionPruned,
)
from raftcast.protos.session_pb2 import Request
from raftcast.watch import tables

from support.sim import EAGER_COMPACTION, SimCluster
from support.sim_client import publish_request


@pytest.fixture
def cluster(simulate):
    return simulate(1)


@pytest.fixture
def client(cluster):
    return cluster.client("n1")


def set_retention(client, **values):
    changes = {name.replace("_", "-"): value for name, value in values.items()}
    return client.call("settings", set=changes).result()


def retained(client):
    return [change.version for change in client.call("history", limit=1000).result().changes]


def test_a_document_is_empty_at_version_0_until_its_first_publish(client):
    assert (client.call("get").result().version, client.content()) == (0, {})
    assert retained(client) == []
    assert client.publish({"a": 1}, if_version=0).result().version == 1


def test_a_version_records_what_changed_who_changed_it_when_and_why(cluster):
    client = cluster.client("n1", token="Zoë")
    client.publish({"a": 1, "b": 2}).result()
    client.publish({"c": 3}, delete=["a", "never there"], comment="tidy").result()
    change = client.call("history").result().changes[0]
    assert (change.version, dict(change.changed), change.deleted) == (2, {"c": "3"}, ["a"])
    assert (change.author, change.comment) == ("Zoë", "tidy")
    assert abs(change.time_ms - cluster.members["n1"].unix_ms()) < 100


def test_a_value_comes_back_as_the_text_that_was_sent(client):
    text = '{"big": 123456789012345678901234567890, "exact": 0.10000000000000000001}'
    client.call("publish", set={"a": text}).result()
    assert client.call("get").result().data["a"] == text


def test_documents_are_separate_and_their_names_case_sensitive(client):
    names = [("a", "b/c"), ("a", "b"), ("A", "b"), ("магазин", "本番")]
    for number, (project, branch) in enumerate(names):
        assert client.publish({"n": number}, project=project, branch=branch).result().version == 1
    assert [client.content(project=p, branch=b)["n"] for p, b in names] == [0, 1, 2, 3]


def test_a_condition_that_does_not_hold_changes_nothing(client):
    epoch = client.publish({"a": 1}).result().epoch
    for condition in ({"if_version": 0}, {"if_version": 2}, {"if_version": 1, "epoch": "other"}):
        with pytest.raises(Conflict):
            client.publish({"a": 2}, **condition).result()
        with pytest.raises(Conflict):
            client.call("rollback", version=1, **condition).result()
    assert client.publish({"b": 1}, if_version=1, epoch=epoch).result().version == 2
    assert client.content() == {"a": 1, "b": 1}


def test_a_repeated_key_returns_the_first_result_even_when_its_condition_no_longer_holds(client):
    first = client.publish({"a": 1, "b": 2}, idempotency_key="k", if_version=0).result()
    client.publish({"a": 5}).result()
    assert client.publish({"b": 2, "a": 1}, idempotency_key="k", if_version=0).result() == first
    assert client.content() == {"a": 5, "b": 2}


def test_a_key_used_for_other_content_is_a_conflict(client):
    client.publish({"a": 1}, idempotency_key="k").result()
    for call in (
        client.publish({"a": 2}, idempotency_key="k"),
        client.publish({"a": 1}, delete=["b"], idempotency_key="k"),
        client.call("rollback", version=1, idempotency_key="k"),
    ):
        with pytest.raises(Conflict, match="other content"):
            call.result()


def test_a_key_belongs_to_one_author_and_one_document(cluster, client):
    client.publish({"a": 1}, idempotency_key="k").result()
    other = cluster.client("n1", token="other")
    assert other.publish({"a": 2}, idempotency_key="k").result().version == 2
    client.publish({"a": 3}, idempotency_key="k", branch="dev").result()
    assert client.content(branch="dev") == {"a": 3}


def test_a_refusal_is_not_remembered(client):
    with pytest.raises(Conflict):
        client.publish({"a": 1}, idempotency_key="k", if_version=1).result()
    client.publish({"b": 1}).result()
    assert client.publish({"a": 1}, idempotency_key="k", if_version=1).result().version == 2


def test_a_key_lasts_ten_minutes_and_is_then_removed(cluster, client):
    client.publish({"a": 1}, idempotency_key="k").result()
    cluster.run(9.9 * 60)
    assert client.publish({"a": 1}, idempotency_key="k").result().version == 1
    cluster.run(0.2 * 60)
    assert cluster.tables("n1")["idempotency_keys"] == []
    assert client.publish({"a": 1}, idempotency_key="k").result().version == 2


def test_a_key_holds_across_a_snapshot_a_new_leader_and_a_restart(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.isolate("n3")
    client = cluster.client("n1")
    for number in range(30):
        client.publish({"a": number}, idempotency_key=f"k{number}").result()
    cluster.heal()
    cluster.settle()
    assert cluster["n3"].snapshots_installed == 1
    cluster.restart(*cluster.names, power_cut=True)
    cluster.settle()
    assert cluster.client("n3").publish({"a": 0}, idempotency_key="k0").result().version == 1
    assert cluster.agreed_content() == {"a": 29}


def test_a_rollback_is_a_new_version_holding_only_the_difference(client):
    client.publish({"same": 1, "changed": 1, "removed": 1}).result()
    client.publish({"same": 1, "changed": 2, "added": 2}, delete=["removed"]).result()
    assert client.call("rollback", version=1).result().version == 3
    change = client.call("history").result().changes[0]
    assert (dict(change.changed), change.deleted) == ({"changed": "1", "removed": "1"}, ["added"])
    assert client.content() == client.content(version=1)


def test_versions_that_are_gone_or_yet_to_come_say_so(client):
    set_retention(client, version_retain=3)
    client.publish_many(10)
    assert retained(client) == [10, 9, 8]
    for kind in ("get", "rollback"):
        with pytest.raises(VersionPruned, match="the oldest is 8"):
            client.call(kind, version=7).result()
        with pytest.raises(NotFound, match="it is at 10"):
            client.call(kind, version=11).result()


def test_history_comes_in_pages(client):
    client.publish_many(25)
    first = client.call("history").result()
    rest = client.call("history", before_version=first.changes[-1].version).result()
    assert [c.version for c in [*first.changes, *rest.changes]] == list(range(25, 0, -1))
    assert (first.more, rest.more) == (True, False)


def test_all_pages_of_a_document_show_one_version(client):
    content = {f"key{number}": number for number in range(5000)}
    client.publish(content).result()
    page, data = client.call("get").result(), {}
    assert page.next_page_token
    client.publish(dict.fromkeys(content, "later")).result()
    while data.update(page.data) or page.next_page_token:
        page = client.call("get", page_token=page.next_page_token).result()
    assert {key: json.loads(text) for key, text in data.items()} == content


def test_retention_by_bytes_keeps_at_least_the_newest_version(client):
    set_retention(client, version_retain_bytes=3500)
    client.publish_many(10, padding=1000)
    assert retained(client) == [10, 9, 8]
    client.publish_many(1, padding=5000)
    assert retained(client) == [11]


def test_retention_of_0_keeps_all(client):
    set_retention(client, version_retain=2)
    assert set_retention(client, version_retain=0).settings["version-retain"] == 0
    client.publish_many(5)
    assert retained(client) == [5, 4, 3, 2, 1]


def test_lowered_retention_prunes_idle_documents_in_steps_alike_on_every_node(simulate):
    cluster = simulate()
    client = cluster.client("n2")
    client.publish_many(5000)
    set_retention(client, version_retain=2)
    assert 2 < len(cluster.tables("n2")["versions"]) < 5000
    cluster.restart("n3", power_cut=True)
    cluster.run(2)
    assert cluster.agreed_content() == {"n": [4999, ""]}
    assert len(cluster.tables("n3")["versions"]) == 2
    assert max(cluster.row_counts("n3", "runs", "cells")) <= 3


def test_deleted_keys_leave_nothing_behind_once_pruned(cluster, client):
    set_retention(client, version_retain=1)
    for number in range(50):
        client.publish({f"k{number}": 1}, delete=[f"k{number - 1}"]).result()
    cluster.run(1)
    for number in (50, 51):  # A run is freed once all of it is pruned.
        client.publish({f"k{number}": 1}, delete=[f"k{number - 1}"]).result()
        kept = cluster.row_counts("n1", "cells")
    assert kept == [3]


def test_an_unknown_setting_changes_none(client):
    with pytest.raises(ValidationError, match="no setting 'version-retian'"):
        set_retention(client, version_retain=1, version_retian=1)
    assert client.call("settings").result().settings == limits.DEFAULT_SETTINGS


def test_a_document_stops_at_its_limit_of_keys(client):
    client.publish({f"{n:x}": 0 for n in range(limits.MAX_DOCUMENT_KEYS)}).result()
    with pytest.raises(LimitExceeded, match="100,000 keys"):
        client.publish({"one more": 0, "0": 1}).result()
    assert client.publish({"one more": 0}, delete=["0"]).result().version == 2


def test_a_document_stops_at_its_limit_of_bytes(client):
    value = "x" * (limits.MAX_VALUE_BYTES - 6)
    for number in range(256):
        client.publish({f"k{number:03}": value}).result()
    with pytest.raises(LimitExceeded, match="67,108,864 bytes"):
        client.publish({"a": 1}).result()
    assert client.publish({"k000": 1, "a": 1}).result().version == 257


def test_a_rollback_too_large_for_one_version_is_refused(client):
    for number in range(5):
        client.publish({f"k{number}": "x" * 250_000}).result()
    client.publish({}, delete=[f"k{number}" for number in range(5)]).result()
    with pytest.raises(LimitExceeded, match="one version may change"):
        client.call("rollback", version=5).result()
    assert client.call("rollback", version=4).result().version == 7


def test_a_rollback_compares_only_the_keys_changed_since_or_refuses(client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROLLBACK_KEYS", 10)
    client.publish({"a": 1}).result()
    client.publish({f"churn{number}": 0 for number in range(20)}).result()
    client.publish({"a": 2}).result()
    assert client.call("rollback", version=2).result().version == 4
    with pytest.raises(LimitExceeded, match="comparing 10 keys"):
        client.call("rollback", version=1).result()


def test_a_rollback_over_much_history_walks_the_keys_instead(client):
    client.publish({"a": 1, "gone": 1}).result()
    client.publish({"new": 1}, delete=["gone"]).result()
    for _ in range(2):
        client.publish_many(10, key="a", padding=200_000)
    client.call("rollback", version=1).result()
    assert client.content() == {"a": 1, "gone": 1}


def test_rollbacks_share_neither_an_entry_nor_a_frame(cluster, client):
    client.publish({"a": 1}).result()
    before = cluster["n1"].journal.last.number
    for call in [client.call("rollback", version=1) for _ in range(3)]:
        call.result()
    assert cluster["n1"].journal.last.number == before + 3
    with pytest.raises(LimitExceeded, match="one rollback"):
        client.send(Request(rollback={}), Request(rollback={}))


KEYS = st.sampled_from(["a", "ab", "b", "é", "\U0001f600", "\uffff"])
STEPS = st.one_of(
    st.dictionaries(KEYS, st.none() | st.integers(), min_size=1),  # None deletes.
    st.integers(0, 3),  # Roll back that far.
)


@settings(max_examples=60)
@given(steps=st.lists(STEPS, min_size=1, max_size=15), retain=st.integers(4, 8))
def test_every_retained_version_matches_a_plain_model(steps, retain):
    with tempfile.TemporaryDirectory() as folder:
        cluster = SimCluster(Path(folder), 1)
        cluster.start("n1")
        cluster.settle()
        client, model = cluster.client("n1"), [{}]
        set_retention(client, version_retain=retain)
        watch = client.watch()
        for step in steps:
            if isinstance(step, dict):
                values = {key: value for key, value in step.items() if value is not None}
                client.publish(values, delete=list(step.keys() - values)).result()
                model.append({k: v for k, v in (model[-1] | step).items() if v is not None})
            elif len(model) - 1 > step:
                client.call("rollback", version=len(model) - 1 - step).result()
                model.append(model[-1 - step])
        for version in range(max(1, len(model) - retain), len(model)):
            assert client.content(version=version) == model[version]
        copy = {}
        for change, expected in zip(watch.changes, model[1:], strict=True):
            copy |= {key: json.loads(text) for key, text in change.changed.items()}
            for key in change.deleted:
                del copy[key]
            assert copy == expected
        cluster.close()


@settings(max_examples=40)
@given(
    writes=st.lists(
        st.tuples(
            st.dictionaries(KEYS, st.none() | st.integers(0, 99), min_size=1, max_size=2),
            st.sampled_from(["prod", "prod", "staging"]),
            st.sampled_from(["", "", "k1", "k2"]),
        ),
        min_size=3,
        max_size=12,
    ),
    retain=st.integers(1, 5),
    cached=st.sampled_from([1, 100]),
)
def test_writes_in_one_entry_leave_what_they_would_one_by_one(writes, retain, cached):
    requests = [
        publish_request(
            {key: value for key, value in step.items() if value is not None},
            delete=[key for key in step if step[key] is None],
            branch=branch,
            idempotency_key=key,
        )
        for step, branch, key in writes
    ]
    requests.append(Request(rollback={"project": "shop", "branch": "prod", "version": 2}))
    results = []
    for frames in ([requests], [[request] for request in requests]):
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.object(tables, "_CACHED_DOCUMENTS", cached),
        ):
            cluster = SimCluster(Path(folder), 1)
            cluster.start("n1")
            cluster.settle()
            client, answers = cluster.client("n1"), []
            set_retention(client, version_retain=retain)
            for frame in frames:
                calls = client.send(*frame)
                cluster.run(0.01)
                answers += [type(call.error) if call.error else call.result() for call in calls]
            stored = cluster.tables("n1")
            sizes = [row[:6] for row in stored["documents"]]
            versions = sorted(row[:2] for row in stored["versions"])
            results.append((answers, sizes, versions, stored["content"]))
            cluster.close()
    assert results[0] == results[1]


def test_a_hot_key_is_stored_once_for_each_run_and_every_version_is_readable(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    client.publish_many(1000)
    assert cluster.row_counts("n1", "runs", "cells") == [1, 1]
    for version in (1, 2, 500, 999, 1000):
        assert client.content(version=version) == {"n": [version - 1, ""]}


def test_a_page_token_longer_than_any_key_is_refused_and_so_never_cached(simulate):
    client = simulate(1).client("n1")
    epoch = client.publish({"a": 1}).result().epoch
    assert not client.call("get", page_token=f"{epoch}/1/{'k' * 512}").result().data
    with pytest.raises(ValidationError, match="page_token"):
        client.call("get", page_token=f"{epoch}/1/{'k' * 513}").result()
