"""Publishing, comparing, listing and mirroring files, as typed."""

import asyncio
import json
import os
import pty
import subprocess

from raftcast.cli.edits import KeyEdit, publish_edits

from support.real import COMMAND, running, until


async def test_a_file_makes_one_version_with_only_its_difference(
    raftcast, client, doc, name, tmp_path
):
    await client.publish(*doc, {"db.host": "a", "db.pool": 1, "other": 1})
    (tmp_path / "app.yaml").write_text("db:\n  host: a\n  pool: true\ntls: 'no'\n")
    assert raftcast("publish", name, "-f", "app.yaml") == f"{name} version 2: 1 added, 1 changed\n"
    assert "unchanged, at version 2" in raftcast("publish", name, "-f", "app.yaml")
    assert "1 deleted" in raftcast("publish", name, "-f", "app.yaml", "--replace")
    changes = [(each.changed, each.deleted) for each in await client.history(*doc, limit=2)]
    assert changes == [({}, ["other"]), ({"db.pool": True, "tls": "no"}, [])]
    assert raftcast("get", name, "--format", "yaml") == (tmp_path / "app.yaml").read_text()


async def test_only_a_flag_lets_an_empty_file_empty_a_document(raftcast, client, doc, name):
    await client.publish(*doc, {"a": 1})
    from_input = "publish", name, "--format", "json", "--replace"
    assert "--allow-empty" in raftcast(*from_input, input="", code=1)
    assert "ERR_CONFLICT" in raftcast(*from_input, "--if-version", 7, input='{"a": 2}', code=1)
    assert (await client.get(*doc)).version == 1
    raftcast(*from_input, "--allow-empty", input="")
    assert (await client.get(*doc)).data == {}
    assert "--allow-empty" in raftcast("publish", name, "--replace", code=1)


async def test_a_value_and_a_map_of_one_name_do_not_come_to_stand_side_by_side(
    raftcast, client, doc, name
):
    await client.publish(*doc, {"cache": {}, "db.host": "a"})
    publish = "publish", name, "--format", "yaml"
    assert "--delete 'cache'" in raftcast(*publish, input="cache: {ttl: 5}", code=1)
    assert "--delete 'db.host'" in raftcast(*publish, input="db: postgres://a", code=1)
    raftcast(*publish, "--delete", "cache", input="cache: {ttl: 5}")
    assert (await client.get(*doc)).data == {"cache.ttl": 5, "db.host": "a"}


async def test_output_is_utf_8_in_any_locale(raftcast, variables, client, doc, name):
    await client.publish(*doc, {"a": "😀"})
    variables["PYTHONIOENCODING"] = "cp1252"
    assert "😀" in raftcast("get", name)


async def test_a_version_that_slips_in_is_compared_with_again(client, doc, monkeypatch):
    real_get = client.get

    async def get_then_interfere(*document):
        snapshot = await real_get(*document)
        if not snapshot.version:
            await client.publish(*doc, {"intruder": 1})
        return snapshot

    monkeypatch.setattr(client, "get", get_then_interfere)
    edit = KeyEdit("/".join(doc), {"a": 1}, replace=True)
    assert [each.version for each in await publish_edits(client, [edit], False, None)] == [2]
    assert (await real_get(*doc)).data == {"a": 1}


async def test_a_dry_run_is_coloured_on_a_terminal_and_changes_nothing(
    variables, client, doc, name
):
    await client.publish(*doc, {"a": 1})
    screen, terminal = pty.openpty()
    command = [COMMAND, "publish", name, "a=\x9b2J", "--dry-run"]
    await asyncio.to_thread(subprocess.run, command, stdout=terminal, env=variables, check=True)
    shown = os.read(screen, 4096).decode().splitlines()
    os.close(screen), os.close(terminal)
    assert shown[:2] == ["\x1b[31m- a = 1\x1b[0m", '\x1b[32m+ a = "\\u009b2J"\x1b[0m']
    assert (await client.get(*doc)).version == 1


