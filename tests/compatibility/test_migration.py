"""A format-1 folder is migrated at its first start, wherever that is interrupted."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from support.real import ROOT_TOKEN
from support.sim_disk import SimDisk

STORED = Path(__file__).with_name("format-1") / "n1"


@pytest.fixture
def cluster(simulate):
    return simulate(1, formed=False, root_token=ROOT_TOKEN)


def put_back(cluster, folder):
    shutil.rmtree(cluster.folder("n1"), ignore_errors=True)
    shutil.copytree(folder, cluster.folder("n1"))
    cluster.media.clear()


def tables_after_a_start(cluster):
    cluster.start("n1")
    tables = cluster.settled_tables()["n1"]
    cluster.kill("n1")
    assert json.loads((cluster.folder("n1") / "node.json").read_text())["format"] == 2
    return tables


@pytest.fixture
def whole(cluster):
    put_back(cluster, STORED)
    tables = tables_after_a_start(cluster)
    assert tables["active_format"] == [(2,)]
    assert all(tables[name] for name in ("versions", "members", "messages", "tokens"))
    return tables


def test_a_migrated_database_has_the_layout_of_a_new_one(cluster, simulate):
    def layout(db):
        query = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
        return [
            (name, sql if kind == "index" else db.execute(f"PRAGMA table_xinfo({name})").fetchall())
            for kind, name, sql in db.execute(query).fetchall()
        ]

    put_back(cluster, STORED)
    cluster.start("n1")
    assert layout(cluster["n1"].store.db) == layout(simulate(1)["n1"].store.db)


def test_a_kill_before_any_statement_or_file_operation_loses_nothing(
    cluster, whole, tmp_path, monkeypatch
):
    images, connect = {}, SimDisk.connect

    def keep_image(*_):
        """What a kill now would leave."""
        files = sorted(cluster.folder("n1").iterdir())
        sizes = tuple((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
        if sizes not in images:
            images[sizes] = shutil.copytree(cluster.folder("n1"), tmp_path / f"at-{len(images)}")

    def traced(disk, *arguments):
        (db := connect(disk, *arguments)).exec_trace = lambda *_: keep_image() or True
        return db

    put_back(cluster, STORED)
    with monkeypatch.context() as patch:
        patch.setattr(SimDisk, "connect", traced)
        cluster.start("n1", prepare=lambda disk: setattr(disk, "before_step", keep_image))
    killed_at = list(images.values())
    cluster.kill("n1")
    assert len(killed_at) > 8
    for image in killed_at:
        put_back(cluster, image)
        assert tables_after_a_start(cluster) == whole, image.name


def test_a_power_cut_at_any_step_loses_nothing(cluster, whole):
    for steps in itertools.count():
        for _ in range(3):  # What survives is random.
            put_back(cluster, STORED)
            cluster.start("n1", prepare=lambda disk, steps=steps: disk.crash_after(steps))
            if has_started := "n1" in cluster.members:
                cluster.kill("n1", power_cut=True)
            assert tables_after_a_start(cluster) == whole, steps
        if has_started:
            break
    assert steps > 8
