"""Damaged data is never served, copied or backed up, and its node heals by itself."""

import contextlib
import dataclasses
import errno
import random
import shutil

import apsw
import pytest

from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.storage.restore import restore
from raftcast.core.errors import FatalError, Unavailable
from raftcast.protos.cluster_pb2 import BackupPart, BackupRequest

from support.damage import damage_a_file, flip, flip_text
from support.logical import logical_tables
from support.real import DOC, until
from support.seeds import seeds
from support.sim import EAGER_COMPACTION

TUNING = dataclasses.replace(EAGER_COMPACTION, snapshot_part_bytes=2**20, scan_seconds=0.2)
CONTENT = {f"key{number}": f"precious {number} " * 40 for number in range(20)}
ROUNDS = 50


def filled(simulate, size=3, **options):
    """Its journals no longer go back to the start, and its state is in the main files."""
    cluster = simulate(size, tuning=TUNING, **options)
    alice = cluster.client("n1", "alice")
    cluster.client("n1", "bob").subscribe()
    for key, value in CONTENT.items():
        alice.publish({key: value}).result()
        alice.say(value).result()
    cluster.run(6)
    cluster.settle()
    return cluster


def state_file(cluster, name):
    (path,) = cluster.folder(name).glob("state-*.db")
    return path


def spoil_state(cluster, name):
    flip_text(state_file(cluster, name), b"precious 7")


def take_backup(cluster, name):
    """None if the node refuses or breaks off."""
    request = BackupRequest(stale=True, client_format=2).SerializeToString()
    call = cluster.client(name).call("call", method="Backup", request=request)

    def kinds():
        return {response.WhichOneof("kind") for response in call.responses}

    cluster.run_until(lambda: call.client.error or kinds() & {"end", "error"})
    assert isinstance(call.error or call.client.error, Unavailable | None)
    return (
        [BackupPart.FromString(r.result).data for r in call.responses] if "end" in kinds() else None
    )


def restored_tables(parts, folder):
    shutil.rmtree(folder, ignore_errors=True)
    restore(parts, folder, lambda *_: None)
    with contextlib.closing(apsw.Connection(str(*folder.glob("*.db")))) as db:
        return logical_tables(db)


def is_all_sound(cluster):
    """Each node's scan has been through its present files."""
    return cluster.is_settled() and not any(
        cluster[name].repair.is_under_way for name in cluster.names
    )


def wait_for_scans(cluster, name):
    cluster.run_until(lambda: is_all_sound(cluster))
    passes = cluster[name].scan.passes
    cluster.run_until(lambda: cluster[name].scan.passes > passes + 1 and is_all_sound(cluster))


@pytest.mark.parametrize("seed", seeds("0-19"))
def test_a_flip_or_a_cut_in_any_file_is_never_passed_on_and_heals(simulate, tmp_path, seed):
    cluster, rng = filled(simulate, seed=seed), random.Random(seed)
    stored = cluster.tables("n1")
    for _ in range(ROUNDS):
        (leader,) = cluster.leaders()
        name, is_running = rng.choice([leader, rng.choice(cluster.names)]), rng.random() < 0.25
        if not is_running:
            cluster.kill(name)
        print(name, "running" if is_running else "", damage_a_file(cluster.folder(name), rng))
        cluster.media[name].write_back()
        if is_running:
            cluster[name].store.db.release_memory()  # Or its cache would hide the file.
        else:
            cluster.start(name)

        for step in rng.sample(["read", "mail", "backup", "lead"], 3):
            with contextlib.suppress(Unavailable):
                if step == "read":
                    assert cluster.client(name).content(stale=True) == CONTENT
                elif step == "mail":
                    mail = cluster.client(name, "bob").call("peek", room="lobby").result()
                    assert [e.payload[1:-1] for e in mail.envelopes] == [*CONTENT.values()][::-1]
                elif step == "lead":
                    cluster[name].hand_over_to(name)
                    cluster.run(0.01)
                elif parts := take_backup(cluster, name):
                    copy = restored_tables(parts, tmp_path / "restored")
                    assert all(copy[table] == stored[table] for table in ("content", "messages"))
        cluster[name].store.checkpoint(lambda _: None)  # So that the scan sees what was in the WAL.
        wait_for_scans(cluster, name)
        tables = cluster.tables(name)
        assert all(tables[each] == stored[each] for each in ("content", "versions", "messages"))
    assert cluster.agreed_content() == CONTENT


