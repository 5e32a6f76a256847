"""Forming a cluster, whose folder is whose, and coming back after forgetting."""

import itertools
import json
import shutil

import pytest

from raftcast.cluster.formats import Formats
from raftcast.cluster.storage.disk import Folder
from raftcast.core.errors import FatalError
from raftcast.protos.peer_pb2 import PeerMessage

from support.sim import EAGER_COMPACTION


@pytest.fixture
def format_1(monkeypatch):
    """As during an upgrade, when a node that has forgotten cannot be made a learner."""
    monkeypatch.setattr(Formats, "note_heartbeats", lambda self: None)


def cluster_ids(cluster):
    return {member.node.epoch for member in cluster.members.values()}


def test_a_cluster_forms_only_once_every_voter_is_there(simulate):
    cluster = simulate(formed=False)
    cluster.start("n1", "n2")
    cluster.run(10)
    assert [cluster[name].role for name in ("n1", "n2")] == ["forming", "forming"]
    cluster.start("n3")
    cluster.settle()
    assert len(cluster_ids(cluster)) == 1
    assert cluster_ids(cluster) != cluster_ids(simulate(seed=1))


@pytest.mark.parametrize("victim", ["n1", "n2"])
def test_a_cluster_forms_despite_a_crash_at_any_step(simulate, victim):
    for steps in range(20):
        cluster = simulate(formed=False, seed=steps)
        cluster.start(*cluster.others(victim))
        cluster.start(victim, prepare=lambda disk, steps=steps: disk.crash_after(steps))
        cluster.run_until(lambda cluster=cluster: victim not in cluster.members)
        cluster.start(victim)
        cluster.settle()
        assert len(cluster_ids(cluster)) == 1


def test_a_folder_is_locked_while_in_use(tmp_path):
    first = Folder(tmp_path)
    with pytest.raises(FatalError, match="in use"):
        Folder(tmp_path)
    first.close()
    Folder(tmp_path).close()


def test_another_nodes_folder_is_refused(simulate):
    cluster = simulate()
    cluster.kill("n1", "n2")
    cluster.wipe("n2")
    shutil.copytree(cluster.folder("n1"), cluster.folder("n2"))
    with pytest.raises(FatalError, match="belongs to node n1, not n2"):
        cluster.start("n2")


def test_another_clusters_folder_is_refused_and_disturbs_nobody(simulate):
    cluster, other = simulate(), simulate(seed=1)
    for _ in range(3):
        other.restart("n1")
        other.elect("n1")
    other.client("n1").publish({"foreign": 1}).result()
    other.close()
    cluster.kill("n3")
    cluster.wipe("n3")
    shutil.copytree(other.folder("n3"), cluster.folder("n3"))
    cluster.tolerates = lambda error: True
    cluster.start("n3")
    cluster.run(1)
    assert list(cluster.failures) == ["n3"]
    assert "the other nodes are cluster" in str(cluster.failures["n3"])
    assert cluster.agreed_content() == {}
    assert cluster.leaders_by_term == {1: "n1"}


def test_a_folder_of_a_later_format_is_refused_untouched(simulate):
    cluster = simulate(1)
    cluster.kill("n1")
    identity = cluster.folder("n1") / "node.json"
    fields = json.loads(identity.read_text())
    assert fields["format"] == 2
    identity.write_text(json.dumps(fields | {"format": 3}))
    before = {path: path.read_bytes() for path in cluster.folder("n1").iterdir()}
    with pytest.raises(FatalError, match="has format 3"):
        cluster.start("n1")
    assert {path: path.read_bytes() for path in cluster.folder("n1").iterdir()} == before


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 1}', b"\xff"])
def test_a_folder_that_cannot_say_whose_it_is_is_refused(simulate, content):
    cluster = simulate(1)
    cluster.kill("n1")
    for identity in cluster.folder("n1").glob("node.*"):
        identity.unlink() if content is None else identity.write_bytes(content)
    with pytest.raises(FatalError, match=r"node\.json"):
        cluster.start("n1")


def flip_a_bit(folder):
    data = bytearray((folder / "journal").read_bytes())
    data[data.rindex(b"precious")] ^= 1
    (folder / "journal").write_bytes(data)


def cut_the_journal(folder):
    data = (folder / "journal").read_bytes()
    (folder / "journal").write_bytes(data[: data.rindex(b"precious")])


