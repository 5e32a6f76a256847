"""Reads, time, bounds and elections in the replicated log."""

import dataclasses

import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.tuning import Tuning
from raftcast.core import limits
from raftcast.core.errors import FatalError, Unavailable
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch

from support.sim import EAGER_COMPACTION
from support.sim_client import publish_request


def test_a_read_on_a_lagging_follower_waits_for_the_write_before_it(simulate):
    cluster = simulate()
    cluster.network.held.add(("n1", "n3"))
    cluster.client("n1").publish({"a": 1}).result()
    reader = cluster.client("n3")
    read = reader.call("get")
    cluster.run(0.5)
    assert not read.done
    assert reader.content(stale=True) == {}
    cluster.heal()
    assert read.result().version == 1


def test_a_deposed_leader_does_not_answer_a_read_from_its_old_state(simulate):
    cluster = simulate()
    cluster.isolate("n1")
    cluster.elect("n2")
    cluster.client("n2").publish({"a": 1}).result()
    assert cluster["n1"].role == "leader"
    with pytest.raises(Unavailable):
        cluster.client("n1").content()


def test_waiting_requests_share_one_entry(simulate):
    cluster = simulate()
    before = cluster["n1"].journal.last.number
    calls = [cluster.client("n2").publish({"a": number}) for number in range(50)]
    calls += [cluster.client("n2").call("get") for _ in range(50)]
    assert [call.result().version for call in calls] == [*range(1, 51), *[50] * 50]
    assert cluster["n1"].journal.last.number == before + 1


def test_a_frame_is_never_split_across_entries(simulate):
    cluster = simulate(tuning=Tuning(entry_commands=10))
    for _ in range(3):
        last = cluster.client("n2").send(*(publish_request({"a": n}) for n in range(7)))[-1]
    last.result()
    batches = [Batch.FromString(entry.payload) for entry in cluster["n1"].journal.entries]
    assert [len(batch.commands) for batch in batches if batch.commands] == [7, 7, 7]


def test_a_full_queue_refuses_and_then_recovers(simulate):
    cluster = simulate(tuning=Tuning(queued_commands=5))
    calls = [cluster.client("n2").publish({"a": number}) for number in range(6)]
    with pytest.raises(Unavailable, match="queue of requests is full"):
        calls[5].result()
    assert calls[4].result().version == 5
    assert cluster.client("n2").publish({"a": 0}).result().version == 6


@pytest.mark.parametrize("reached_a_follower", [False, True])
def test_a_write_in_flight_when_the_leader_dies_commits_once(simulate, reached_a_follower):
    cluster = simulate()
    before = cluster["n3"].journal.last.number
    write = cluster.client("n2").publish({"a": 1})
    cluster.run_until(
        lambda: cluster["n3" if reached_a_follower else "n1"].journal.last[1] > before
    )
    cluster.kill("n1")
    assert write.result().version == 1
    cluster.run(1)
    assert cluster.client("n3").call("get").result().version == 1


def test_a_write_that_reaches_the_log_after_its_deadline_is_skipped(simulate):
    cluster = simulate()
    cluster.network.tamper = lambda source, target, message: not message.HasField("forward")
    forwards = cluster.network.record("forward")
    cluster.client("n2").publish({"abandoned": 1})
    cluster.run(limits.COMMAND_DEADLINE_MS / 1000 + 1)
    cluster.network.tamper = lambda source, target, message: True
    cluster.network.inject("n2", "n1", forwards[0][2])
    cluster.run(0.1)
    assert any(b"abandoned" in entry.payload for entry in cluster["n3"].journal.entries)
    assert cluster.agreed_content() == {}


def test_log_time_follows_the_leader_and_neither_jumps_nor_goes_back_with_a_new_one(simulate):
    cluster = simulate()
    cluster.run(10)
    before = cluster["n3"].store.log_time_ms
    assert 9000 <= before <= 10_500
    cluster.kill("n1")
    cluster.run(5)
    assert 4000 <= cluster["n3"].store.log_time_ms - before <= 5600


def test_a_node_out_of_touch_ends_its_streams_and_refuses_all_but_stale_reads(simulate):
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    watcher = cluster.client("n3")
    watcher.watch()
    cluster.isolate("n3")
    cluster.run(2.3)
    assert watcher.error is None
    cluster.run(1)
    assert isinstance(watcher.error, Unavailable)
    assert "out of touch" in cluster.members["n3"].node.why_not_ready()
    for call in (cluster.client("n3").publish({"b": 1}), cluster.client("n3").call("get")):
        with pytest.raises(Unavailable):
            call.result()
    assert cluster.client("n3").content(stale=True) == {"a": 1}
    cluster.heal()
    assert cluster.agreed_content() == {"a": 1}


def test_replaying_old_log_time_does_not_make_a_node_ready(simulate):
    cluster = simulate()
    cluster.run(5)
    cluster.isolate("n3")
    cluster.restart("n3", power_cut=True)
    cluster.run(0.5)
    assert cluster["n3"].store.log_time_ms > 0
    assert not cluster["n3"].ready