def test_a_damaged_leader_copies_nothing_to_a_wiped_node(simulate):
    cluster = filled(simulate)
    cluster.kill("n3")
    cluster.wipe("n3")
    cluster["n1"].scan.tuning = dataclasses.replace(TUNING, scan_seconds=1000)
    cluster.run(1)
    spoil_state(cluster, "n1")
    parts = cluster.network.record("snapshot_part")
    cluster.start("n3")
    assert cluster.agreed_content() == CONTENT
    assert cluster["n1"].repair.repaired == 1
    assert {source for source, _, m in parts if m.snapshot_part.size} == {"n2"}


def test_a_page_that_is_read_is_checked_in_the_wal_too(simulate):
    cluster = simulate()
    cluster.client("n1").publish({"a": "precious"}).result()
    cluster.run(1.1)
    (wal,) = cluster.folder("n2").glob("*-wal")
    wal.write_bytes(wal.read_bytes().replace(b"precious", b"previous"))
    cluster["n2"].store.db.release_memory()
    with pytest.raises(Unavailable, match="damaged"):
        cluster.client("n2").content()
    assert cluster.agreed_content() == {"a": "precious"}
    assert cluster["n2"].snapshots_installed == 0, "its own journal went back to the start"


def test_a_page_that_has_gone_back_to_an_older_content_is_damage(simulate):
    cluster = filled(simulate)
    before = state_file(cluster, "n2").read_bytes()
    cluster.client("n1").publish({"key7": "new"}).result()
    cluster.run(6)
    with state_file(cluster, "n2").open("r+b") as file:
        file.write(before)
    cluster.run_until(lambda: cluster["n2"].repair.repaired)
    assert cluster.agreed_content()["key7"] == "new"


def test_a_refilling_node_keeps_its_log_and_its_vote(simulate):
    cluster = filled(simulate)
    cluster.isolate("n3")
    cluster.client("n1").publish({"on two nodes": 1}).result()
    cluster.kill("n1", "n2")
    spoil_state(cluster, "n2")
    cluster.start("n2")
    cluster.run(1)
    assert cluster["n2"].repair.needs_snapshot_from
    with pytest.raises(Unavailable):
        cluster.client("n2").content(stale=True)
    cluster.heal()
    assert cluster.agreed_content() == CONTENT | {"on two nodes": 1}


def test_a_node_that_keeps_asking_for_a_slow_snapshot_gets_only_one(simulate):
    cluster = filled(simulate)
    parts = cluster.network.record("snapshot_part")
    cluster.kill("n3")
    spoil_state(cluster, "n3")
    cluster.start("n3")
    cluster.run_until(lambda: parts)
    (disk := cluster.members["n3"].disk).stalled.add(Lane.BULK)
    cluster.run(2)
    assert len({message.snapshot_part.transfer for _, _, message in parts}) == 1
    disk.stalled.clear()
    assert cluster.agreed_content() == CONTENT


def test_one_sound_state_mends_the_two_others(simulate):
    cluster = filled(simulate)
    for name in ("n1", "n2"):
        spoil_state(cluster, name)
    cluster.run_until(lambda: all(cluster[name].repair.repaired for name in ("n1", "n2")))
    assert cluster.agreed_content() == CONTENT
    assert not list(cluster.root.glob("*/damaged-*"))


def test_with_no_sound_state_nothing_is_served_and_each_node_says_what_to_do(simulate):
    cluster = filled(simulate)
    cluster.close()
    for name in cluster.names:
        spoil_state(cluster, name)
    cluster.start(*cluster.names)
    cluster.run(10)
    for name in cluster.names:
        assert "restore every node from a backup" in cluster.members[name].node.why_not_ready()
        assert (cluster.folder(name) / "damaged-state.db").exists()
        with pytest.raises(Unavailable):
            cluster.client(name).content(stale=True)
        assert take_backup(cluster, name) is None

    (cluster.folder("n2") / "accept-damage").touch()
    cluster.restart("n2")
    assert cluster.agreed_content().keys() == CONTENT.keys()


