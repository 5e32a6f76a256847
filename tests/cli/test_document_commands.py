"""The commands for single keys, many documents, schemas and redaction, as typed."""

import asyncio
import json
import signal

from support.real import running


async def lines_of(pipe, count):
    return [(await asyncio.to_thread(pipe.readline)).rstrip("\n") for _ in range(count)]


async def test_one_key_is_read_and_traced(raftcast, client, doc, name):
    for values in ({"db.host": "a b", "db.ports": [1]}, {"other": 1}, {"db.host": "c", "z": 1}):
        await client.publish(*doc, values)
    assert raftcast("get", name, "--key", "db.host", "--version", 1) == "a b\n"
    assert raftcast("get", name, "--key", "db.ports") == "[1]\n"
    assert "--prefix 'db.'" in raftcast("get", name, "--key", "db", code=1)
    assert list(json.loads(raftcast("get", name, "--prefix", "o", "--json"))["data"]) == ["other"]
    traced = raftcast("history", name, "--key", "db.host").splitlines()
    assert [line[:9] for line in traced[::2]] == ["version 3", "version 1"]
    assert traced[1::2] == ['  db.host = "c"', '  db.host = "a b"']


async def test_a_value_beside_a_map_of_its_name_draws_warnings(raftcast, client, doc, name):
    await client.publish(*doc, {"db.host": "a"})
    warning = "warning: 'db' is a value, so 'db.host' cannot be nested"
    assert warning in raftcast("publish", name, "db=x")
    assert warning in raftcast("get", name, "--format", "yaml")
    assert "warning" not in raftcast("publish", name, "dbs=x")


async def test_many_files_are_published_all_or_none(raftcast, client, doc, name, tmp_path):
    (tmp_path / "a.yaml").write_text("a: 1  # A\n")
    (tmp_path / "b.env").write_text("B=2\n")
    other = doc[0], f"{doc[1]}-2"
    publish = "publish-many", f"{name}=a.yaml", f"{name}-2=b.env"
    assert "ERR_CONFLICT" in raftcast(*publish, "--if-version", f"{name}-2=3", code=1)
    assert "no file" in raftcast(*publish, "--if-version", "test/typo=3", code=1)
    await client.set_schema(f"{name}-2", {"required": ["C"]})
    for flags in (["--exact"], ["--exact", "--dry-run"]):
        said = raftcast(*publish, *flags, code=1)
        assert said.startswith(f"error: b.env, for {name}-2: ")
        assert "'C' is missing" in said
    assert (await client.get(*doc)).version == 0
    await client.delete_schema(f"{name}-2")
    assert raftcast(*publish, "--if-version", f"{name}=0").splitlines() == [
        f"{name} version 1: 1 added",
        f"{name}-2 version 1: 1 added",
    ]
    await client.publish_file(*other, "B=2\n", format="env")
    assert raftcast(*publish, "--exact").splitlines() == [
        f"{name} version 2: a new file",
        f"{name}-2 is unchanged, at version 2",
    ]


async def test_a_promotion_does_what_its_dry_run_shows(raftcast, client, doc, name):
    staging, promote = (doc[0], f"{doc[1]}-s"), ("promote", f"{name}-s", name)
    assert "nothing has been published" in raftcast(*promote, "--dry-run", code=1)
    for pool in (1, 2):
        await client.publish_file(*staging, f"db: staging\npool: {pool}\n", format="yaml")
    await client.publish(*doc, {"db": "prod", "old": 1})
    keys = *promote, "--except", "db", "--version", 1
    for flags in ([], ["--dry-run"]):
        assert "--drop-file" in raftcast(*keys, *flags, code=1)
    shown = raftcast(*keys, "--drop-file", "--dry-run")
    assert shown.splitlines()[:2] == ["- old = 1", "+ pool = 1"]
    assert "version 2: promoted" in raftcast(*keys, "--drop-file")
    assert (await client.get(*doc)).data == {"db": "prod", "pool": 1}
    assert "a new file" in raftcast(*promote, "--dry-run")
    raftcast(*promote)
    assert (await client.get(*doc)).file == "db: staging\npool: 2\n"
    assert "unchanged, at version 3" in raftcast(*promote)


async def test_a_schema_is_set_from_a_file_listed_and_deleted(
    raftcast, client, doc, name, tmp_path
):
    await client.publish(*doc, {"pool": 0})
    file = tmp_path / "schema.yaml"
    file.write_bytes(b"\xef\xbb\xbf# Shop\r\nproperties:\r\n  pool: {minimum: 1}\r\n")
    said = raftcast("schema", "set", f"{name}*", file)
    assert f"\n{name}: " in said
    assert "'pool' breaks the rule minimum" in said
    assert f"{name}*" in raftcast("schema", "list")
    for text, words in {
        "": "schema.yaml: it is empty",
        "type: 1": "schema.yaml: the schema",
    }.items():
        file.write_text(text)
        assert words in raftcast("schema", "set", f"{name}*", file, code=1)
    listed = json.loads(raftcast("schema", "list", "--json"))
    assert listed[f"{name}*"] == {"properties": {"pool": {"minimum": 1}}}
    raftcast("schema", "delete", f"{name}*")
    assert f"{name}*" not in await client.list_schemas()


async def test_redact_says_what_it_did_and_history_shows_it(raftcast, client, doc, name):
    await client.publish_file(*doc, "password: hunter2\n", format="yaml")
    await client.promote(name, f"{name}-copy")
    await client.publish_file(*doc, "password: rotated\n", format="yaml")
    said = raftcast("redact", name, "password")
    for words in ("erased from 1 version\n", f"{name}-copy", "current value stays", "backups"):
        assert words in said
    history = raftcast("history", name)
    assert "password = (redacted)" in history
    assert "hunter2" not in history + raftcast("history", name, "--json")
    assert "redacted" in raftcast("diff", name, code=1)


async def test_watch_all_prints_a_snapshot_and_resumes_from_its_cursor(
    variables, client, doc, name
):
    first, second = ((doc[0], f"{doc[1]}/{branch}") for branch in "ab")
    await client.publish_file(*first, "a: 1\n", format="yaml")
    with running("watch", "--all", name, "--snapshot", env=variables) as watch:
        assert await lines_of(watch.stdout, 3) == [
            *(f"{name}/a version 1  (snapshot)", "  a = 1", "  a yaml file of 1 line")
        ]
        await client.publish_file(*first, "a: 2\n", format="yaml")
        assert (await lines_of(watch.stdout, 4))[2:] == ["  -a: 1", "  +a: 2"]
        watch.send_signal(signal.SIGINT)
        resume = (await lines_of(watch.stderr, 2))[1].removeprefix("to resume: raftcast ")
    await client.publish(*second, {"b": 1})
    with running(*resume.split(), "--json", env=variables) as watch:
        change = json.loads(*await lines_of(watch.stdout, 1))
    assert (change["branch"], change["changed"]) == (second[1], {"b": 1})
    assert change["cursor"] not in resume


async def test_a_pattern_in_watch_draws_a_hint(variables):
    with running("watch", "svc/*", env=variables) as watch:
        assert (await lines_of(watch.stderr, 1))[0].endswith("watch --all svc/")