@pytest.mark.parametrize("seed", range(10))
def test_a_closed_connection_elects_a_leader_without_waiting_for_a_timeout(simulate, seed):
    cluster = simulate(seed=seed)
    cluster.kill("n1")
    killed_at = cluster.time
    cluster.client("n3").publish({"a": 1}).result()
    assert cluster.time - killed_at < cluster.tuning.election_min_seconds / 2


def test_a_leader_that_hears_nobody_steps_down_and_is_replaced(simulate):
    cluster = simulate()
    cluster.network.held |= {("n2", "n1"), ("n3", "n1")}
    cluster.run_until(lambda: len(cluster.leaders_by_term) == 2, seconds=5)
    assert cluster["n1"].role != "leader"


def test_a_slow_disk_does_not_stall_heartbeats(simulate):
    cluster = simulate()
    cluster.members["n1"].disk.stalled.add(Lane.JOURNAL)
    write = cluster.client("n1").publish({"a": 1})
    cluster.run(cluster.tuning.election_max_seconds + 0.3)
    cluster.members["n1"].disk.stalled.clear()
    assert write.result().version == 1
    assert cluster.leaders_by_term == {1: "n1"}


def test_a_stall_of_all_nodes_at_once_causes_no_election(simulate):
    cluster = simulate()
    for member in cluster.members.values():
        member.paused = True
    cluster.run(2.4)
    for name in ("n3", "n2", "n1"):
        cluster.members[name].paused = False
        cluster.run(0.05)
    cluster.run(3)
    assert (cluster["n1"].role, cluster.leaders_by_term) == ("leader", {1: "n1"})


def test_a_leader_with_a_slow_disk_makes_way_for_a_faster_majority(simulate):
    cluster = simulate()
    cluster.members["n1"].disk.job_seconds = 1
    cluster.run_until(lambda: len(cluster.leaders_by_term) > 1, seconds=5)
    cluster.run(1)
    started = cluster.time
    cluster.client("n2").publish({"a": 1}).result()
    assert cluster.time - started < 0.1


@pytest.mark.parametrize("slow", [["n1", "n2"], ["n1", "n2", "n3"]])
def test_it_stays_if_no_majority_is_faster(simulate, slow):
    cluster = simulate()
    for name in slow:
        cluster.members[name].disk.job_seconds = 0.6
    cluster.run(30)
    assert cluster.leaders_by_term == {1: "n1"}


def test_a_leader_whose_disk_hangs_is_replaced(simulate):
    cluster = simulate()
    cluster.members["n1"].disk.stalled.add(Lane.JOURNAL)
    cluster.run_until(lambda: len(cluster.leaders_by_term) == 2, seconds=4)
    cluster.run_until(lambda: cluster["n2"].ready)
    assert cluster.client("n2").publish({"a": 1}).result().version == 1


SMALL_BUFFERS = Tuning(send_buffer_bytes=50_000, backlog_bytes=50_000)


def test_a_silent_peer_is_sent_a_bounded_amount(simulate):
    cluster = simulate(tuning=SMALL_BUFFERS)
    cluster.members["n3"].paused = True
    for number in range(50):
        cluster.client("n1").publish({"a": [number, "x" * 10_000]}).result()
    cluster.run(20)
    assert 50_000 <= cluster.members["n1"].buffered_bytes("n3") < 62_000
    cluster.members["n3"].paused = False
    assert cluster.agreed_content()["a"][0] == 49


def test_a_follower_whose_disk_hangs_takes_a_bounded_amount(simulate):
    cluster = simulate(tuning=SMALL_BUFFERS)
    cluster.members["n3"].disk.stalled.add(Lane.JOURNAL)
    for number in range(50):
        cluster.client("n1").publish({"a": [number, "x" * 10_000]}).result()
    assert sum(len(entry.payload) for entry in cluster["n3"].journal.entries) < 62_000
    cluster.members["n3"].disk.stalled.clear()
    assert cluster.agreed_content()["a"][0] == 49


@pytest.mark.parametrize(
    "tuning",
    [Tuning(compact_entries=10, keep_entries=5), Tuning(compact_bytes=10_000, keep_bytes=5000)],
    ids=["count", "bytes"],
)
def test_the_journal_stays_small(simulate, tuning):
    cluster = simulate(tuning=tuning)
    for number in range(100):
        cluster.client("n1").publish({"a": [number, "x" * 1000]}).result()
    cluster.settle()
    for name in cluster.names:
        assert len(cluster[name].journal.entries) < 20
        assert len((cluster.folder(name) / "journal").read_bytes().rstrip(b"\0")) < 25_000