def test_a_sound_state_that_is_too_far_behind_mends_nobody_and_the_others_say_so(simulate):
    cluster = filled(simulate)
    cluster.kill("n3")
    cluster.run(20)
    for name in ("n1", "n2"):
        spoil_state(cluster, name)
    cluster.run(1)
    cluster.start("n3")
    cluster.run(10)
    assert "restore every node" in cluster.members["n1"].node.why_not_ready()


@pytest.mark.parametrize("fault", ["checksums are gone", "a sector cannot be read"])
def test_these_count_as_damage_too(simulate, fault):
    cluster = filled(simulate)
    if fault == "checksums are gone":
        cluster.kill("n2")
        (cluster.folder("n2") / "state-1.sums").unlink()
        cluster.start("n2")
    else:
        disk = cluster.members["n2"].disk

        def fail_once(name, *place):
            if name.endswith(".db"):
                del disk.read
                raise OSError(errno.EIO, "Input/output error")
            return type(disk).read(disk, name, *place)

        disk.read = fail_once
    cluster.run_until(lambda: cluster["n2"].repair.repaired)
    assert cluster.agreed_content() == CONTENT


def test_a_checkpoint_does_not_make_damage_in_the_wal_lasting(simulate):
    cluster = filled(simulate, size=1)
    cluster.client("n1").publish({"a": "in the WAL"}).result()
    cluster["n1"].store.commit()
    (wal,) = cluster.folder("n1").glob("*-wal")
    wal.write_bytes(wal.read_bytes().replace(b"in the WAL", b"in the BIN"))
    cluster["n1"].store.checkpoint(lambda _: None)
    with pytest.raises(FatalError, match="start it again"):
        cluster.run(0.1)
    cluster.restart("n1")
    assert cluster.agreed_content()["a"] == "in the WAL"


def test_a_backup_that_begins_as_a_snapshot_is_installed_fails_and_blocks_no_other(simulate):
    cluster = filled(simulate)
    cluster.isolate("n3")
    cluster.run(20)
    cluster.heal()
    cluster.run_until(lambda: cluster["n3"]._receiver.is_installing)
    assert take_backup(cluster, "n3") is None
    assert take_backup(cluster, "n3")


def test_with_most_logs_damaged_each_node_says_what_to_do(simulate):
    cluster = filled(simulate)
    cluster.close()
    for name in ("n1", "n2"):
        (cluster.folder(name) / "journal").write_bytes(b"")
    cluster.start(*cluster.names)
    cluster.run(10)
    for member in cluster.members.values():
        assert "backup --stale" in member.node.why_not_ready()


def test_a_lone_node_stops_and_its_operator_may_take_the_state_as_it_is(simulate):
    cluster = filled(simulate, size=1)
    spoil_state(cluster, "n1")
    with pytest.raises(FatalError, match="restore a backup, or create the file accept-damage"):
        cluster.run(1)
    cluster.kill("n1")
    (cluster.folder("n1") / "accept-damage").touch()
    cluster.start("n1")
    assert cluster.agreed_content().keys() == CONTENT.keys()


def test_a_look_at_a_stopped_nodes_database_with_another_program_is_no_damage(simulate):
    cluster = filled(simulate, size=1)
    cluster.client("n1").publish({"in the WAL": 1}).result()
    cluster.run(1.1)
    cluster.kill("n1")
    with contextlib.closing(apsw.Connection(str(state_file(cluster, "n1")))) as db:
        assert db.pragma("integrity_check") == "ok"
    assert not list(cluster.folder("n1").glob("*-wal"))
    cluster.start("n1")
    wait_for_scans(cluster, "n1")
    assert not cluster["n1"].repair.found


def test_a_power_cut_at_any_step_is_never_taken_for_damage(simulate):
    cluster = filled(simulate, size=1)
    for steps in [*range(30)] * 4:
        cluster.members["n1"].disk.crash_after(steps)
        while "n1" in cluster.members:
            cluster.client("n1").publish({"n": cluster.rng.random()})
            cluster.run(0.3)
        cluster.start("n1")
        wait_for_scans(cluster, "n1")
        assert not cluster["n1"].repair.found


@pytest.mark.parametrize("file", ["journal", "node.json", "node.copy", "state-1.sums"])
def test_a_running_node_writes_these_again_from_memory(simulate, file):
    cluster = simulate(1)
    flip(cluster.folder("n1") / file, 30)
    cluster.run_until(lambda: cluster["n1"].repair.repaired)
    cluster.run(0.01)
    cluster.restart("n1")
    assert cluster["n1"].role == "follower"


