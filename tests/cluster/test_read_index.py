"""Reads that add no entry to the log, and still see every acknowledged write."""

import pytest

from raftcast.core.errors import Unavailable


@pytest.mark.parametrize("size", [1, 3, 5])
def test_reads_on_any_node_add_no_entry(simulate, size):
    cluster = simulate(size)
    cluster.client("n1").publish({"a": 1}).result()
    before = cluster["n1"].journal.last.number
    for name in cluster.names * 10:
        assert cluster.client(name).content() == {"a": 1}
    assert cluster["n1"].journal.last.number == before


def test_reads_that_wait_together_share_a_round(simulate):
    cluster = simulate()
    rounds = cluster.network.record("read_round")
    reads = [cluster.client("n1").call("get") for _ in range(100)]
    assert {read.result().version for read in reads} == {0}
    assert sorted(target for _, target, _ in rounds) == ["n2", "n3"]


@pytest.mark.parametrize("reader", ["n1", "n3"])
def test_a_read_sees_a_write_that_only_a_follower_knows_to_be_committed(simulate, reader):
    cluster = simulate()
    cluster.network.tamper = lambda _source, target, message: (
        not (message.HasField("append_reply") or (message.HasField("append") and target == "n3"))
    )
    assert cluster.client("n2").publish({"a": 1}).result().version == 1
    assert cluster["n1"].journal.commit_index < cluster["n2"].journal.commit_index
    read = cluster.client(reader).call("get")
    cluster.run(0.05)
    assert not read.done
    cluster.network.tamper = lambda *_: True
    cluster.client("n1").publish({"a": 2})
    assert read.result().version >= 1


def test_an_echo_from_before_a_read_does_not_confirm_it(simulate):
    cluster = simulate()
    echoes = cluster.network.record("read_round_echo")
    cluster.client("n1").content()
    cluster.run_until(lambda: len(echoes) >= 2)
    cluster.network.held |= {("n1", "n2"), ("n1", "n3")}
    read = cluster.client("n1").call("get")
    cluster.run(0.001)
    for source, _, old_echo in echoes:
        cluster["n1"].receive(source, old_echo)
    cluster.run(0.05)
    assert not read.done
    cluster.heal()
    assert read.result().version == 0


def test_of_five_a_deposed_leader_and_its_one_follower_answer_no_read(simulate):
    cluster = simulate(5)
    for name in ("n1", "n2"):
        cluster.cut(name, "n3", "n4", "n5")
    cluster.elect("n3")
    cluster.client("n3").publish({"a": 1}).result()
    assert (cluster["n1"].role, cluster["n2"].leader) == ("leader", "n1")
    with pytest.raises(Unavailable):
        cluster.client("n2").content()


def test_a_read_outlives_a_power_cut_on_the_leader_that_gave_its_index(simulate):
    """The index is that of an entry which nobody has synced, and which the next leader lacks."""
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    cluster.network.tamper = lambda _source, _target, message: not message.HasField("append")
    replies = cluster.network.record("read_index_reply")
    for _ in range(5):
        cluster["n1"]._engine.append(b"")
    read = cluster.client("n2").call("get")
    cluster.run_until(lambda: replies)
    cluster.run(0.001)
    cluster.kill("n1", power_cut=True)
    cluster.network.tamper = lambda *_: True
    cluster.run_until(lambda: read.done, 0.4)
    assert read.result().version == 1