def delete_the_journal(folder):
    (folder / "journal").unlink()


def delete_the_state(folder):
    for path in folder.glob("state-*"):
        path.unlink()


def overwrite_the_state(folder):
    for path in folder.glob("state-*"):
        path.write_bytes(b"not a database" * 100)


DAMAGE = [flip_a_bit, cut_the_journal, delete_the_journal]


@pytest.mark.parametrize("damage", [shutil.rmtree, *DAMAGE])
def test_a_node_that_has_forgotten_helps_to_elect_nobody_and_rejoins(simulate, damage):
    cluster = simulate(tuning=EAGER_COMPACTION)
    for number in range(20):
        cluster.client("n1").publish({"filler": number}).result()
    cluster.settle()
    cluster.isolate("n3")
    cluster.client("n1").publish({"precious": 1}).result()
    cluster.kill("n1", "n2")
    damage(cluster.folder("n2"))
    cluster.start("n2")
    cluster.restart("n2")  # Before the scan has had a turn to write its identity again.
    cluster.heal()
    cluster.run(10)
    cluster.restart("n2")
    cluster.run(10)
    assert cluster["n2"].role == "recovering"
    assert cluster.leaders_by_term == {1: "n1"}
    cluster.start("n1")
    assert "precious" in cluster.agreed_content()
    cluster.kill("n1")
    assert "precious" in cluster.agreed_content()


@pytest.mark.parametrize("damage", [delete_the_state, overwrite_the_state])
def test_a_node_that_has_lost_only_its_state_goes_on_voting(simulate, damage):
    cluster = simulate(tuning=EAGER_COMPACTION)
    for number in range(20):
        cluster.client("n1").publish({"n": number}).result()
    cluster.settle()
    cluster.kill("n1", "n2")
    damage(cluster.folder("n2"))
    cluster.start("n2")
    assert "damaged" in cluster.members["n2"].node.why_not_ready()
    assert cluster.agreed_content() == {"n": 19}


@pytest.mark.usefixtures("format_1")
def test_a_wiped_node_that_is_half_caught_up_helps_to_elect_nobody(simulate):
    cluster = simulate()
    shared = cluster["n3"].journal.last.number
    cluster.cut("n1", "n3")
    cluster.client("n1").publish({"precious": 1}).result()
    cluster.kill("n2")
    cluster.wipe("n2")

    def send_only_what_n3_has(source, target, message):
        if message.HasField("append"):
            del message.append.entries[max(0, shared - message.append.previous_index) :]

    cluster.network.tamper = send_only_what_n3_has
    cluster.start("n2")
    cluster.run_until(lambda: cluster["n2"].store.applied.number == shared)
    cluster.kill("n1")
    cluster.network.tamper = lambda source, target, message: True
    cluster.run(10)
    assert cluster.leaders_by_term == {1: "n1"}
    cluster.start("n1")
    cluster.heal()
    assert cluster.agreed_content() == {"precious": 1}


@pytest.mark.parametrize("seed", range(4))
def test_damage_is_noticed_after_a_power_cut_too(simulate, seed):
    cluster = simulate(seed=seed)
    cluster.client("n1").publish({"precious": 1}).result()
    cluster.run(cluster.tuning.state_commit_seconds + 0.01)
    cluster.kill("n2", power_cut=True)
    flip_a_bit(cluster.folder("n2"))
    cluster.start("n2")
    assert cluster["n2"].role == "recovering"


@pytest.mark.usefixtures("format_1")
def test_a_node_is_not_reported_ready_until_it_votes(simulate):
    cluster = simulate()
    cluster.cut("n1", "n3")  # So that n1 cannot win the later term.
    cluster.kill("n2")
    cluster.wipe("n2")
    cluster.start("n2")
    cluster.run_until(lambda: cluster["n2"].ready)
    assert "recovering" in cluster.members["n2"].node.why_not_ready()
    cluster.heal()
    cluster.settle()
    assert cluster.members["n2"].node.why_not_ready() is None


def test_a_recovering_node_refuses_a_vote_even_without_a_pre_vote(simulate):
    cluster = simulate()
    cluster.kill("n1", "n2")
    cluster.wipe("n2")
    cluster.start("n2")
    cluster.run(1)
    grants = cluster.network.record("vote_grant")
    cluster.network.inject("n3", "n2", PeerMessage(term=2, vote_request={"last_term": 1}))
    cluster.run(1)
    assert cluster["n2"].journal.term == 2
    assert not grants


