"""What the state database leaves on the disk."""

import contextlib
import sqlite3

import pytest

from raftcast.cluster.tuning import Tuning
from raftcast.core.errors import FatalError
from raftcast.core.formats import FORMAT_VERSION
from raftcast.core.limits import MIB


def wal_bytes(cluster):
    return sum(path.stat().st_size for path in cluster.folder("n1").glob("*-wal"))


def test_small_commands_that_write_much_do_not_grow_the_wal_without_bound(simulate):
    cluster = simulate(1, tuning=Tuning(compact_wal_bytes=2 * MIB))
    client, sizes = cluster.client("n1"), []
    for letter in "ab":
        client.publish({"large": letter * 200_000}).result()
    for number in range(30):
        client.call("rollback", version=1 + number % 2).result()
        cluster.run(1)
        sizes.append(wal_bytes(cluster))
    assert MIB < max(sizes) < 3 * MIB


def test_pruning_takes_next_to_no_space(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    for _ in range(25):
        client.publish({"large": "x" * 200_000}).result()
    cluster.run(1)
    before = wal_bytes(cluster)
    client.call("settings", set={"version-retain": 1}).result()
    cluster.run(5)
    assert len(client.call("history").result().changes) == 1
    assert wal_bytes(cluster) - before < MIB


def test_only_its_owner_may_read_a_nodes_files(simulate):
    folder = simulate(1).folder("n1")
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}


def test_a_database_from_a_later_release_is_refused(simulate):
    cluster = simulate(1)
    cluster.kill("n1")
    (path,) = cluster.folder("n1").glob("*.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version={FORMAT_VERSION + 1}")
    path.with_name("accept-damage").touch()
    with pytest.raises(FatalError, match="upgrade this node"):
        cluster.start("n1")


def test_sqlite_asks_for_no_temporary_file(simulate):
    db = simulate(1)["n1"].store.db
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)"
    query = f"{many} SELECT count(*) FROM (SELECT DISTINCT randomblob(500) FROM n)"
    assert db.execute(query).get == 30_000  # Our file layer would refuse to open one.
