"""A node that is told to stop, and a leader that is asked to hand over."""

import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.core.errors import Conflict, Unavailable
from raftcast.protos.log_pb2 import Batch
from raftcast.protos.session_pb2 import Request


def stop(cluster, *names):
    """Return how long it took."""
    started = cluster.time
    for name in names:
        cluster.stop(name)
    cluster.run_until(lambda: not cluster.members.keys() & set(names))
    return cluster.time - started


@pytest.mark.parametrize("size", [3, 5])
def test_a_leader_has_a_successor_before_it_goes_and_fails_no_write(simulate, size):
    cluster = simulate(size)
    cluster.candidates = set()  # No election of the ordinary kind.
    watch = cluster.client("n1").watch()
    writes = [cluster.client(name).publish({name: 1}) for name in cluster.names]
    assert stop(cluster, "n1") < 0.05
    assert len(cluster.leaders()) == 1
    assert sorted(write.result().version for write in writes) == list(range(1, size + 1))
    assert "stopping" in str(watch.client.session.connection.error)


def test_a_stopping_node_refuses_new_requests_and_answers_those_in_hand(simulate):
    cluster = simulate()
    earlier = cluster.client("n2").publish({"earlier": 1})
    cluster.stop("n2")
    later = cluster.client("n2").publish({"later": 1})
    assert cluster.members["n2"].node.why_not_ready() == "this node is stopping"
    cluster.run_until(lambda: "n2" not in cluster.members)
    assert earlier.acknowledged
    assert isinstance(later.error, Unavailable)
    assert cluster.agreed_content() == {"earlier": 1}
    assert cluster.leaders_by_term == {1: "n1"}


def test_the_successor_is_one_that_has_caught_up(simulate):
    cluster = simulate()
    cluster.candidates = set()
    cluster.members["n2"].disk.stalled.add(Lane.JOURNAL)
    cluster.network.held.add(("n1", "n2"))
    cluster.client("n1").publish({"a": 1}).result()
    assert stop(cluster, "n1") < 0.05
    assert cluster.leaders() == ["n3"]


def test_a_successor_that_has_just_frozen_is_passed_over(simulate):
    cluster = simulate(5)
    cluster.candidates = set()
    cluster.members["n2"].paused = True
    assert stop(cluster, "n1") < 0.5
    assert cluster.leaders() == ["n3"]


def test_the_successor_is_not_one_that_is_stopping_too(simulate):
    cluster = simulate(5)
    cluster.candidates = set()
    cluster.network.held.add(("n1", "n2"))
    cluster.client("n2").publish({"keeps it waiting": 1})
    cluster.stop("n2")
    cluster.run(0.01)
    cluster.network.held.clear()
    assert stop(cluster, "n1") < 0.05
    assert cluster.leaders() == ["n3"]


@pytest.mark.parametrize("size", [1, 3])
def test_a_whole_cluster_stops_at_once(simulate, size):
    cluster = simulate(size)
    assert stop(cluster, *cluster.names) < 0.05


def test_a_leader_whose_peers_are_silent_gives_up(simulate):
    cluster = simulate()
    for name in ("n2", "n3"):
        cluster.members[name].paused = True
    write = cluster.client("n1").publish({"a": 1})
    assert stop(cluster, "n1") < 2.1
    assert isinstance(write.client.session.connection.error, Unavailable)


def transfer(cluster, through, successor):
    request = Request(transfer_leader={"node": successor})
    return cluster.client(through).send(request)[0]


@pytest.mark.parametrize("through", ["n1", "n2", "n3"])
def test_a_transfer_through_any_node_fails_no_write(simulate, through):
    cluster = simulate()
    cluster.candidates = set()
    moved = transfer(cluster, through, "n3")
    writes = [cluster.client(name).publish({name: 1}) for name in cluster.names]
    moved.result()
    assert sorted(write.result().version for write in writes) == [1, 2, 3]
    assert cluster.leaders_by_term == {1: "n1", 2: "n3"}


def test_the_old_leader_does_not_stand_against_a_successor_that_syncs_slowly(simulate):
    """Its heartbeat tells of the new term before its request for votes may leave."""
    cluster = simulate()
    cluster.run(2)
    cluster.members["n3"].disk.job_seconds = 0.15
    transfer(cluster, "n1", "n3").result()
    assert cluster.leaders_by_term == {1: "n1", 2: "n3"}


def test_a_transfer_to_the_leader_changes_nothing(simulate):
    cluster = simulate()
    transfer(cluster, "n2", "n1").result()
    cluster.run(3)
    assert cluster.leaders_by_term == {1: "n1"}


def test_a_transfer_to_a_frozen_node_is_given_up_and_the_held_writes_commit(simulate):
    cluster = simulate()
    cluster.members["n3"].paused = True
    moved, started = transfer(cluster, "n1", "n3"), cluster.time
    assert cluster.client("n2").publish({"a": 1}).result().version == 1
    assert cluster.time - started < 1.2
    with pytest.raises(Conflict, match="n3 did not take over"):
        moved.result()
    assert cluster.leaders_by_term == {1: "n1"}


def test_a_transfer_to_a_node_that_is_down_is_refused_at_once(simulate):
    cluster = simulate()
    cluster.kill("n3")
    started = cluster.time
    with pytest.raises(Conflict, match="not connected"):
        transfer(cluster, "n2", "n3").result()
    assert cluster.time - started < 0.05


def test_a_leader_that_loses_its_quorum_during_a_transfer_drops_what_it_held(simulate):
    cluster = simulate()
    cluster.network.held |= {("n2", "n1"), ("n3", "n1")}
    cluster.run(1.55)
    cluster["n1"].hand_over_to("n3")
    cluster["n1"]._forwarding.append(Batch().SerializeToString())
    while cluster["n1"].role == "leader":  # It is to step down in a step, and not on its timer.
        cluster["n1"]._engine.tick_is_due = True
        cluster["n1"].wake()
        cluster.run(0.001)
    cluster.elect("n2")
    cluster.heal()
    assert cluster.client("n2").publish({"a": 1}).result().version == 1
    assert cluster.agreed_content() == {"a": 1}