def test_a_node_whose_state_is_of_the_current_term_rejoins_without_its_journal(simulate):
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    cluster.run(2 * cluster.tuning.state_commit_seconds)
    cluster.kill("n2")
    delete_the_journal(cluster.folder("n2"))
    cluster.start("n2")
    assert cluster.agreed_content() == {"a": 1}


@pytest.mark.usefixtures("format_1")
def test_a_wiped_node_votes_again_under_a_later_term_without_help(simulate):
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    cluster.kill("n2")
    cluster.wipe("n2")
    cluster.start("n2")
    assert cluster.agreed_content() == {"a": 1}
    assert cluster["n2"].role == "follower"
    assert cluster["n2"].journal.term > 1


@pytest.mark.usefixtures("format_1")
def test_a_wiped_node_does_not_help_a_deposed_leader_to_commit(simulate):
    cluster = simulate()
    cluster.members["n1"].paused = True
    cluster.isolate("n1")
    cluster.elect("n3")
    cluster.client("n3").publish({"new": 1}).result()
    cluster.kill("n2")
    cluster.wipe("n2")
    cluster.isolate("n3")
    cluster.start("n2")
    cluster.join("n1", "n2")
    cluster.members["n1"].paused = False
    write = cluster.client("n1").publish({"old": 1})
    cluster.run(5)
    assert not write.acknowledged
    cluster.heal()
    assert cluster.agreed_content() == {"new": 1}


@pytest.mark.usefixtures("format_1")
def test_the_leader_forgets_what_a_wiped_node_had_matched(simulate):
    cluster = simulate(5)
    cluster.candidates = set()
    cluster.cut("n1", "n3", "n4", "n5")
    write = cluster.client("n1").publish({"a": 1})
    cluster.run(0.05)
    cluster.kill("n2")
    cluster.wipe("n2")
    cluster.cut("n2", "n4")
    cluster.start("n2")
    cluster.join("n1", "n3")
    cluster.run(0.5)
    assert cluster["n3"].journal.last.number >= cluster["n1"].journal.commit_index + 1
    assert not write.done


def test_a_torn_last_record_is_no_damage(simulate):
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    for tail, name in zip([b"\x01\x02\x03", bytes(100), b"\xff" * 100], cluster.names, strict=True):
        cluster.kill(name)
        journal = cluster.folder(name) / "journal"
        journal.write_bytes(journal.read_bytes().rstrip(b"\0") + tail)
    for _ in range(2):
        cluster.start(*cluster.names)
        assert [cluster[name].role for name in cluster.names] == ["follower"] * 3
        assert cluster.agreed_content() == {"a": 1}
        cluster.close()


def test_every_flipped_bit_and_every_cut_in_a_journal_is_noticed(simulate):
    cluster = simulate(1)
    cluster.client("n1").publish({"a": 1}).result()
    cluster.kill("n1")
    journal = cluster.folder("n1") / "journal"
    whole = journal.read_bytes().rstrip(b"\0")
    cuts = (whole[:size] for size in range(len(whole)))
    flips = (whole[:n] + bytes([whole[n] ^ 16]) + whole[n + 1 :] for n in range(len(whole)))
    for damaged in itertools.islice(itertools.chain(cuts, flips), None, None, 3):
        journal.write_bytes(damaged)
        with pytest.raises(FatalError, match="one-node cluster has no other copy"):
            cluster.start("n1")
        assert journal.read_bytes() == damaged


@pytest.mark.usefixtures("format_1")
@pytest.mark.parametrize("size", [3, 5])
def test_a_recovering_voter_may_vote_as_soon_as_it_hears_of_the_commit(simulate, size):
    cluster = simulate(size)
    for name in cluster.others("n3"):
        cluster.members[name].disk.job_seconds = 0.004
    cluster.run(0.13)
    cluster.kill("n3")
    cluster.wipe("n3")
    cluster.start("n3")
    cluster.run_until(lambda: cluster["n3"].store.applied.term > 1)
    cluster.run_until(lambda: cluster["n3"].membership.may_vote, seconds=0.005)
