"""The leader sends an entry while it syncs it, and counts itself only once that is done."""

import pytest

from raftcast.cluster.storage.disk import Lane


def test_a_commit_takes_one_sync_and_not_two(simulate):
    cluster = simulate()
    for member in cluster.members.values():
        member.disk.job_seconds = 0.01
    for name in cluster.names:
        cluster.settle()
        started = cluster.time
        cluster.client(name).publish({"a": name}).result()
        assert 0.01 < cluster.time - started < 0.012


@pytest.mark.parametrize("slow", ["n1", "n2"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_no_node_waits_for_a_heartbeat_to_apply_a_write(simulate, size, slow):
    cluster = simulate(size)
    cluster.members[slow].disk.job_seconds = 0.005
    for version, name in enumerate(cluster.names * 3, 1):
        cluster.client(name).publish({"a": version})
        cluster.run(0.02)
        applied = [cluster.client(each).content(stale=True) for each in cluster.names]
        assert applied == [{"a": version}] * size


def test_a_lone_voter_commits_as_soon_as_it_has_synced(simulate):
    cluster = simulate(1)
    cluster.members["n1"].disk.job_seconds, started = 0.005, cluster.time
    for number in range(5):
        cluster.client("n1").publish({"a": number}).result()
    assert 0.025 <= cluster.time - started < 0.035


@pytest.mark.parametrize("size", [3, 5])
def test_a_write_is_not_acknowledged_on_a_majority_that_counts_an_unsynced_leader(simulate, size):
    cluster = simulate(size)
    holders, rest = cluster.names[1 : size // 2 + 1], cluster.names[size // 2 + 1 :]
    cluster.cut("n1", *rest)
    cluster.members["n1"].disk.stalled.add(Lane.JOURNAL)
    before = cluster["n1"].journal.last.number
    write = cluster.client("n2").publish({"a": 1})
    cluster.run(0.45)
    assert all(cluster[name].journal.synced_index > before for name in holders)
    assert cluster["n1"].journal.commit_index == before
    assert not write.done
    assert cluster.client("n2").content(stale=True) == {}

    cluster.kill("n1", *holders, power_cut=True)
    cluster.start("n1")
    cluster.heal()
    cluster.elect(rest[0])
    cluster.start(*holders)
    assert cluster.agreed_content() == {}


def test_a_write_commits_as_soon_as_a_slow_leader_has_synced(simulate):
    cluster = simulate()
    cluster.members["n1"].disk.job_seconds, started = 0.03, cluster.time
    for name in ("n1", "n2"):
        cluster.client(name).publish({"a": 1}).result()
    assert 0.06 < cluster.time - started < 0.063
