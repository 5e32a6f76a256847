"""Relays serve every call, never vote, and cost the leader nothing."""

import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.core.errors import Conflict, Unavailable
from raftcast.protos.cluster_pb2 import TransferLeaderRequest
from raftcast.protos.peer_pb2 import PeerMessage

from support.sim import EAGER_COMPACTION
from support.sim_traffic import leaders_traffic


def with_relays(simulate, count, size=3, **options):
    cluster = simulate(size, **options)
    cluster.grow(*(f"r{number}" for number in range(1, count + 1)), relay=True)
    cluster.run(0.5)
    return cluster


def sources(cluster):
    return {name: cluster[name].route.source for name in cluster.members if name[0] == "r"}


def status(cluster, name):
    return {node.id: node for node in cluster.client(name).call("status").result().nodes}


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_relay_of_a_relay_writes_reads_watches_and_is_present(simulate, size):
    cluster = with_relays(simulate, 5, size)
    assert sources(cluster)["r5"] == "r1"
    far, near = cluster.client("r5", "far"), cluster.client("n1", "near")
    watch = far.watch()
    for number in range(1, 11, 2):
        assert far.publish({"n": number}).result().version == number
        near.publish({"n": number + 1}).result()
        assert far.content() == {"n": number + 1}
    far.session.mark_online()
    messages = far.subscribe()
    (member,) = near.call("who", room="lobby").result().members
    assert (member.id, member.online) == ("far", True)
    near.say("hello").result()
    cluster.settle()
    assert (watch.versions, messages.payloads) == (list(range(1, 11)), ["hello"])


def test_a_read_on_a_relay_waits_for_what_its_source_has_yet_to_apply(simulate):
    cluster = with_relays(simulate, 1)
    cluster.network.seconds["n1", sources(cluster)["r1"]] = 0.05
    cluster.client("n1").publish({"a": 1}).result()
    assert cluster.client("r1").content() == {"a": 1}


def test_every_node_has_every_others_status_and_address(simulate):
    cluster = with_relays(simulate, 6)
    cluster.kill("r6")
    cluster.run(1)
    for name in ("n1", "n3", "r2", "r5"):
        nodes = status(cluster, name)
        assert [node.role for node in nodes.values()] == [
            *("leader", "follower", "follower", *["relay"] * 5, "unreachable")
        ]
        assert (nodes["r5"].source, nodes["r5"].ready, nodes["r6"].member) == ("r1", True, "relay")
        assert "r5:1" in cluster.members[name].node.welcome().endpoints


def test_members_and_the_leader_are_changed_through_a_relay(simulate):
    cluster = with_relays(simulate, 5)
    with pytest.raises(Conflict, match="r2 is already a member"):
        cluster.add_member("r2", via="r5").result()
    with pytest.raises(Conflict, match="r2 cannot lead: it is a relay"):
        cluster.ask("r5", TransferLeaderRequest(node="r2")).result()
    cluster.ask("r5", TransferLeaderRequest(node="n2")).result()
    cluster.remove_member("r1", via="r5").result()
    cluster.run(1)
    assert cluster.removed == {"r1"}
    assert set(sources(cluster).values()) == {"n1", "n3"}


def test_relays_follow_the_only_voter_to_a_new_address(simulate):
    cluster = with_relays(simulate, 6, size=1)
    cluster.kill("n1")
    cluster.moves["n1"] += 1
    cluster.start("n1")
    cluster.elect("n1")
    cluster.move_member("n1", via="n1").result()
    cluster.settle()
    assert cluster.client("r6").publish({"a": 1}).result().version == 1


def test_a_relay_counts_for_no_commit_and_no_election(simulate):
    cluster = with_relays(simulate, 2)
    cluster.kill("n2", "n3")
    watch, write = cluster.client("r1").call("watch"), cluster.client("n1").publish({"a": 1})
    cluster.run(10)
    assert (write.acknowledged, watch.versions, cluster.leaders()) == (False, [], [])
    assert set(sources(cluster).values()) == {"n1"}
    assert cluster["r1"].journal.last.number == cluster["n1"].journal.commit_index


def test_a_relay_is_sent_nothing_that_its_source_has_yet_to_sync(simulate):
    """A follower's early commit holds only once it has synced the entry itself."""
    cluster = with_relays(simulate, 1)
    watch, source = cluster.client("r1").watch(), sources(cluster)["r1"]
    cluster.members[source].disk.stalled.add(Lane.JOURNAL)
    cluster.cut("n1", *({"n2", "n3"} - {source}))
    cluster.client("n1").publish({"a": 1})
    cluster.run(0.3)
    assert cluster[source].journal.commit_index > cluster["n1"].journal.commit_index
    assert not watch.versions
    assert cluster["r1"].journal.last.number <= cluster[source].journal.synced_index


def test_a_batch_of_an_earlier_term_is_not_passed_on(simulate):
    """Its relay sends it again, so it would be applied twice."""
    cluster = with_relays(simulate, 1)
    forwards = cluster.network.record("forward")
    cluster.client("r1").publish({"a": 1}).result()
    cluster.ask("n1", TransferLeaderRequest(node="n3")).result()
    cluster.settle()
    late = PeerMessage(term=1, forward=forwards[0][2].forward)
    cluster.network.inject("r1", sources(cluster)["r1"], late)
    cluster.run(0.5)
    assert cluster.client("n1").call("get").result().version == 1


