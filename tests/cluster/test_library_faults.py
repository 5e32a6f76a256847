"""Each way in which stock PySyncObj loses or invents writes, tried against our safeguards."""

import itertools
import pickle
from dataclasses import replace

import apsw
import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.core.errors import Conflict, FatalError, Unavailable
from raftcast.protos.log_pb2 import Batch
from raftcast.protos.peer_pb2 import PeerMessage, VoteRequest

from support.sim import EAGER_COMPACTION
from support.sim_client import publish_request


def write_each(cluster, name, keys):
    """One log entry for each key."""
    client = cluster.client(name)
    for key in keys:
        client.publish({key: 1}).result()


def numbered(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def depose_n1_with_an_uncommitted_write(cluster):
    cluster.isolate("n1")
    ghost = cluster.client("n1").publish({"ghost": 1})
    cluster.elect("n2")
    assert b"ghost" in b"".join(entry.payload for entry in cluster["n1"].journal.entries)
    return ghost


# The log, term and vote are never synced


@pytest.mark.parametrize("size", [1, 3])
def test_a_write_survives_a_power_cut_at_the_moment_it_is_acknowledged(simulate, size):
    cluster = simulate(size)
    cluster.client("n1").publish({"kept": 1}).result()
    cluster.restart(*cluster.names, power_cut=True)
    assert cluster.agreed_content() == {"kept": 1}


@pytest.mark.parametrize(("size", "slow"), [(1, ["n1"]), (3, ["n1"]), (3, ["n2", "n3"])])
def test_nothing_is_acknowledged_or_delivered_before_a_majority_has_synced(simulate, size, slow):
    cluster = simulate(size)
    watches = [cluster.client(name).watch() for name in cluster.names]
    for name in slow:
        cluster.members[name].disk.stalled.add(Lane.JOURNAL)
    write = cluster.client("n1").publish({"a": 1})
    cluster.run(1)
    assert not write.done
    assert not any(watch.versions for watch in watches)
    for name in slow:
        cluster.members[name].disk.stalled.clear()
    assert write.result().version == 1


def test_a_vote_survives_a_power_cut_at_the_moment_it_is_sent(simulate):
    cluster = simulate()
    cluster.candidates = set()
    grants = cluster.network.record("vote_grant")
    request = PeerMessage(term=9, vote_request=VoteRequest(last_index=999, last_term=8))
    cluster.network.inject("n1", "n2", request)
    cluster.run_until(lambda: grants)
    cluster.restart("n2", power_cut=True)
    cluster.network.inject("n3", "n2", request)
    cluster.run(1)
    assert [(source, target) for source, target, _ in grants] == [("n2", "n1")]


# Trimming is not atomic


def test_no_crash_point_in_compaction_loses_a_write(simulate):
    for steps in itertools.count():
        cluster = simulate(1, tuning=EAGER_COMPACTION, seed=steps)
        client, disk, written = cluster.client("n1"), cluster.members["n1"].disk, []
        while not disk.jobs[Lane.BULK]:
            written.append(f"k{len(written)}")
            client.publish({written[-1]: 1}).result()
        disk.crash_after(steps)
        cluster.run(0.05)
        crashed = "n1" not in cluster.members
        if not crashed:
            assert cluster["n1"].journal.first_index > 1
            cluster.kill("n1", power_cut=True)
        cluster.start("n1")
        assert set(cluster.agreed_content()) == set(written)
        if not crashed:
            break
    assert steps >= 5


# A re-sent append truncates entries that do not conflict


def test_an_append_that_comes_again_deletes_nothing(simulate):
    cluster = simulate()
    cluster.isolate("n3")
    appends = cluster.network.record("append")
    write_each(cluster, "n1", ["first", "second"])
    first = next(message for _, _, message in appends if message.append.entries)
    cluster.network.wires["n1", "n2"].clear()
    cluster.network.inject("n1", "n2", first)
    cluster.run_until(lambda: not cluster.network.wires["n1", "n2"])
    cluster.kill("n1")
    cluster.heal()
    assert set(cluster.agreed_content()) == {"first", "second"}


# A message that names no entry commits the follower's divergent tail


@pytest.mark.parametrize("tuning", [None, EAGER_COMPACTION], ids=["from the log", "by snapshot"])
def test_a_deposed_leader_never_delivers_its_uncommitted_write(simulate, tuning):
    cluster = simulate(tuning=tuning)
    watch = cluster.client("n1").watch()
    ghost = depose_n1_with_an_uncommitted_write(cluster)
    write_each(cluster, "n2", numbered("real", 30))
    cluster.network.tamper = lambda source, target, message: not message.HasField("forward")
    cluster.heal()
    cluster.run_until(lambda: len(watch.versions) == 30)
    assert [list(change.changed) for change in watch.changes] == [[k] for k in numbered("real", 30)]
    assert cluster["n1"].snapshots_installed == (1 if tuning else 0)
    assert not ghost.acknowledged


def test_a_commit_index_reaches_no_further_than_the_entries_that_came_with_it(simulate):
    cluster = simulate()
    agreed = cluster["n1"].journal.last
    depose_n1_with_an_uncommitted_write(cluster)
    write_each(cluster, "n2", numbered("real", 3))
    cluster.network.tamper = lambda source, target, message: not message.HasField("append")
    cluster.heal()
    heartbeat = PeerMessage(term=cluster["n2"].journal.term)
    heartbeat.append.previous_index, heartbeat.append.previous_term = agreed[1:]
    heartbeat.append.commit_index = cluster["n2"].journal.commit_index
    cluster.network.inject("n2", "n1", heartbeat)
    cluster.run(0.1)
    assert cluster.client("n1").content(stale=True) == {}


# Replies carry no term, and votes are counted twice


def test_a_reply_from_an_earlier_term_commits_nothing(simulate):
    cluster = simulate()
    old_term = cluster["n1"].journal.term
    cluster.restart("n1")
    cluster.elect("n1")
    cluster.network.tamper = lambda source, target, message: not message.HasField("append")
    write = cluster.client("n1").publish({"alone": 1})
    cluster.run(0.1)
    late = PeerMessage(term=old_term)
    late.append_reply.accepted, late.append_reply.index = True, cluster["n1"].journal.last.number
    cluster.network.inject("n2", "n1", late)
    cluster.run(0.5)
    assert not write.done


def test_a_vote_that_arrives_twice_counts_once(simulate):
    cluster = simulate(5)

    def repeat_one_vote_and_lose_the_rest(source, target, message):
        if message.HasField("vote_grant") and source == "n3":
            cluster.network.inject(source, target, message)
        return not message.HasField("vote_grant") or source == "n3"

    cluster.network.tamper, cluster.candidates = repeat_one_vote_and_lose_the_rest, {"n2"}
    cluster.kill("n1")
    cluster.run(0.9)
    assert cluster["n2"].role == "candidate"


# A failed or stale snapshot is acknowledged


def leave_n3_behind_the_log(cluster):
    cluster.isolate("n3")
    write_each(cluster, "n1", numbered("old", 30))
    assert cluster["n1"].journal.first_index > cluster["n3"].journal.last.number


@pytest.mark.parametrize("fault", ["flipped bit", "lost connection"])
def test_a_snapshot_that_arrives_damaged_is_not_acknowledged_and_comes_again(simulate, fault):
    cluster = simulate(tuning=EAGER_COMPACTION)
    leave_n3_behind_the_log(cluster)
    spoiled = []

    def spoil_one_part(source, target, message):
        part = message.snapshot_part
        if part.offset and not spoiled:
            spoiled.append(part.transfer)
            part.data = bytes([part.data[0] ^ 1]) + part.data[1:]

    cluster.network.tamper = spoil_one_part
    parts, replies = cluster.network.record("snapshot_part"), cluster.network.record("append_reply")
    cluster.heal()
    cluster.run_until(lambda: spoiled)
    if fault == "lost connection":
        cluster.isolate("n3")
        cluster.heal()
    cluster.run_until(lambda: parts[-1][2].snapshot_part.transfer != spoiled[0])
    assert cluster["n3"].snapshots_installed == 0
    assert not any(m.append_reply.accepted for source, _, m in replies if source == "n3")
    assert set(cluster.agreed_content()) == set(numbered("old", 30))


def test_a_stale_snapshot_does_not_replace_a_longer_log(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    leave_n3_behind_the_log(cluster)
    parts = cluster.network.record("snapshot_part")
    cluster.heal()
    cluster.settle()
    cluster.isolate("n2")
    write_each(cluster, "n1", ["new"])
    for _, _, message in list(parts):
        cluster.network.inject("n1", "n3", message)
        cluster.run(0.01)
    assert cluster["n3"].snapshots_installed == 1
    cluster.kill("n1")
    cluster.heal()
    assert "new" in cluster.agreed_content()


def test_no_crash_point_in_installing_a_snapshot_harms_the_follower(simulate):
    for steps in itertools.count():
        cluster = simulate(tuning=EAGER_COMPACTION, seed=steps)
        leave_n3_behind_the_log(cluster)
        cluster.members["n3"].disk.crash_after(steps)
        cluster.heal()
        cluster.run(0.05)
        if "n3" in cluster.members:
            assert cluster["n3"].snapshots_installed == 1
            break
        cluster.start("n3")
        assert cluster["n3"].role == "follower"
        had_switched = cluster.client("n3").content(stale=True) != {}
        assert set(cluster.agreed_content()) == set(numbered("old", 30))
        assert cluster["n3"].snapshots_installed == (0 if had_switched else 1)
    assert steps >= 10


# Callbacks never fire, or fire for another process's request


def test_a_write_forwarded_over_a_link_that_breaks_gets_an_answer(simulate):
    cluster = simulate()
    cluster.network.held.add(("n2", "n1"))
    write = cluster.client("n2").publish({"a": 1})
    cluster.run(0.01)
    cluster.cut("n1", "n2")
    cluster.heal()
    cluster.run(0.01)
    assert isinstance(write.error, Unavailable)


def test_a_write_that_vanishes_on_its_way_gets_an_answer(simulate):
    cluster = simulate()
    cluster.network.tamper = lambda source, target, message: not message.HasField("forward")
    with pytest.raises(Unavailable, match="no quorum answered"):
        cluster.client("n2").publish({"a": 1}).result()


def test_a_write_hidden_inside_a_snapshot_gets_an_answer_and_is_not_repeated(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.network.held.add(("n1", "n3"))
    write = cluster.client("n3").publish({"once": 1})
    cluster.run(0.01)
    cluster.isolate("n3")
    cluster.restart("n1")
    cluster.elect("n2")
    write_each(cluster, "n2", numbered("later", 30))
    cluster.join("n3", "n2")
    cluster.run(1)
    assert cluster["n3"].snapshots_installed == 1
    assert isinstance(write.error, Unavailable)
    assert cluster.client("n2").call("get").result().version == 31


def test_a_batch_of_an_earlier_process_does_not_answer_this_one(simulate):
    cluster = simulate()

    def restart_and_lose_a_write(key):
        cluster.network.tamper = lambda source, target, message: True
        cluster.restart("n2")
        cluster.settle()
        cluster.network.tamper = lambda source, target, message: not message.HasField("forward")
        forwards = cluster.network.record("forward")
        write = cluster.client("n2").publish({key: 1})
        cluster.run_until(lambda: forwards)
        return write, forwards[0][2]

    _, delayed = restart_and_lose_a_write("before")
    write, _ = restart_and_lose_a_write("after")
    cluster.network.inject("n2", "n1", delayed)
    cluster.run(0.5)
    assert cluster.client("n1").content() == {"before": 1}
    assert not write.done


# An exception in apply or in a callback


def test_a_refusal_is_a_result_and_the_log_moves_on(simulate):
    cluster = simulate()
    refused, accepted = cluster.client("n2").send(
        publish_request({"a": 1}, if_version=7), publish_request({"b": 2})
    )
    assert accepted.result().version == 1
    assert isinstance(refused.error, Conflict)
    assert cluster.agreed_content() == {"b": 2}


def test_an_entry_is_applied_once_whether_or_not_the_state_was_saved(simulate):
    cluster = simulate(1)
    write_each(cluster, "n1", ["saved"])
    cluster.run(cluster.tuning.state_commit_seconds)
    write_each(cluster, "n1", ["unsaved"])
    cluster.restart("n1")
    assert cluster.members["n1"].node.documents.tables.find("shop/prod").version == 1
    cluster.settle()
    assert cluster.client("n1").call("get").result().version == 2


@pytest.mark.parametrize("step", ["write", "sync", "rename"])
def test_a_storage_error_ends_the_node_and_the_others_carry_on(simulate, step):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.tolerates = lambda error: True

    def fail(attempted, name):
        if attempted == step:
            raise OSError("the disk is full")

    cluster.members["n2"].disk.before_step = fail
    write_each(cluster, "n1", numbered("k", 30))
    assert [(name, str(error)) for name, error in cluster.failures.items()] == [
        ("n2", "the disk is full")
    ]
    cluster.start("n2")
    assert len(cluster.agreed_content()) == 30


def test_a_disk_that_fills_at_any_step_of_a_snapshot_ends_only_its_node(simulate):
    victim = "n3"  # The sender writes nothing.
    for steps in itertools.count(step=2):
        cluster = simulate(tuning=replace(EAGER_COMPACTION, snapshot_part_bytes=2**16), seed=steps)
        leave_n3_behind_the_log(cluster)
        cluster.tolerates = lambda error: isinstance(error, OSError)
        cluster.members[victim].disk.fail_after(steps, OSError("the disk is full"))
        cluster.heal()
        cluster.run(0.05)
        if not cluster.failures:
            break
        assert list(cluster.failures) == [victim]
        write_each(cluster, "n2", ["meanwhile"])
        cluster.start(victim)
        assert set(cluster.agreed_content()) == {*numbered("old", 30), "meanwhile"}
    assert steps >= 4


def test_a_database_error_in_apply_ends_the_node(simulate):
    cluster = simulate()
    cluster.tolerates = lambda error: True
    cluster["n2"].store.db.execute("PRAGMA max_page_count=1")
    cluster.client("n1").publish({"large": "x" * 200_000}).result()
    cluster.run(0.1)
    assert isinstance(cluster.failures["n2"], apsw.FullError)


def test_a_transaction_that_sqlite_gave_up_ends_the_node(simulate):
    cluster = simulate(1)
    write_each(cluster, "n1", ["a"])
    cluster["n1"].store.db.execute("ROLLBACK")
    with pytest.raises(FatalError, match="rolled back"):
        write_each(cluster, "n1", ["b"])


# Chunking of large entries is broken


def test_the_largest_entries_replicate(simulate):
    cluster = simulate()
    cluster.isolate("n3")
    author = "\N{GRINNING FACE}" * 128
    for _ in range(3):
        frame = [publish_request({"k": "\xff" * 333}) for _ in range(1024)]
        assert cluster.client("n2", token=author).send(*frame)[-1].result()
    assert max(len(entry.payload) for entry in cluster["n1"].journal.entries) > 2.5 * 2**20
    cluster.heal()
    assert cluster.agreed_content() == {"k": "\xff" * 333}


# Method ids follow sorted names, and the stock transport unpickles


def test_no_entry_is_ever_unpickled_or_names_a_method(simulate, monkeypatch):
    for name in ("loads", "_loads", "load"):
        monkeypatch.setattr(pickle, name, lambda *args: pytest.fail("unpickled"))
    cluster = simulate(tuning=EAGER_COMPACTION)
    leave_n3_behind_the_log(cluster)
    cluster.heal()
    cluster.restart("n2")
    assert len(cluster.agreed_content()) == 30
    cluster.tolerates = lambda error: True
    a_library_command = b"\x00" + pickle.dumps((0, ()), 2)
    cluster.network.inject(
        "n2", "n1", PeerMessage(term=cluster["n1"].journal.term, forward=a_library_command)
    )
    cluster.run(0.1)
    assert not cluster.failures


# No pre-vote


@pytest.mark.parametrize("cut_from", [["n1"], ["n1", "n2"]])
def test_a_node_that_loses_the_leader_does_not_depose_it(simulate, cut_from):
    cluster = simulate()
    cluster.cut("n3", *cut_from)
    cluster.run(10)
    cluster.heal()
    cluster.settle()
    assert cluster.leaders_by_term == {1: "n1"}
    assert [cluster[name].journal.term for name in cluster.names] == [1, 1, 1]


# A divergent follower never catches up, and the leader spins


def test_a_divergent_follower_far_behind_goes_straight_back_to_its_commit_index(simulate):
    cluster = simulate()
    cluster.isolate("n1")
    agreed = cluster["n1"].journal.commit_index
    for number in range(10):
        cluster["n1"]._forwarding.append(Batch(format=1, id=b"%d" % number).SerializeToString())
    cluster.elect("n2")
    write_each(cluster, "n2", numbered("real", 20))
    cluster.restart("n2")
    cluster.elect("n3")
    replies = cluster.network.record("append_reply")
    cluster.heal()
    assert set(cluster.agreed_content()) == set(numbered("real", 20))
    refusals = [m.append_reply for s, _, m in replies if s == "n1" and not m.append_reply.accepted]
    assert {refusal.index for refusal in refusals} == {agreed}


def test_a_leader_that_is_copying_a_snapshot_sends_nothing_more_and_keeps_committing(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    leave_n3_behind_the_log(cluster)
    cluster.run(0.01)
    disk = cluster.members["n1"].disk
    disk.stalled.add(Lane.BULK)
    cluster.heal()
    cluster.run_until(lambda: disk.jobs[Lane.BULK])
    appends = cluster.network.record("append")
    write_each(cluster, "n1", numbered("meanwhile", 20))
    cluster.run(2)
    assert [message for _, target, message in appends if target == "n3"] == []
    assert len(disk.jobs[Lane.BULK]) <= 3, "the copy, the scan and the compactor have one each"
    disk.stalled.clear()
    assert len(cluster.agreed_content()) == 50
    assert cluster.leaders_by_term == {1: "n1"}


# Membership changes overlap, and are forgotten


def test_flags_do_not_change_the_voters(simulate):
    cluster = simulate()
    cluster.kill("n1")
    cluster.founders = ["n1", "n2", "n4"]
    with pytest.raises(FatalError, match="voters are fixed"):
        cluster.start("n1")
