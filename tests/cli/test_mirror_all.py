"""Mirroring many documents to a folder, as typed."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raftcast.cli.mirroring.folder import Folder
from raftcast.client import Publish

from support.mirroring import Mirroring
from support.real import until

PARTS = st.sampled_from([".", "..", "/", "\\", "%", "%2F", "a", ".json", ".raw", "😀" * 30])
NAMES = st.lists(PARTS, min_size=1, max_size=4).map("".join)
DOCUMENTS = st.tuples(NAMES.filter(lambda name: "/" not in name), NAMES)


@pytest.fixture
def project(room):
    return room


@pytest.fixture
def mirror(shared, tmp_path):
    return Mirroring(shared, tmp_path)


@given(st.sets(DOCUMENTS, max_size=20))
def test_every_name_has_paths_of_its_own_within_the_folder(documents):
    folder = Folder(Path("out"))
    paths = [folder.path_of(*each, kind) for each in documents for kind in ("json", "raw")]
    assert len(set(paths)) == len(paths)
    for top, *names in (path.parts for path in paths):
        assert (top, len(names)) == ("out", 2)
        assert all(name[0] != "." and len(name.encode()) <= 255 for name in names)


def test_a_raw_file_does_not_take_the_name_of_another_documents_file():
    path_of = Folder(Path()).path_of
    assert path_of("svc", "a.json", "raw") != path_of("svc", "a", "json")
    assert path_of("svc", "a.json.raw", "raw") != path_of("svc", "a.json", "raw")


async def test_each_document_gets_a_file_in_its_own_format_or_the_one_given(
    mirror, client, project
):
    said = await mirror.once("--all", f"{project}/*", ".", code=1)
    assert f"mirror --all '{project}/' FOLDER" in said
    assert "no document" in said
    await client.publish(project, "../../keys", {"a": 1})
    await client.publish_file(project, "exact", "a = 1 # Why.", format="toml")
    await client.publish_file(project, "nginx.conf", "text", format="raw")
    await mirror.once("--all", f"{project}/", "own")
    await mirror.once("--all", f"{project}/", "given", "--format", "yaml")
    assert mirror.files() == {
        f"own/{project}/%2E.%2F..%2Fkeys.json": '{\n  "a": 1\n}\n',
        f"own/{project}/exact.toml": "a = 1 # Why.",
        f"own/{project}/nginx.conf": "text",
        f"given/{project}/%2E.%2F..%2Fkeys.yaml": "a: 1\n",
        f"given/{project}/exact.yaml": "a: 1\n",
        f"given/{project}/nginx.conf": "text",
    }


async def test_a_new_format_shows_a_document_to_no_new_reader(mirror, client, project):
    (old := mirror.folder / project / "a.yaml").parent.mkdir()
    old.touch(0o600)
    await client.publish(project, "a", {"v": 1})
    assert "a.yaml is now stale" in await mirror.once("--all", f"{project}/", ".")
    assert old.with_suffix(".json").stat().st_mode & 0o777 == 0o600


async def test_no_link_in_the_folder_is_followed(mirror, client, project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("untouched")
    (mirror.folder / project).mkdir()
    (mirror.folder / project / "a.json").symlink_to(outside / "file")
    (mirror.folder / f"{project}2").symlink_to(outside)
    names = (project, "a"), (f"{project}2", "a"), (project, "b")
    await client.publish_many(Publish(*name, {"a": 1}) for name in names)
    assert "2 of 3 documents were not written" in await mirror.once("--all", project, ".", code=1)
    assert (os.listdir(outside), (outside / "file").read_text()) == (["file"], "untouched")
    assert (mirror.folder / project / "b.json").is_file()


async def test_a_batch_makes_one_reload_and_a_deleted_document_keeps_its_file(
    mirror, client, project
):
    reload = mirror.noting(f"$(cat {project}/*.yaml | grep -c 'v: 2')")
    await client.publish(project, "0", {"v": 1})
    async with mirror.running("--all", f"{project}/", ".", "--format", "yaml", "--exec", reload):
        await until(lambda: mirror.runs == ["0"])
        await client.publish_many(Publish(project, str(n), {"v": 2}) for n in range(50))
        await until(lambda: len(mirror.runs) > 1)
        await client.delete(project, "7")
        await mirror.until_logged(f"{project}/7 was deleted")
    assert mirror.runs == ["0", "50"]
    assert mirror.files()[f"{project}/7.yaml"] == "v: 2\n"


async def test_a_check_stops_only_its_own_file_and_a_missing_folder_comes_back(
    mirror, client, project
):
    check = "--check", 'grep -q good "$RAFTCAST_FILE"'
    await client.publish_many(Publish(project, each, {"v": "good"}) for each in "ab")
    async with mirror.running("--all", f"{project}/", ".", "--format", "yaml", *check) as process:
        await mirror.until_logged("is current, with 2 documents")
        (folder := mirror.folder / project).chmod(0o750)
        writes = [Publish(project, "a", {"v": "bad"}), Publish(project, "b", {"v": "good too"})]
        await client.publish_many(writes)
        await mirror.until_logged(f"version 2 of {project}/a is not written: the check exited")
        await mirror.until_logged("wrote version 2")
        good = {f"{project}/a.yaml": "v: good\n", f"{project}/b.yaml": "v: good too\n"}
        assert mirror.files() == good

        (folder / "a.yaml").chmod(0o600)
        shutil.move(folder, mirror.folder.with_name("gone"))
        await mirror.until_logged("wrote version", 5)
        modes = [path.stat().st_mode & 0o777 for path in (folder, folder / "a.yaml")]
        assert (mirror.files(), modes) == (good, [0o750, 0o600])

        (folder / "b.yaml").write_text("edited")
        process.send_signal(signal.SIGHUP)
        await mirror.until_logged("wrote version", 6)
    assert mirror.files() == good


async def test_it_outlasts_an_outage_and_reloads_when_history_is_gone(launch, tmp_path):
    mirror = Mirroring(cluster := await launch("--watch-event-retain", "1", size=1), tmp_path)
    arguments = "--all", "svc/", ".", "--format", "yaml"
    async with cluster.client() as client:
        await client.settings({"version-retain": 1})
        await client.publish_many(Publish("svc", each, {"v": 0}) for each in "ab")
        async with mirror.running(*arguments) as process:
            await mirror.until_logged("is current")
            process.send_signal(signal.SIGSTOP)
            try:
                cluster.kill("n1")
                away = "--keep-existing", "--timeout", 0.5
                assert "is kept as it is" in await mirror.once(*arguments, *away)
                assert "ERR_UNAVAILABLE" in await mirror.once("--all", "x/", ".", *away, code=1)
                await cluster.restart("n1")
                for n in range(1, 4):
                    await client.publish("svc", "a", {"v": n})
                await client.delete("svc", "b")
            finally:
                process.send_signal(signal.SIGCONT)
            await mirror.until_logged("loading every document again")
            await mirror.until_logged("wrote version 4")
    assert "svc/b was deleted" in mirror.log
    assert mirror.files() == {"svc/a.yaml": "v: 3\n", "svc/b.yaml": "v: 0\n"}