def test_a_relay_that_is_cut_off_says_so_and_still_serves_stale_reads(simulate):
    cluster = with_relays(simulate, 1)
    cluster.client("r1").publish({"a": 1}).result()
    client = cluster.client("r1")
    client.watch()
    cluster.isolate("r1")
    cluster.run(3.5)
    assert isinstance(client.error, Unavailable)
    assert "it reaches no source" in cluster.members["r1"].node.why_not_ready()
    assert status(cluster, "n1")["r1"].role == "unreachable"
    cluster.restart("r1")
    cluster.run(0.1)
    assert cluster.client("r1").content(stale=True) == {"a": 1}
    with pytest.raises(Unavailable):
        cluster.client("r1").content()


@pytest.mark.parametrize(
    "victim", ["n2", *(pytest.param(n, marks=pytest.mark.long) for n in ("r1", "n1"))]
)
@pytest.mark.parametrize("fault", ["killed", "frozen", "cut from the voters", "hung disk"])
def test_a_relay_finds_a_new_source_in_time_and_moves_back(simulate, victim, fault):
    cluster = with_relays(simulate, 5)
    before, client = sources(cluster), cluster.client("r5")
    watch = client.watch()
    if fault == "killed":
        cluster.kill(victim)
    elif fault == "frozen":
        cluster.members[victim].paused = True
    elif fault == "hung disk":
        cluster.members[victim].disk.stalled.add(Lane.JOURNAL)
    else:
        cluster.cut(victim, *({"n1", "n2", "n3"} - {victim}))
    cluster.run(4)
    cluster.client("r5").publish({"a": 1}).result()
    if (victim, fault) != ("n1", "hung disk"):  # Then no node is in touch for a moment.
        cluster.run_until(lambda: watch.versions == [1], 1)
    if victim in cluster.members:
        cluster.kill(victim)
    cluster.start(victim)
    cluster.heal()
    cluster.settle()
    cluster.ask("n3", TransferLeaderRequest(node="n1")).result()
    cluster.run(1)
    assert sources(cluster) == before


@pytest.mark.parametrize("victim", ["n1", "n2"])
@pytest.mark.parametrize("how", ["stopped", "removed", "killed"])
def test_no_write_on_a_relay_fails_when_its_source_or_the_leader_goes(simulate, victim, how):
    cluster = with_relays(simulate, 1)
    client, writes = cluster.client("r1"), []

    def write():
        writes.append(client.publish({"n": len(writes)}))
        if len(writes) < 40:
            cluster.members["r1"].call_later(0.001, write)

    write()
    cluster.run(0.02)
    if how == "removed":
        cluster.remove_member(victim, via="n3")
    else:
        (cluster.stop if how == "stopped" else cluster.kill)(victim)
    cluster.run(0.1)
    assert [each.result().version for each in writes] == list(range(1, 41))


def test_a_batch_that_a_relay_sends_again_is_applied_once(simulate):
    cluster = with_relays(simulate, 1)
    cluster.network.seconds["n2", "r1"] = 0.6
    forwards = cluster.network.record("forward")
    cluster.client("r1").publish({"a": 1}).result()
    assert [source for source, _, _ in forwards].count("r1") > 1
    assert cluster.client("n1").call("get").result().version == 1


def test_dead_relays_hold_up_no_commit(simulate):
    cluster = with_relays(simulate, 2)
    cluster.kill("r1", "r2", "n3")
    assert cluster.client("n1").publish({"a": 1}).result().version == 1


def test_a_stuck_relay_holds_up_no_trim_and_catches_up_by_a_snapshot(simulate):
    cluster = with_relays(simulate, 1, 1, tuning=EAGER_COMPACTION)
    cluster.members["r1"].disk.stalled.update(Lane)
    cluster.run(2.5)
    for number in range(20):
        cluster.client("n1").publish({"n": number}).result()
    cluster.run(0.1)
    assert cluster["n1"].journal.first_index > cluster["r1"].journal.last.number
    cluster.members["r1"].disk.stalled.clear()
    assert cluster.agreed_content() == {"n": 19}
    assert cluster["r1"].snapshots_installed


def test_a_frozen_relay_holds_up_no_large_write(simulate):
    cluster = with_relays(simulate, 1, 1)
    cluster.members["r1"].paused = True
    write = cluster.client("n1").publish({f"k{number}": 1 for number in range(5000)})
    cluster.run_until(lambda: cluster.members["n1"].node.machine.postponed.lanes)
    cluster.run(1)
    assert write.acknowledged


def test_a_relay_whose_state_has_drifted_asks_the_voters_and_refills(simulate):
    cluster = with_relays(simulate, 1)
    cluster["r1"].store.digest ^= 1
    cluster.run_until(lambda: cluster["r1"].repair.repaired)
    cluster.settle()
    assert [cluster[name].repair.found for name in cluster.names] == [0, 0, 0, 1]


def test_a_relay_takes_the_time_from_the_voters(simulate):
    cluster = with_relays(simulate, 5)
    soon = cluster.members["n1"].unix_ms() + 60_000
    cluster.members["r5"].wall_clock_ms += 10**9
    cluster.run(31)
    assert cluster["r5"].wall_clock.has_passed(soon) is False
    assert cluster["r5"].wall_clock.has_passed(soon - 60_000) is True


def test_a_voters_heartbeat_does_not_list_the_relays(simulate):
    cluster = with_relays(simulate, 3)
    assert set(cluster["n2"].heartbeat().agreed_through) == {"n1", "n3"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("count", [12, pytest.param(100, marks=pytest.mark.long)])
def test_the_leaders_work_does_not_grow_with_the_relays(simulate, count):
    few, many = (leaders_traffic(with_relays(simulate, each)) for each in (3, count))
    assert many["messages"] <= 1.5 * few["messages"]
    assert many["bytes"] <= 1.5 * few["bytes"]