def test_writes_during_a_slow_snapshot_do_not_call_for_another(simulate):
    cluster = simulate(tuning=dataclasses.replace(EAGER_COMPACTION, hold_entries=1000))
    cluster.isolate("n3")
    for number in range(30):
        cluster.client("n1").publish({"a": number}).result()
    cluster.members["n3"].disk.job_seconds = 0.05
    cluster.heal()
    for number in range(300):
        cluster.client("n1").publish({"a": number}).result()
    assert cluster.agreed_content() == {"a": 299}
    assert cluster["n3"].snapshots_installed == 1
    cluster.run(1)
    for name in cluster.names:
        files = [path.name for path in cluster.folder(name).iterdir()]
        assert len([file for file in files if file.endswith(".db") or "transfer" in file]) == 1


@pytest.mark.parametrize(
    "batch",
    [
        Batch(format=FORMAT_VERSION + 1),
        Batch(format=1, deadline_ms=10**9, commands=[b"\xfa\x07\x00"]),
    ],
    ids=["format", "command"],
)
def test_an_entry_from_a_later_release_stops_the_node_and_says_why(simulate, batch):
    cluster = simulate()
    # As a leader of that release would.
    cluster["n1"]._forwarding.append(batch.SerializeToString())
    cluster["n1"].wake()
    with pytest.raises(FatalError, match="upgrade this node"):
        cluster.run(0.1)


@pytest.mark.parametrize("days", [-400, 400])
def test_a_wall_clock_that_jumps_expires_nothing_and_causes_no_election(simulate, days):
    cluster = simulate()
    cluster.client("n1", "bob").subscribe().client.session.close()
    first = cluster.client("n1").say("kept", idempotency_key="key").result()
    log_time_ms = cluster["n1"].store.log_time_ms
    for member in cluster.members.values():
        member.wall_clock_ms += days * 86_400_000
    cluster.run(3)
    assert cluster["n1"].store.log_time_ms - log_time_ms < 4000
    again = cluster.client("n2").say("kept", idempotency_key="key").result()
    assert (again.status, again.seq) == ("duplicate", first.seq)
    inbox = cluster.client("n3", "bob").subscribe()
    cluster.run(0.1)
    assert inbox.payloads == ["kept"]
    assert cluster.leaders_by_term == {1: "n1"}


@pytest.mark.parametrize("size", [1, 3])
def test_log_time_keeps_pace_and_does_not_jump_when_every_node_was_suspended(simulate, size):
    cluster = simulate(size)
    first = cluster.client("n1").publish({"a": 1}, idempotency_key="key").result()
    started_ms = cluster["n1"].store.log_time_ms
    cluster.run(20)
    assert cluster["n1"].store.log_time_ms - started_ms == pytest.approx(20_000, abs=700)
    for is_paused, seconds in ((True, 700), (False, 2)):
        for member in cluster.members.values():
            member.paused = is_paused
        cluster.run(seconds)
    cluster.settle()
    assert cluster["n1"].store.log_time_ms - started_ms < 24_000
    assert cluster.client("n1").publish({"a": 1}, idempotency_key="key").result() == first


@pytest.mark.parametrize("size", [3, 5])
def test_a_follower_and_its_leader_are_a_majority_of_three_but_not_of_five(simulate, size):
    cluster = simulate(size)
    cluster.cut("n1", *cluster.names[2:])
    cluster.network.tamper = lambda source, target, message: not message.HasField("append_reply")
    write = cluster.client("n2").publish({"a": 1})
    cluster.run(0.1)
    assert write.acknowledged == (size == 3)


def test_a_follower_does_not_commit_an_earlier_terms_entry_by_itself(simulate):
    """Figure 8 of the Raft paper. Large entries make an append stop short of the new term."""
    cluster = simulate()
    cluster.isolate("n1")
    committed = cluster["n1"].journal.commit_index
    for letter in b"a", b"b", b"c":
        cluster["n1"]._forwarding.append(Batch(format=1, id=letter * 2**21).SerializeToString())
    cluster["n1"].wake()
    cluster.candidates = {"n1"}
    cluster.run(0.1)
    cluster.restart("n1")
    appends = cluster.network.record("append")
    cluster.heal()
    cluster.settle()
    earlier = [m.append for _, _, m in appends if [e.term for e in m.append.entries] == [1, 1]]
    assert earlier[0].commit_index <= committed


@pytest.mark.parametrize("seed", range(4))
def test_a_frozen_leader_is_replaced_within_a_second(simulate, seed):
    cluster = simulate(seed=seed)
    cluster.members["n1"].paused = True
    write = cluster.client("n2").publish({"a": 1})
    cluster.run(0.95)
    assert write.acknowledged


def test_a_leader_that_has_been_slow_is_given_longer_for_a_while(simulate):
    cluster = simulate()
    for pause in (0.45, 1.1, 1.5):
        cluster.members["n1"].paused = True
        cluster.run(pause)
        cluster.members["n1"].paused = False
        cluster.run(1)
    assert cluster.leaders_by_term == {1: "n1"}
    cluster.run(31)
    cluster.members["n1"].paused = True
    cluster.run(0.95)
    assert len(cluster.leaders_by_term) == 2
