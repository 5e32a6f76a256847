"""A delete is a version."""

import json
from unittest.mock import ANY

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

from support.sim import EAGER_COMPACTION


@pytest.fixture
def cluster(simulate):
    return simulate(1)


@pytest.fixture
def client(cluster):
    return cluster.client("n1")


def listed(client):
    return [(d.branch, d.version) for d in client.call("list_documents").result().documents]


def publish_long_keys(client):
    """More than one version can list."""
    for part in range(3):
        client.publish({f"{part}{n:0500}": 1 for n in range(1000)}).result()


def test_numbers_go_on_and_a_rollback_undoes_it(client):
    client.publish({"a": 1, "b": 2}).result()
    client.publish({"c": 3}, delete=["b"]).result()
    watcher = client.watch()
    assert client.delete(comment="unused").version == 3
    assert (client.content(), listed(client)) == ({}, [])
    assert [client.call("get", version=n).result().removed for n in (2, 3)] == [False, True]
    assert client.content(version=1) == {"a": 1, "b": 2}
    (change,) = watcher.changes
    assert (change.removed, change.deleted, change.comment) == (True, ["a", "c"], "unused")

    assert client.call("rollback", version=2).result().version == 4
    assert (client.content(), listed(client)) == ({"a": 1, "c": 3}, [("prod", 4)])
    with pytest.raises(ValidationError, match="version 3 deleted shop/prod"):
        client.call("rollback", version=3).result()


def test_only_a_document_that_exists_can_be_deleted_and_a_retry_is_no_second_delete(client):
    with pytest.raises(NotFound, match="nothing has been published to shop/prod"):
        client.delete()
    client.publish({"a": 1}, idempotency_key="publish").result()
    with pytest.raises(Conflict, match="used for other content"):
        client.delete(idempotency_key="publish")
    assert client.delete(idempotency_key="key").version == 2
    with pytest.raises(NotFound, match="shop/prod was deleted in version 2"):
        client.delete()
    client.publish({"b": 1}).result()
    assert client.delete(idempotency_key="key").version == 2
    assert client.content() == {"b": 1}


@pytest.mark.parametrize("condition", [0, 2])
def test_a_deleted_document_is_at_its_last_version_and_at_none(client, condition):
    client.publish({"a": 1}).result()
    client.delete()
    with pytest.raises(Conflict):
        client.publish({"b": 1}, if_version=1).result()
    assert client.publish({"b": 1}, if_version=condition).result().version == 3
    with pytest.raises(Conflict):
        client.publish({"c": 1}, if_version=condition).result()
    assert client.content() == {"b": 1}


def test_a_prefix_hides_a_delete_only_from_a_client_that_knows_none(cluster, client):
    client.publish({"a": 1}).result()
    old, new = (client.watch(prefix="db.", accept_removed=flag) for flag in (False, True))
    client.delete()
    cluster.run(0.1)
    assert (old.versions, [(c.removed, c.deleted) for c in new.changes]) == ([], [(True, [])])


@pytest.mark.parametrize("prefix", ["", "0"])
def test_keys_too_many_to_list_end_a_released_clients_watch(cluster, client, prefix):
    publish_long_keys(client)
    client.publish({"0": 1}).result()
    client.delete()
    client.publish({"0": 2}).result()
    old, new = (
        client.call("watch", after_version=3, prefix=prefix, accept_removed=flag)
        for flag in (False, True)
    )
    cluster.run(0.1)
    assert old.versions == [4]
    assert isinstance(old.error, VersionPruned)
    assert [(c.removed, c.keys_omitted) for c in new.changes][1] == (True, True)
    assert new.versions == [4, 5, 6]
    with pytest.raises(VersionPruned, match="too many to list"):
        client.call("history").result()
    assert len(client.call("history", accept_removed=True, limit=3).result().changes) == 3
    with pytest.raises(LimitExceeded):
        client.call("rollback", version=4).result()
    assert client.call("rollback", version=1).result().version == 7
    assert len(client.content()) == 1000


def test_a_delete_looks_through_a_bounded_number_of_dead_keys(client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROLLBACK_KEYS", 50)
    dead = [f"a{n}" for n in range(60)]
    client.publish(dict.fromkeys([*dead, "z"], 1)).result()
    client.publish({}, delete=dead).result()
    watcher = client.watch(accept_removed=True)
    client.delete()
    assert client.content() == {}
    assert watcher.changes[0].keys_omitted


@pytest.mark.parametrize("keeps_all", [False, True])
def test_retention_reclaims_it_in_time_but_for_its_number(cluster, client, monkeypatch, keeps_all):
    monkeypatch.setattr(limits, "DELETED_HISTORY_MS", 5000)
    client.call("settings", set={"version-retain": 0 if keeps_all else 100}).result()
    for _ in range(2):
        publish_long_keys(client)
        client.delete()
    cluster.run(4)
    assert len(client.call("get", version=7).result().data) > 1000
    cluster.run(4)
    kept = [len(cluster.tables("n1")["versions"]), *cluster.row_counts("n1", "runs", "cells")]
    assert kept == ([8, ANY, 6000] if keeps_all else [1, 1, 0])
    assert client.content(version=0) == {}
    assert client.call("get").result().removed
    assert client.publish({"a": 1}, if_version=0).result().version == 9


def test_a_follower_learns_of_a_delete_from_a_snapshot(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    client = cluster.client("n1")
    client.publish({"a": 1}).result()
    cluster.kill("n3")
    client.delete()
    for number in range(30):
        client.publish({"n": number}, branch="other").result()
    cluster.start("n3")
    assert cluster.agreed_content() == {}
    assert cluster["n3"].snapshots_installed
    assert cluster.client("n3").call("rollback", version=1).result().version == 3
    assert cluster.agreed_content() == {"a": 1}


STEPS = st.one_of(
    st.dictionaries(st.sampled_from("abcd"), st.none() | st.integers(0, 9), min_size=1),
    st.just("delete"),
    st.integers(1, 4),  # A rollback over that many versions.
)


def test_every_retained_version_reads_as_a_model_says(cluster, client):
    client.call("settings", set={"version-retain": 5}).result()
    branches = map(str, range(10**6))

    @settings(max_examples=40)
    @given(st.lists(STEPS, min_size=8, max_size=20))
    def check(steps):
        branch, model = next(branches), [None]  # None: it does not exist.
        for step in steps:
            if isinstance(step, dict):
                values = {key: value for key, value in step.items() if value is not None}
                client.publish(values, delete=step.keys() - values, branch=branch).result()
                model.append({k: v for k, v in ((model[-1] or {}) | step).items() if v is not None})
            elif step == "delete" and model[-1] is not None:
                client.delete(branch=branch)
                model.append(None)
            elif step != "delete" and model[(back := max(0, len(model) - 1 - step))] is not None:
                client.call("rollback", version=back, branch=branch).result()
                model.append(model[back])
            if len(model) % 3 == 0:
                cluster["n1"].store.commit()  # Ends a run.
            for version in range(max(1, len(model) - 5), len(model)):
                page = client.call("get", version=version, branch=branch).result()
                found = {key: json.loads(text) for key, text in page.data.items()}
                assert (None if page.removed else found) == model[version]

    check()
    client.call("settings", set={"version-retain": 1}).result()
    cluster.run(1)
    query = "SELECT count(*) FROM cells WHERE cell_set NOT IN (SELECT cell_set FROM documents)"
    assert cluster["n1"].store.db.execute(query).fetchall() == [(0,)]
