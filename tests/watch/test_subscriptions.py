"""What a watcher is sent, on the simulated cluster."""

import json

import pytest

from raftcast.core import limits
from raftcast.core.errors import (
    FatalError,
    InternalError,
    LimitExceeded,
    ValidationError,
    VersionPruned,
)
from raftcast.delivery.pacer import WRITES_IN_FLIGHT
from raftcast.delivery.table import DeliverySettings
from raftcast.protos.session_pb2 import Cancel, Request
from raftcast.watch.recent import RecentEvents

from support.sim import EAGER_COMPACTION
from support.sim_client import DOCUMENT


def through(last, first=1):
    return list(range(first, last + 1))


def retain(client, versions):
    client.call("settings", set={"version-retain": versions}).result()


def table(cluster, name="n1"):
    return cluster.members[name].node.hub.table


# Starting points


def test_a_watch_from_now_gives_the_current_version_then_live_events(simulate):
    cluster = simulate()
    writer = cluster.client("n1")
    writer.publish_many(3)
    watch = cluster.client("n3").watch()
    writer.publish_many(2)
    cluster.run(0.1)
    assert watch.responses[0].watch.watching.version == 3
    assert watch.versions == [4, 5]


def test_a_watch_with_an_epoch_resumes_even_from_version_0(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    epoch = client.publish({"a": 1}).result().epoch
    watch = client.watch(epoch=epoch)
    cluster.run(0.1)
    assert watch.versions == [1]


@pytest.mark.parametrize("cursor", [{"after_version": 3}, {"after_version": 1, "epoch": "other"}])
def test_a_cursor_from_the_future_or_another_epoch_must_reload(simulate, cursor):
    client = simulate(1).client("n1")
    client.publish_many(2)
    with pytest.raises(VersionPruned):
        client.watch(**cursor)


def test_history_comes_from_the_chain_or_else_from_recent_events(simulate):
    cluster = simulate(1, recent_events=10)
    client = cluster.client("n1")
    retain(client, 3)
    client.publish_many(30)
    from_memory = client.watch(after_version=20)
    with pytest.raises(VersionPruned):
        client.watch(after_version=19)
    cluster.run(cluster.tuning.state_commit_seconds)
    assert from_memory.versions == through(30, 21)

    cluster.restart("n1")
    cluster.settle()
    from_chain = cluster.client("n1").watch(after_version=27)
    with pytest.raises(VersionPruned):
        cluster.client("n1").watch(after_version=26)
    assert from_chain.versions == through(30, 28)


@pytest.mark.parametrize("recent_events", [0, 100, 10_000])
def test_a_long_replay_joins_the_live_events_without_a_seam(simulate, recent_events):
    cluster = simulate(recent_events=recent_events)
    writer, reader = cluster.client("n1"), cluster.client("n2")
    writer.publish_many(2000, padding=300)
    reader.write_seconds = 0.005
    watch = reader.watch(after_version=1)
    for _ in range(100):
        writer.publish({"live": 1}).result()
    cluster.run(1)
    assert watch.versions == through(2100, 2)


def test_a_snapshot_in_chunks_shows_one_version_and_the_changes_follow_without_a_gap(simulate):
    cluster = simulate(1)
    writer, reader = cluster.client("n1"), cluster.client("n1")
    content = {f"key{number:03}": "x" * 2000 for number in range(300)}
    writer.publish(content).result()
    reader.write_seconds = 0.01
    watch = reader.watch(snapshot=True)
    writer.publish({"key299": "new", "key300": "new"}, delete=["key298"]).result()
    cluster.run(1)
    chunks = [r.watch.snapshot for r in watch.responses if r.watch.HasField("snapshot")]
    assert len(chunks) > 5
    assert watch.kinds == ["watching", *["snapshot"] * len(chunks), "changes"]
    assert [chunk.last for chunk in chunks] == [*[False] * (len(chunks) - 1), True]
    assert {k: json.loads(v) for chunk in chunks for k, v in chunk.data.items()} == content
    assert watch.versions == [2]


def test_a_snapshot_whose_version_is_pruned_midway_is_never_called_whole(simulate):
    cluster = simulate(1)
    writer, reader = cluster.client("n1"), cluster.client("n1", credit=1)
    retain(writer, 1)
    writer.publish({f"key{number}": "x" * 2000 for number in range(300)}).result()
    watch = reader.watch(snapshot=True)
    writer.publish_many(2, key="key99")
    watch.grant(10**6)
    cluster.run(0.1)
    assert watch.kinds == ["watching", "snapshot", "snapshot_required"]
    assert not watch.responses[1].watch.snapshot.last
    assert watch.responses[2].watch.snapshot_required.version == 0


def test_a_prefix_limits_the_snapshot_and_the_changes(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    client.publish({"da": 0, "db.a": 1, "db.b": 2, "dc": 3}).result()
    watch = client.watch(prefix="db.", snapshot=True)
    client.publish({"dc": 4}).result()
    client.publish({"db.c": 5, "dd": 6}, delete=["db.a", "da"]).result()
    cluster.run(0.1)
    assert watch.responses[1].watch.snapshot.data == {"db.a": "1", "db.b": "2"}
    assert [(c.version, c.changed, c.deleted) for c in watch.changes] == [
        (3, {"db.c": "5"}, ["db.a"])
    ]


def test_a_follower_that_installs_a_snapshot_sends_nothing_old_and_skips_nothing(simulate):
    """Other systems have failed this: etcd-io/etcd#19487."""
    cluster = simulate(tuning=EAGER_COMPACTION)
    writer = cluster.client("n1")
    writer.publish_many(2)
    open_before = cluster.client("n3").watch()
    cluster.isolate("n3")
    for _ in range(28):
        writer.publish({"a": 1}).result()
    for _ in range(30):  # So that no entry after the snapshot wakes them.
        writer.publish({"a": 1}, branch="other").result()
    resumed = cluster.client("n3").call("watch", after_version=20)
    cluster.run(0.5)
    assert not resumed.done
    cluster.heal()
    cluster.run(0.5)
    assert cluster["n3"].snapshots_installed == 1
    assert (open_before.versions, resumed.versions) == (through(30, 3), through(30, 21))
    writer.publish({"a": 2}).result()
    cluster.run(0.1)
    assert (open_before.versions[-2:], resumed.versions[-2:]) == ([30, 31], [30, 31])


# Slow consumers


def stalled_watch(cluster, how):
    client = cluster.client("n1", credit=1000 if how == "credit" else float("inf"))
    watch = client.watch()
    if how == "socket":
        client.stop_reading()
    return client, watch


@pytest.mark.parametrize("how", ["credit", "socket"])
def test_a_consumer_that_stops_gets_a_prefix_then_the_notice_then_nothing(simulate, how):
    cluster = simulate(1)
    (slow, watch), healthy = stalled_watch(cluster, how), cluster.client("n1").watch()
    writer = cluster.client("n1")
    writer.publish_many(2000)
    cluster.run(4.5)
    assert table(cluster).dropped == 0
    cluster.run(2)
    assert table(cluster).dropped == 1
    slow.resume_reading()
    writer.publish_many(1)
    cluster.run(0.1)
    sent = watch.responses[-1].watch.snapshot_required.version
    assert watch.kinds[-1] == "snapshot_required"
    assert 0 < sent < 1000
    assert watch.versions == through(sent)
    assert healthy.versions == through(2001)
    assert len(table(cluster)) == 1


@pytest.mark.parametrize("how", ["credit", "socket"])
def test_a_long_stall_with_few_events_is_not_slow(simulate, how):
    cluster = simulate(1)
    slow, watch = stalled_watch(cluster, how)
    cluster.client("n1").publish_many(1000)
    cluster.run(60)
    slow.resume_reading()
    watch.grant(10**6)
    cluster.run(0.1)
    assert watch.versions == through(1000)


def test_a_burst_after_a_long_silence_is_not_slow(simulate):
    cluster = simulate(1)
    reader = cluster.client("n1")
    watch = reader.watch()
    cluster.run(20)
    reader.write_seconds = 2
    cluster.client("n1").publish_many(3000)
    cluster.run(10)
    assert watch.versions == through(3000)


def test_a_reader_that_keeps_granting_a_little_is_not_slow(simulate):
    cluster = simulate(1, delivery=DeliverySettings(buffer_events=10))
    _, watch = stalled_watch(cluster, "credit")
    for _ in range(20):
        cluster.client("n1").publish_many(100)
        cluster.run(1)
        watch.grant(10)
    assert table(cluster).dropped == 0


def test_waiting_for_the_nodes_own_pacing_is_not_slow(simulate):
    cluster = simulate(1, delivery=DeliverySettings(buffer_events=1, slow_after_seconds=0.05))
    readers = [cluster.client("n1") for _ in range(400)]
    watches = [reader.watch() for reader in readers]
    for reader in readers:
        reader.write_seconds = 0.004
    cluster.client("n1").publish_many(50)
    cluster.run(0.1)
    assert not watches[-1].versions
    cluster.run(1)
    assert all(watch.versions == through(50) for watch in watches)


def test_a_reader_overtaken_by_pruning_gets_a_prefix_then_the_notice(simulate):
    """Other systems have failed this: etcd-io/etcd#17529."""
    cluster = simulate(1, recent_events=10)
    slow, watch = stalled_watch(cluster, "socket")
    writer = cluster.client("n1")
    retain(writer, 10)
    writer.publish_many(5)
    writer.publish_many(100)
    slow.resume_reading()
    cluster.run(0.1)
    assert watch.kinds == ["watching", "changes", "snapshot_required"]
    assert watch.versions == through(5)


def test_one_starved_subscription_does_not_hold_up_its_connection(simulate):
    cluster = simulate(1)
    client = cluster.client("n1", credit=1000)
    starved, other = client.watch(), client.watch(branch="dev")
    client.publish_many(2000)
    client.publish({"a": 1}, branch="dev").result()
    cluster.run(0.1)
    assert len(starved.versions) < 2000
    assert other.versions == [1]


# Keepalives


def test_a_keepalive_follows_each_silence_and_names_the_version_sent(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    watch = client.watch()
    cluster.run(20)
    client.publish_many(2)
    cluster.run(29)
    assert watch.kinds == ["watching", "changes"]
    cluster.run(34)
    assert [response.watch.keepalive.version for response in watch.responses[2:]] == [2, 2]
    assert watch.responses[0].watch.watching.keepalive_ms == 30_000


def test_no_keepalive_runs_ahead_of_a_backlog(simulate):
    """Other systems have failed this: etcd-io/etcd#15220."""
    cluster = simulate(1, delivery=DeliverySettings(keepalive_seconds=1))
    client = cluster.client("n1", credit=1000)
    for key in ("wanted", "other") * 3:
        client.publish_many(300, key=key, padding=500)
    wanted = [v for v in through(1800, 2) if (v - 1) // 300 % 2 == 0]
    watch = client.watch(after_version=1, prefix="wanted")
    while len(watch.versions) < len(wanted):
        cluster.run(3)
        watch.grant(limits.RUN_BYTES)
    seen, keepalives = [], 0
    for response in watch.responses:
        seen += [change.version for change in response.watch.changes.changes]
        if response.watch.HasField("keepalive"):
            keepalives += 1
            assert seen == [v for v in wanted if v <= response.watch.keepalive.version]
    assert keepalives
    assert [] in client.frames  # The starved connection is kept alive too.


# Pacing and bounds


def test_few_writes_are_in_flight_and_those_who_wait_get_one_larger_frame(simulate):
    cluster = simulate(1)
    readers = [cluster.client("n1") for _ in range(100)]
    watches = [reader.watch() for reader in readers]
    for reader in readers:
        reader.write_seconds = 0.004
    writer, connections = cluster.client("n1"), [reader.session.connection for reader in readers]
    started = cluster.time
    for _ in range(20):
        writer.publish({"a": 1}).result()
        assert sum(c.blocked_since is not None for c in connections) <= WRITES_IN_FLIGHT
    assert cluster.time - started < 0.01
    cluster.run(1)
    assert all(watch.versions == through(20) for watch in watches)
    assert watches[-1].kinds == ["watching", "changes"]


def test_a_crowd_that_is_always_due_leaves_half_the_time_to_the_log(simulate):
    cluster = simulate(1)
    readers = [cluster.client("n1") for _ in range(100)]
    watches = [reader.watch() for reader in readers]
    for reader in readers:
        reader.write_seconds = 0.002
    writer, started = cluster.client("n1"), cluster.time
    for number in range(1000):
        writer.publish({"n": number}).result()
    seconds, writes = cluster.time - started, sum(len(reader.frames) - 1 for reader in readers)
    assert 0.4 < writes * 0.002 / WRITES_IN_FLIGHT / seconds < 0.6
    cluster.run(0.1)
    assert {watch.versions[-1] for watch in watches} == {1000}


def test_a_client_that_is_behind_gets_longer_notices_and_still_its_answers(simulate):
    cluster = simulate(1)
    reader, writer = cluster.client("n1"), cluster.client("n1")
    reader.report()
    watches = [reader.watch() for _ in range(10)]
    for number in range(100):
        writer.publish({"n": number}).result()
    cluster.run(0.1)
    assert max(len(watch.versions) for watch in watches) < 10
    assert reader.content() == {"n": 99}
    reader.report()
    cluster.run(0.1)
    assert all(watch.versions == through(100) for watch in watches)
    assert max(len(watch.responses) for watch in watches) < 10


def test_a_clients_own_calls_do_not_keep_its_window_full(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    client.report()
    watch = client.watch()
    client.send(*(Request(get=DOCUMENT) for _ in range(200)))[-1].result()
    cluster.client("n1").publish_many(1)
    cluster.run(0.01)
    assert watch.versions == [1]


def test_all_subscriptions_get_a_share_before_the_window_closes(simulate):
    cluster = simulate(1)
    reader = cluster.client("n1")
    watches = [reader.watch() for _ in range(300)]
    reader.report()
    cluster.client("n1").publish({"a": "x" * 3000}).result()
    cluster.run(0.1)
    assert all(watch.versions == [1] for watch in watches)


def test_a_client_that_stops_reporting_is_a_slow_consumer(simulate):
    cluster = simulate(1)
    reader, writer = cluster.client("n1"), cluster.client("n1")
    reader.report()
    watch = reader.watch()
    for number in range(100):
        writer.publish({"n": number}).result()
    writer.publish_many(limits.DEFAULT_WATCH_BUFFER_EVENTS)
    cluster.run(limits.DEFAULT_SLOW_AFTER_SECONDS + 2)
    reader.report()
    cluster.run(0.1)
    assert watch.kinds[-1] == "snapshot_required"
    assert watch.versions == through(len(watch.versions))


def test_stalled_readers_give_their_slots_back(simulate):
    cluster = simulate(1)
    for _ in range(200):
        stalled_watch(cluster, "socket")
    healthy = cluster.client("n1").watch()
    cluster.client("n1").publish_many(1)
    cluster.run_until(lambda: healthy.versions == [1], seconds=0.5)


def test_a_client_that_never_reads_is_not_read_and_its_answers_are_not_built(simulate):
    cluster = simulate(1)
    cluster.client("n1").publish({"a": "x" * 200_000}).result()
    client = cluster.client("n1")
    client.stop_reading()
    for _ in range(5):
        assert client.session.has_capacity
        client.send(*(Request(get=DOCUMENT) for _ in range(1000)))
        cluster.run(0.01)
    assert not client.session.has_capacity
    assert [len(frame) for frame in client.frames] == [2]


def test_answers_that_are_slow_to_find_do_not_share_a_frame(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")

    def take_6_ms():
        cluster.time += 0.006
        return (0, "get", b"")

    for _ in range(6):
        client.session.connection.expect_answer(0)
        client.session.connection.answer(take_6_ms, 0)
    cluster.run(1)
    assert [len(frame) for frame in client.frames] == [2, 2, 2]


def test_cancelling_and_closing_empty_the_table(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    first, second = client.watch(), client.watch()
    never_opened = client.call("watch")
    client.session.handle([Request(id=call.id, cancel=Cancel()) for call in (first, never_opened)])
    client.publish_many(1)
    cluster.run(0.1)
    assert (first.versions, second.versions, never_opened.responses) == ([], [1], [])
    assert len(table(cluster)) == 1
    client.session.close()
    assert len(table(cluster)) == 0
    assert client.session.connection not in cluster.members["n1"].node.hub.connections


def test_an_id_in_use_is_refused(simulate):
    client = simulate(1).client("n1")
    watch = client.watch()
    with pytest.raises(ValidationError, match="open subscription"):
        client.session.handle([Request(id=watch.id, get=DOCUMENT)])


def test_a_node_stops_at_its_limit_of_subscriptions(simulate):
    client = simulate(1, shares={"subscriptions": 2}).client("n1")
    first, _ = client.watch(), client.watch()
    with pytest.raises(LimitExceeded, match="2 subscriptions"):
        client.watch()
    client.session.handle([Request(id=first.id, cancel=Cancel())])
    assert client.watch().kinds == ["watching"]


# The order check


def test_a_hole_in_the_chain_ends_the_watch_with_an_error(simulate):
    cluster = simulate(1, recent_events=0)
    client = cluster.client("n1")
    for number in range(5):
        client.publish({"n": number}).result()
        cluster["n1"].store.commit()  # Ends a run.
    cluster["n1"].store.db.execute("DELETE FROM runs WHERE version = 3")
    watch = client.call("watch", after_version=1)
    cluster.run(0.1)
    assert watch.versions == []
    assert isinstance(watch.error, InternalError)


@pytest.mark.parametrize("version", [1, 3])
def test_a_version_out_of_order_stops_the_node(version):
    recent = RecentEvents(10)
    recent.add("shop/prod", 1, b"")
    with pytest.raises(FatalError, match="in place of 2"):
        recent.add("shop/prod", version, b"")


def test_recent_events_are_capped_in_bytes():
    recent = RecentEvents(10_000)
    for version in through(40):
        recent.add("shop/prod", version, bytes(limits.MIB - 100))
    recent.trim()
    assert [v for v in through(40) if recent.holds("shop/prod", v)] == through(40, 25)
