"""Adding, removing and moving members, and each rule that keeps it safe."""

import shutil

import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.storage.journal import configuration_entry
from raftcast.core.errors import Conflict, FatalError, NotFound, Unavailable, ValidationError
from raftcast.protos.cluster_pb2 import AddMemberRequest, MoveMemberRequest, RemoveMemberRequest
from raftcast.protos.log_pb2 import Configuration
from raftcast.protos.peer_pb2 import PeerMessage

from support.sim import EAGER_COMPACTION


def voters(cluster, name):
    return cluster[name].membership.current.voters


def fill(cluster, name="n1"):
    """Enough for an eager journal to be trimmed."""
    for number in range(30):
        cluster.client(name).publish({"n": number}).result()
    cluster.settle()


def remove(cluster, name, via):
    cluster.remove_member(name, via).result()
    cluster.run_until(lambda: name not in cluster.members)


def withhold(cluster, kind, *targets):
    cluster.network.tamper = lambda _source, target, message: (
        not (message.HasField(kind) and target in targets)
    )


def deliver_all(cluster):
    cluster.network.tamper = lambda *_: True


# What an operator does


def test_three_grow_to_five_and_shrink_to_three_with_no_failed_write(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    fill(cluster)
    writer, writes = cluster.client("n3"), []
    watch = writer.watch(after_version=30)

    def write():
        writes.append(writer.publish({"n": len(writes)}))
        if cluster.time < stops_at:
            cluster.members["n3"].call_later(0.01, write)

    stops_at = cluster.time + 3
    write()
    cluster.grow("n4", "n5")
    assert voters(cluster, "n5") == ["n1", "n2", "n3", "n4", "n5"]
    remove(cluster, "n1", via="n1")
    remove(cluster, "n2", via="n4")
    assert cluster.time < stops_at
    cluster.run(3)
    assert [each.result().version for each in writes] == watch.versions
    cluster.kill("n3")
    assert cluster.agreed_content() == {"n": len(writes) - 1}


def test_one_grows_to_three_and_its_founder_goes(simulate):
    cluster = simulate(1)
    cluster.client("n1").publish({"a": 1}).result()
    cluster.grow("n2", "n3")
    for name in ("n1", "n2"):
        remove(cluster, name, via="n3")
    cluster.restart("n3", power_cut=True)
    assert cluster.agreed_content() == {"a": 1}


def test_a_node_may_be_started_before_it_is_added_or_after(simulate):
    cluster = simulate()
    for name in ("n4", "n5"):
        cluster.add_machine(name)
    cluster.start("n4")
    cluster.run(1)
    assert "member add n4" in cluster.members["n4"].node.why_not_ready()
    for name in ("n4", "n5"):
        cluster.add_member(name, via="n2").result()
    cluster.start("n5")
    cluster.run_until(cluster.is_settled, 2)
    assert len(voters(cluster, "n1")) == 5


@pytest.mark.parametrize("is_removed_first", [False, True])
def test_of_five_a_wiped_one_is_replaced_while_another_is_down(simulate, is_removed_first):
    cluster = simulate(5)
    cluster.client("n1").publish({"a": 1}).result()
    cluster.kill("n4", "n5")
    if is_removed_first:
        cluster.remove_member("n4", via="n1").result()
        cluster.grow("n4")
    else:
        cluster.wipe("n4")
        cluster.start("n4")
        cluster.settle()
    cluster.kill("n1")
    assert cluster.agreed_content() == {"a": 1}


@pytest.mark.parametrize("keeps_its_folder", [False, True])
def test_a_node_moves_to_a_new_address(simulate, keeps_its_folder):
    cluster = simulate()
    cluster.kill("n3")
    cluster.moves["n3"] += 1
    cluster.move_member("n3", via="n2").result()
    if not keeps_its_folder:
        cluster.add_machine("n3")
    cluster.start("n3")
    cluster.client("n1").publish({"a": 1}).result()
    cluster.settle()
    assert cluster.members["n2"].wanted["n3"][0] == "n3:4"
    cluster.kill("n1")
    assert cluster.agreed_content() == {"a": 1}


def test_an_address_in_the_flags_is_tried_when_the_stored_one_does_not_answer(simulate):
    cluster = simulate()
    cluster.kill("n3")
    cluster.ask("n1", MoveMemberRequest(node="n3", address="typo:1")).result()
    cluster.run(0.2)
    assert cluster.members["n1"].wanted["n3"] == ["typo:1", "n3:3"]


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        (AddMemberRequest(node="n2", address="new:1"), Conflict, "n2 is already a member"),
        (AddMemberRequest(node="n4", address="n3:3"), Conflict, "the address of n3"),
        (AddMemberRequest(node="n4", address="n2:3"), Conflict, "it is node n2"),
        (AddMemberRequest(node="n4", address="0.0.0.0:1"), ValidationError, "cannot dial"),
        (AddMemberRequest(node="n4", address="new"), ValidationError, "HOST:PORT"),
        (AddMemberRequest(node="n 4", address="new:1"), ValidationError, "not a node's id"),
        (MoveMemberRequest(node="n1", address="new:1"), Conflict, "n1 is still running at n1:3"),
        (MoveMemberRequest(node="n2", address="new:1"), Conflict, "n2 is still running at n2:3"),
        (MoveMemberRequest(node="n9", address="new:1"), NotFound, "there are n1, n2, n3"),
        (RemoveMemberRequest(node="n9"), NotFound, "no member n9"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(simulate, request_, error, words):
    cluster = simulate()
    cluster.kill("n3")
    with pytest.raises(error, match=words):
        cluster.ask("n2", request_).result()
    assert not cluster["n1"].journal.configurations


@pytest.mark.parametrize("name", ["n1", "n2"])
@pytest.mark.parametrize("fault", ["dead", "frozen", "wiped"])
def test_a_change_that_would_leave_no_live_majority_is_refused(simulate, name, fault):
    cluster = simulate()
    if fault == "frozen":
        cluster.members["n3"].paused = True
    else:
        cluster.kill("n3")
    if fault == "wiped":
        cluster.moves["n3"] += 1  # So that it stays without a vote.
        cluster.add_machine("n3")
        cluster.start("n3")
    cluster.run(1)
    with pytest.raises(Conflict, match=r"only 1 of 2 voters .* first start or remove n3"):
        cluster.remove_member(name, via="n2").result()


def test_the_voters_are_at_least_one_and_at_most_seven(simulate):
    cluster = simulate(1)
    with pytest.raises(Conflict, match="n1 is the only voter"):
        cluster.remove_member("n1", via="n1").result()
    for number in range(2, 8):
        cluster.add_member(f"n{number}", via="n1").result()
    with pytest.raises(Conflict, match="limited to 7 voters"):
        cluster.add_member("n8", via="n1").result()


def test_a_node_that_never_comes_costs_no_quorum_and_is_removed_again(simulate):
    cluster = simulate()
    cluster.add_member("n4", via="n1").result()
    cluster.kill("n1")
    cluster.settle()
    cluster.remove_member("n4", via="n2").result()
    assert list(cluster["n2"].membership.known.by_id) == ["n1", "n2", "n3"]


def test_a_retry_changes_nothing_even_after_a_later_change(simulate):
    cluster = simulate()
    request = AddMemberRequest(node="n4", address="n4:3", idempotency_key="k")
    for call in [cluster.ask(name, request) for name in cluster.names]:
        call.result()
    cluster.remove_member("n4", via="n1").result()
    cluster.ask("n3", request).result()
    assert len(cluster["n1"].journal.configurations) == 2


def test_a_late_copy_of_a_refused_change_is_not_made(simulate):
    cluster = simulate()
    copies = cluster.network.record("member_change")
    cluster.kill("n3")
    with pytest.raises(Conflict):
        cluster.remove_member("n2", via="n2").result()
    cluster.start("n3")
    cluster.settle()
    cluster.network.inject(*copies[0])
    cluster.run(1)
    assert voters(cluster, "n1") == ["n1", "n2", "n3"]


# Where the members are kept


def test_the_members_outlive_a_trimmed_journal_a_lost_state_and_old_flags(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.grow("n4")
    fill(cluster)
    assert cluster["n2"].journal.first_index > cluster["n2"].membership.current.index
    cluster.close()
    for path in cluster.folder("n2").glob("state-*"):
        path.unlink()
    cluster.start("n2")
    assert voters(cluster, "n2") == ["n1", "n2", "n3", "n4"]


def test_a_snapshot_brings_the_members_to_a_node_that_knows_none_of_them(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.kill("n3")
    cluster.grow("n4", "n5", "n6")
    for name in ("n1", "n2"):
        remove(cluster, name, via="n4")
    fill(cluster, "n4")
    cluster.start("n3")
    cluster.settle()
    assert cluster["n3"].snapshots_installed
    assert voters(cluster, "n3") == ["n3", "n4", "n5", "n6"]


# One change at a time


def test_a_change_takes_effect_when_it_is_appended(simulate):
    """Of the old voters, n1, n4 and n5 are a majority. Of the new they are not."""
    cluster = simulate(5)
    cluster.network.tamper = lambda source, _target, message: (
        not (message.HasField("append_reply") and source in ("n2", "n3"))
    )
    call = cluster.remove_member("n5", via="n1")
    cluster.run(0.5)
    assert not call.done
    assert voters(cluster, "n2") == ["n1", "n2", "n3", "n4"]


def test_a_change_that_its_leader_loses_is_undone(simulate):
    cluster = simulate(5)
    withhold(cluster, "append", "n3", "n4", "n5")
    call = cluster.remove_member("n5", via="n1")
    cluster.run_until(lambda: len(voters(cluster, "n2")) == 4)
    cluster.kill("n1")
    cluster.isolate("n2")
    deliver_all(cluster)
    cluster.elect("n3")
    cluster.heal()
    cluster.start("n1")
    cluster.settle()
    assert not call.acknowledged
    assert [len(voters(cluster, name)) for name in cluster.names] == [5] * 5


def test_a_second_change_waits_for_the_first(simulate):
    """With both, n1 and n2 would be a majority, and so would the other three."""
    cluster = simulate(5)
    withhold(cluster, "append", "n3", "n4", "n5")
    calls = [cluster.remove_member(name, via="n1") for name in ("n5", "n4")]
    cluster.run(0.5)
    assert not any(call.done for call in calls)
    deliver_all(cluster)
    for call in calls:
        call.result()
    assert voters(cluster, "n1") == ["n1", "n2", "n3"]


def test_a_leader_makes_no_change_until_it_has_committed_in_its_term(simulate):
    """An earlier leader's may lie uncommitted elsewhere, and their majorities need not meet."""
    cluster = simulate(5)
    cluster.kill("n1")
    cluster.candidates = {"n2"}
    withhold(cluster, "append", "n3", "n4", "n5")
    cluster.run_until(lambda: cluster.leaders() == ["n2"])
    change = {"id": 1, "key": b"k", "kind": "REMOVE", "node": "n1"}
    request = PeerMessage(term=cluster["n2"].journal.term, member_change=change)
    cluster.network.inject("n3", "n2", request)
    cluster.run(0.3)
    assert len(voters(cluster, "n2")) == 5
    deliver_all(cluster)
    cluster.settle()
    cluster.network.inject("n3", "n2", request)
    cluster.run(0.3)
    assert len(voters(cluster, "n2")) == 4


def test_a_leader_leaves_its_removal_to_its_successor(simulate):
    """It would count itself for the entry, and then be needed to elect a node that lacks it."""
    cluster = simulate()
    remove(cluster, "n1", via="n1")
    journal = cluster["n2"].journal
    assert cluster.leaders_by_term[journal.entry(journal.configurations[-1].index).term] != "n1"


def test_only_the_leader_makes_a_configuration(simulate):
    cluster = simulate()
    forged = configuration_entry(Configuration(cluster_id=cluster["n1"].cluster_id, index=99))
    cluster.network.inject("n2", "n1", PeerMessage(term=1, forward=forged))
    cluster.run(0.1)
    assert not cluster["n1"].journal.configurations


def test_no_follower_commits_early_during_a_change(simulate):
    cluster = simulate()
    cluster.grow("n4")
    withhold(cluster, "append_reply", "n1")
    cluster.remove_member("n4", via="n1")
    cluster.run(0.5)
    assert len(voters(cluster, "n2")) == 3
    assert cluster["n2"].membership.is_changing


# Learners


def start_a_learner(cluster, name):
    """It holds the whole log, but never gets as far as a vote."""

    def hide_readiness(source, _target, message):
        if source == name and message.HasField("pulse"):
            message.pulse.ready = False

    cluster.network.tamper = hide_readiness
    cluster.add_machine(name)
    cluster.start(name)
    cluster.add_member(name, via="n1").result()
    cluster.run_until(lambda: cluster[name].ready)
    cluster.run(0.01)
    assert cluster[name].role == "learner"


def test_a_learner_commits_nothing_and_confirms_no_read(simulate):
    cluster = simulate()
    start_a_learner(cluster, "n4")
    for name in ("n1", "n4"):
        cluster.cut(name, "n2", "n3")
    calls = [cluster.client(name).publish({"a": 1}) for name in ("n1", "n4")]
    calls.append(cluster.client("n4").call("get"))
    for call in calls:
        with pytest.raises(Unavailable):
            call.result()


def test_a_node_that_is_no_voter_helps_to_elect_nobody_and_confirms_no_read(simulate):
    cluster = simulate()
    start_a_learner(cluster, "n4")
    cluster.candidates = set()
    cluster.cut("n1", "n2", "n3")
    read = cluster.client("n1").call("get")
    cluster.run(0.01)
    cluster.network.inject("n4", "n1", PeerMessage(term=1, read_round_echo=2**40))
    cluster.run(0.01)
    assert not read.done
    withhold(cluster, "vote_grant", "n2")
    cluster.candidates = {"n2"}
    cluster.run_until(lambda: cluster["n2"].role == "candidate")
    cluster.network.inject("n4", "n2", PeerMessage(term=cluster["n2"].journal.term, vote_grant={}))
    cluster.run(0.01)
    assert cluster["n2"].role == "candidate"


def test_a_learner_gets_no_vote_until_it_has_caught_up(simulate):
    cluster = simulate()
    start_a_learner(cluster, "n4")
    cluster.network.held.add(("n1", "n4"))
    cluster.run(1.2)
    deliver_all(cluster)
    cluster.run(1)
    assert not cluster["n1"].membership.current.by_id["n4"].folder_id
    cluster.heal()
    cluster.settle()
    assert "n4" in voters(cluster, "n1")


def test_a_learner_applies_nothing_that_a_lone_voter_has_yet_to_sync(simulate):
    cluster = simulate(1)
    start_a_learner(cluster, "n2")
    watch = cluster.client("n2").watch()
    cluster.members["n1"].disk.stalled.add(Lane.JOURNAL)
    cluster.client("n1").publish({"a": 1})
    cluster.run(1)
    assert cluster["n2"].journal.last.number > cluster["n1"].journal.synced_index
    assert not watch.versions


@pytest.mark.parametrize("entries", [1, 2, 3])
@pytest.mark.parametrize("is_sent", [False, True])
def test_one_grows_despite_a_power_cut_at_each_entry(simulate, entries, is_sent):
    cluster = simulate(1, seed=entries)
    cluster.add_machine("n2")
    cluster.start("n2")
    cluster.add_member("n2", via="n1")
    journal = cluster["n1"].journal
    cluster.run_until(lambda: len(journal.configurations) == entries)
    if not is_sent:
        cluster.isolate("n2")
    cluster.run_until(lambda: journal.synced_index >= journal.configurations[-1].index)
    cluster.restart("n1", "n2", power_cut=True)
    cluster.heal()
    cluster.settle()
    assert voters(cluster, "n2") == ["n1", "n2"]


# Nodes that have gone, and folders that have


def test_a_removed_node_stops_even_if_it_was_away_and_does_not_start_again(simulate):
    cluster = simulate()
    cluster.kill("n3")
    cluster.remove_member("n3", via="n1").result()
    cluster.start("n3")
    cluster.run(1)
    assert (sorted(cluster.members), cluster.removed) == (["n1", "n2"], {"n3"})
    cluster.start("n3")
    assert "n3" not in cluster.members


def test_a_removed_node_with_a_later_term_disturbs_nobody(simulate):
    cluster = simulate()
    cluster.isolate("n3")
    cluster.remove_member("n3", via="n1").result()
    cluster["n3"].journal.set_term(9, "")
    cluster.network.held |= {("n1", "n3"), ("n2", "n3")}  # Or it would stop at once.
    cluster.join("n3", "n1", "n2")
    cluster.run(1)
    assert (cluster.leaders(), cluster["n1"].journal.term) == (["n1"], 1)


def replace_n3(cluster, joins=True):
    """Return where its old folder is."""
    cluster.kill("n3")
    shutil.copytree(cluster.folder("n3"), old := cluster.root / "old")
    cluster.add_machine("n3") if joins else cluster.wipe("n3")
    cluster.start("n3")
    cluster.settle()
    return old


@pytest.mark.parametrize("joins", [False, True])
def test_a_replaced_machine_that_comes_back_has_no_vote_and_stops(simulate, joins):
    cluster = simulate()
    old = replace_n3(cluster, joins)
    cluster.cut("n1", "n2")
    cluster.client("n1").publish({"precious": 1}).result()
    cluster.kill("n1", "n3")
    cluster.wipe("n3")
    shutil.copytree(old, cluster.folder("n3"))
    cluster.network.held.add(("n2", "n3"))
    cluster.start("n3")
    cluster.run(0.2)
    assert cluster["n2"].membership.absent_peers() == ["n1", "n3"]
    cluster.heal()
    cluster.run(5)
    assert (cluster.leaders(), cluster.removed) == ([], {"n3"})


def test_a_new_folder_counts_for_nothing_until_the_old_one_has_lost_its_vote(simulate):
    """Or n2 and the old machine could elect a leader that lacks the write."""
    cluster = simulate()
    cluster.kill("n3")
    cluster.wipe("n3")
    cluster.candidates = set()
    cluster.restart("n1", "n2")
    cluster.start("n3")
    cluster.run(1)  # It hears every other voter, which in format 1 is enough.
    cluster.isolate("n3")
    cluster.elect("n1")
    cluster.kill("n2")
    cluster.heal()
    write = cluster.client("n1").publish({"precious": 1})
    cluster.run(1)
    assert not write.acknowledged


def test_a_replaced_machine_does_not_cost_its_successor_the_vote(simulate):
    cluster = simulate()
    old = replace_n3(cluster)
    cluster.kill("n3")
    cluster.wipe("n3")
    shutil.copytree(old, cluster.folder("n3"))
    cluster.start("n3")
    cluster.members["n3"].node.on_removed = lambda: None  # It is slow to stop.
    cluster.run(1)
    assert (cluster["n3"].role, voters(cluster, "n1")) == ("removed", ["n1", "n2", "n3"])


def test_a_voter_that_has_lost_its_journal_does_not_keep_its_folders_vote(simulate):
    cluster = simulate()
    replace_n3(cluster)
    cluster.kill("n3")
    (cluster.folder("n3") / "journal").unlink()
    cluster.add_member("n4", via="n1").result()  # So that it hears its folder named.
    cluster.start("n3")
    withhold(cluster, "append", "n3")
    cluster.run(1)
    assert not cluster["n3"].membership.may_vote
    deliver_all(cluster)
    cluster.settle()


def test_a_new_folder_that_has_missed_a_change_is_not_taken_for_the_old_one(simulate):
    """It is told that it is a learner, and its id has since been made a voter."""
    cluster = simulate(1)
    cluster.add_machine("n2")
    cluster.start("n2")
    cluster.add_member("n2", via="n1")
    cluster.run_until(lambda: len(voters(cluster, "n1")) == 2)
    cluster.kill("n2")
    cluster.add_machine("n2")
    cluster.start("n2")
    write = cluster.client("n1").publish({"a": 1})
    cluster.run(1)
    assert cluster["n2"].role == "learner"
    assert not write.acknowledged


def test_a_node_with_a_voters_id_at_another_address_does_not_take_its_place(simulate):
    cluster = simulate()
    cluster.kill("n3")
    cluster.moves["n3"] += 1
    cluster.add_machine("n3")
    cluster.start("n3")
    cluster.run(2)
    assert not cluster["n1"].journal.configurations
    assert "member move n3" in cluster.members["n3"].node.why_not_ready()
    cluster.move_member("n3", via="n1").result()
    cluster.settle()


def test_a_wiped_founder_with_its_old_flags_founds_no_second_cluster(simulate):
    cluster = simulate(1)
    cluster.client("n1").publish({"a": 1}).result()
    cluster.grow("n2", "n3")
    cluster.kill("n1")
    cluster.wipe("n1")
    cluster.isolate("n1")
    cluster.start("n1")
    cluster.run(0.2)  # The others dial twice in that time.
    cluster.heal()
    assert cluster.agreed_content() == {"a": 1}


def test_one_that_nobody_could_reach_in_time_stops_once_it_is_reached(simulate):
    cluster = simulate(1)
    cluster.grow("n2", "n3")
    cluster.kill("n1")
    cluster.wipe("n1")
    cluster.isolate("n1")
    cluster.start("n1")
    cluster.run_until(lambda: cluster["n1"].cluster_id)
    cluster.heal()
    with pytest.raises(FatalError, match="an empty one and --join"):
        cluster.run(1)


def test_a_node_that_joins_founds_nothing(simulate):
    cluster = simulate(formed=False)
    cluster.joiners.add("n3")
    cluster.start(*cluster.names)
    cluster.run(3)
    assert "n3 was started with --join" in cluster.members["n1"].node.why_not_ready()