def test_a_state_can_be_closed_though_its_rollback_meets_a_damaged_page(simulate):
    cluster = simulate(1)
    store, wal = cluster["n1"].store, cluster.folder("n1") / "state-1.db-wal"
    store.begin()
    store.commit()
    store.begin()
    store.db.execute("CREATE TABLE unfinished (a)")
    for offset in range(200, wal.stat().st_size, 2000):
        flip(wal, offset)
    store.database.close()
    assert "fails its checksum" in str(store.damage)


def drift(cluster, name, versions):
    """As a fault in memory or in the code would: no checksum shows it."""
    cluster.members[name].node.documents.tables.find("a/b").version = versions
    cluster.members[name].node.documents.tables.find("a/b").last_removal = versions


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_node_that_an_agreeing_majority_contradicts_refills(simulate, name):
    cluster = filled(simulate)
    drift(cluster, name, 5)
    other = {"project": "a", "branch": "b"}
    cluster.client("n3").publish({"a": 1}, **other).result()
    cluster.run(0.001)
    assert cluster.client(name).content(stale=True, **other) == {"a": 1}  # As its version 6.
    cluster.run_until(lambda: cluster[name].repair.repaired)
    for value in range(2, 7):
        cluster.client("n3").publish({"a": value}, **other).result()
    assert cluster.client(name).content(**other) == {"a": 6}
    assert cluster.agreed_content() == CONTENT
    cluster.run(1)
    assert [each for each in cluster.names if cluster[each].repair.found] == [name]
    assert not any(cluster[each].digests.differs_from for each in cluster.names)


def test_a_copy_of_a_wrong_state_does_not_make_a_majority_with_it(simulate):
    cluster = filled(simulate)
    cluster.kill("n3")
    drift(cluster, "n1", 5)
    cluster.client("n2").publish({"a": 1}, project="a", branch="b").result()
    cluster.run(20)
    cluster.start("n3")
    cluster.run(5)
    assert cluster["n3"].snapshots_installed
    assert sorted(cluster["n2"].digests.differs_from) == ["n1", "n3"]
    assert not cluster["n2"].repair.found


def test_any_other_mismatch_is_reported_and_discards_nothing(simulate):
    cluster = filled(simulate)
    drift(cluster, "n1", 5)
    drift(cluster, "n2", 9)
    cluster.client("n3").publish({"a": 1}, project="a", branch="b").result()
    cluster.run(5)
    for name in cluster.names:
        assert not cluster[name].repair.found
        assert b"raftcast_state_mismatches 2.0" in cluster.members[name].node.metrics.render()


def test_a_snapshot_ends_up_to_date_however_much_is_written_while_it_travels(simulate):
    cluster = simulate(tuning=dataclasses.replace(EAGER_COMPACTION, hold_entries=20))
    client = cluster.client("n1")
    client.publish_many(20, padding=100_000)
    cluster.kill("n3")
    cluster.wipe("n3")
    client.publish_many(1)
    cluster.run(6)
    cluster.network.seconds["n1", "n3"] = 0.01
    cluster.start("n3")
    written = 0
    while not cluster["n3"].ready:
        with contextlib.suppress(Unavailable):
            written = client.publish({"n": written}).result().version
        cluster.run(0.005)
        assert written < 1000
    assert written > 80
    assert cluster["n3"].snapshots_installed == 1


async def test_a_real_node_heals_while_its_clients_move_away(launch):
    cluster = await launch()
    async with cluster.client("n2") as client, client.mirror(*DOC, missing_ok=True) as mirror:
        for number in range(40):  # Enough for a checkpoint, and a trim.
            await client.publish(*DOC, {"a": f"precious {number} " * 20_000})
        path = cluster.data_dir / "n2" / "state-1.db"
        await until(lambda: path.stat().st_size > 2**23)
        with path.open("r+b") as file:
            file.seek(2**19)
            file.write(b"\xff")
        await cluster.until_metric("n2", "raftcast_repairs_total", 1)
        await mirror.wait_for(await client.publish(*DOC, {"b": 1}))
    async with cluster.pinned_client("n2") as client:
        assert (await client.get(*DOC)).data == dict(mirror)
    assert "fails its checksum" in cluster.log_file("n2").read_text()