async def test_diff_compares_versions_and_branches(raftcast, client, doc, name):
    for values in ({"a": 1, "b": 1}, {"a": 2}, {"c": 3}):
        await client.publish(*doc, values)
    await client.publish(doc[0], f"{doc[1]}/copy", {"a": 2, "b": 1, "c": 3})
    assert raftcast("diff", name).splitlines()[2:] == ["+ c = 3"]
    assert raftcast("diff", name, 1, 2, "--exit-code", code=1).splitlines() == [
        f"--- {name} version 1",
        f"+++ {name} version 2",
        "- a = 1",
        "+ a = 2",
    ]
    assert "are the same" in raftcast("diff", name, f"{name}/copy", "--exit-code")
    assert "nothing has been published" in raftcast("diff", name, "test/typo", code=1)


async def test_list_comes_in_pages(raftcast, client, room):
    for branch in "abc":
        await client.publish(room, branch, {"key": 1})
    await client.send(room, "hello", to=["bob"])
    first = raftcast("list", room, "--limit", 2).splitlines()
    assert [line.split()[0] for line in first[:6] if line] == [
        *("DOCUMENT", f"{room}/a", f"{room}/b"),
        *("ROOM", room),
    ]
    rest = json.loads(raftcast("list", room, *first[-1].split()[-2:], "--json"))
    assert ([each["branch"] for each in rest["documents"]], rest["more"]) == (["c"], False)


async def test_a_mirror_follows_through_a_burst_a_bad_value_and_an_outage(launch, tmp_path):
    cluster = await launch(size=1)
    file, runs, authenticator = tmp_path / "app.toml", tmp_path / "runs", tmp_path / "authenticator"
    hostile = f"$(touch {tmp_path}/ran)"
    file.write_text("old")
    file.chmod(0o640)
    runs.touch()
    os.mkfifo(authenticator)
    hook = "n=$RAFTCAST_DOCUMENT_VERSION; echo $n >> runs; [ $n != 1 ] || cat authenticator; exit 3"
    flags = "--exec", hook, "--endpoints", cluster.address("n1")

    async def until_logged(words):
        while words not in (line := await asyncio.to_thread(mirror.stderr.readline)):
            assert line, "it has ended"

    async with cluster.client() as client:
        await client.publish("shop", "prod", {"a.b": hostile})
        with running("mirror", "shop/prod", file, *flags, cwd=tmp_path) as mirror:
            await until(lambda: runs.read_text() == "1\n")
            await asyncio.gather(*(client.publish("shop", "prod", {"n": n}) for n in range(50)))
            authenticator.write_text("")
            await until_logged("exited with 3")
            await until(lambda: runs.read_text() == "1\n51\n")
            good = f'n = 49\n\n[a]\nb = "{hostile}"\n'
            assert file.read_text() == good

            await client.publish("shop", "prod", {"n": None})
            await until_logged("toml cannot hold 'n'")
            cluster.kill("n1")
            await until_logged("no node is available")
            assert file.read_text() == good

            await cluster.restart("n1")
            file.unlink()
            await client.publish("shop", "prod", {"n": 7})
            await until(lambda: runs.read_text() == "1\n51\n53\n")
            mirror.terminate()
            assert mirror.wait(30) == 0
    assert file.read_text().startswith("n = 7\n")
    assert file.stat().st_mode & 0o777 == 0o640
    assert not (tmp_path / "ran").exists()


async def test_a_mirror_made_once_reports_a_typo_and_runs_a_hung_command_again(
    raftcast, client, doc, name, tmp_path
):
    once = "mirror", name, ".env", "--once"
    assert "nothing has been published" in raftcast(*once, code=1)
    assert not (tmp_path / ".env").exists()
    await client.publish(*doc, {"A": "b c"})
    assert "killed" in raftcast(*once, "--exec", "sleep 600; true", "--exec-timeout", 0.1, code=1)
    assert (tmp_path / ".env").read_text() == "A='b c'\n"
    assert "RELOADED" in raftcast(*once, "--exec", "echo RELOADED")
    assert "RELOADED" not in raftcast(*once, "--exec", "echo RELOADED")
    assert "starts with 'a'" in raftcast(*once, "--prefix", "a", code=1)
    assert os.listdir(tmp_path) == [".env"]
