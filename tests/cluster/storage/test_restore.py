"""The backup file, and a cluster that forms from one."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raftcast.cluster.storage.restore import restore
from raftcast.core.backup_file import BackupReader, Header
from raftcast.core.errors import FatalError, ValidationError

from support.sim import EAGER_COMPACTION


def backup_of(database):
    content = Header("epoch", "n1", 1, 0, len(database)).encode() + database
    return content + hashlib.sha256(content).digest()


def back_up(cluster, name="n1"):
    done = []
    cluster[name].store.checkpoint(done.append)
    cluster.run_until(lambda: done)
    return backup_of((cluster.folder(name) / cluster[name].store.database.name).read_bytes())


def read(backup, piece_bytes):
    reader, starts = BackupReader(), range(0, len(backup), piece_bytes)
    database = b"".join(reader.feed(backup[start : start + piece_bytes]) for start in starts)
    reader.finish()
    return database


def restore_into(cluster, backup, *names):
    for name in names:
        restore([backup], cluster.folder(name), lambda *_: None)


@pytest.fixture
def old(simulate):
    cluster = simulate(seed=1)
    for number in range(3):
        cluster.client("n1").publish({"n": number}).result()
    return cluster


@given(st.binary(max_size=200), st.integers(1, 300))
def test_a_backup_reads_the_same_in_pieces_of_any_size(database, piece_bytes):
    assert read(backup_of(database), piece_bytes) == database


def test_any_flipped_bit_cut_or_addition_is_refused():
    whole = backup_of(b"a database")
    spoilt = [whole[:length] for length in range(len(whole))] + [whole + b"\n"]
    for place in range(len(whole)):
        for bit in range(8):
            spoilt.append(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
    for backup in spoilt:
        with pytest.raises(ValidationError, match="backup"):
            read(backup, 50)


@pytest.mark.parametrize("field", [b'"format"', b'"database_format"'])
def test_a_later_format_asks_for_a_later_release(field):
    with pytest.raises(ValidationError, match="has format 3"):
        read(backup_of(b"").replace(field + b": 2", field + b": 3"), 50)


def test_a_database_that_was_damaged_before_the_backup_is_refused(tmp_path):
    with pytest.raises(FatalError, match="database in the backup is damaged"):
        restore([backup_of(b"not a database" * 100)], tmp_path, lambda *_: None)
    assert [path.name for path in tmp_path.iterdir()] == ["lock"]


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_cluster_of_any_size_forms_from_a_backup_with_a_new_epoch(simulate, old, size):
    new = simulate(size, formed=False)
    restore_into(new, back_up(old), *new.names)
    new.start(*new.names)
    assert new.agreed_content() == {"n": 2}
    assert new.client("n1").publish({"n": 3}).result().version == 4
    assert new.members["n1"].node.epoch != old.members["n1"].node.epoch
    new.restart(*new.names, power_cut=True)
    assert new.agreed_content() == {"n": 3}


def test_the_members_in_a_backup_are_not_those_of_the_restored_cluster(simulate, old):
    old.grow("n4")
    new = simulate(1, formed=False)
    restore_into(new, back_up(old), "n1")
    new.start("n1")
    new.settle()
    new.grow("n2")
    assert new.agreed_content() == {"n": 2}
    assert list(new["n2"].membership.known.by_id) == ["n1", "n2"]


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("relay", [False, True])
def test_nodes_that_are_left_from_the_old_cluster_stop_no_restored_one(old, relay, is_late):
    old.grow("x1", "x2", relay=relay)
    backup = back_up(old)
    old.kill(*old.founders)
    for name in ("x1", "x2") if is_late else ():
        old.isolate(name)
    for name in old.founders:
        old.wipe(name)
    restore_into(old, backup, *old.founders)
    old.tolerates = lambda error: isinstance(error, FatalError)
    old.start(*old.founders)
    old.run(2)
    old.heal()
    old.run(2)
    assert sorted(old.failures) == ["x1", "x2"]
    assert old.agreed_content() == {"n": 2}


@pytest.mark.parametrize("victim", ["n1", "n2"])
def test_it_forms_despite_a_crash_at_any_step(simulate, old, victim):
    backup = back_up(old)
    for steps in range(16):
        new = simulate(formed=False, seed=steps)
        restore_into(new, backup, *new.names)
        new.start(*new.others(victim))
        new.start(victim, prepare=lambda disk, steps=steps: disk.crash_after(steps))
        new.run_until(lambda new=new: victim not in new.members)
        new.start(victim)
        assert new.agreed_content() == {"n": 2}


@pytest.mark.parametrize("odd_one", ["n1", "n3"])
@pytest.mark.parametrize("is_empty", [True, False])
def test_nodes_that_hold_different_things_do_not_form_and_say_why(simulate, old, odd_one, is_empty):
    new = simulate(formed=False)
    restore_into(new, back_up(old), *new.others(odd_one))
    if not is_empty:
        old.client("n1").publish({"later": 1}).result()
        restore_into(new, back_up(old), odd_one)
    new.start(*new.names)
    new.run(5)
    assert {new[name].role for name in new.names} == {"forming"}
    assert f"{odd_one} holds" in new.members["n2"].node.why_not_ready()


def test_a_restored_node_does_not_join_a_running_cluster(old):
    backup = back_up(old)
    old.kill("n2")
    old.wipe("n2")
    restore_into(old, backup, "n2")
    old.start("n2")
    with pytest.raises(FatalError, match="restore every node"):
        old.run(5)


def test_a_wiped_node_of_a_restored_cluster_gets_what_came_from_the_backup(simulate, old):
    new = simulate(formed=False, tuning=EAGER_COMPACTION)
    restore_into(new, back_up(old), *new.names)
    new.start(*new.names)
    new.settle()
    new.kill("n2")
    new.wipe("n2")
    new.start("n2")
    assert new.agreed_content() == {"n": 2}
