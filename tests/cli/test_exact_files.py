"""Files that are kept byte for byte, as typed."""

import json
import subprocess

import pytest

from support.real import COMMAND, ROOT_TOKEN

FILES = {
    "app.yaml": "\ufeff# Shop\r\nz: &x.y {kubernetes.io/os: linux}\r\n\t\r\nnginx.conf: *x.y",
    "app.json": '{"z": 1,\t"a": 1.10}',
    "app.toml": 'package-dir = {"" = "src"}  # Here\n',
    ".env": 'HOST=db\nURL="pg://${HOST}/shop"\n',
    "app.properties": "colour=red #1\nname=caf\\u00e9\n",
    "many.yaml": "a: 1\n---\nb: !Ref c\n",
    "nginx.conf": "a {\n\tb \x1b\0;\r}",
}


@pytest.mark.parametrize("file", FILES)
def test_a_file_comes_back_byte_for_byte(raftcast, variables, name, tmp_path, file):
    (tmp_path / file).write_bytes(data := FILES[file].encode())
    said = raftcast("publish", name, "-f", file, "--raw" if file == "nginx.conf" else "--exact")
    assert said.count("without keys") == (file == "many.yaml")
    command = [COMMAND, "get", name, "--exact"]
    assert subprocess.run(command, env=variables, capture_output=True, check=True).stdout == data


async def test_a_comment_makes_a_version_and_is_shown_as_text(raftcast, client, doc, name):
    await client.publish_file(*doc, "# old\ndebug: off\n", format="yaml")
    publish, text = ("publish", name, "--exact", "--format", "yaml"), "# \u202enew\ndebug: off\n"
    diff = ["@@ -1,2 +1,2 @@", "-# old", "+# \\u202enew", " debug: off"]
    assert raftcast(*publish, "--dry-run", input=text).splitlines()[:4] == diff
    assert raftcast(*publish, input=text).splitlines() == [
        f"{name} version 2: a new file",
        "warning: standard input: line 2: 'off' is read as text, but is a boolean in YAML 1.1",
    ]
    assert "unchanged, at version 2" in raftcast(*publish, input=text)
    assert raftcast("diff", name, "--exit-code", code=1).splitlines()[2:] == diff
    assert raftcast("history", name, "--limit", 1).splitlines()[1:] == [f"  {x}" for x in diff]
    files = [each["file"] for each in json.loads(raftcast("history", name, "--json"))]
    assert files[0] == {"text": text, "format": "yaml"}


async def test_format_gives_the_file_back_only_where_it_is_the_same(raftcast, client, doc, name):
    await client.publish_file(*doc, text := "b: {c: 1}  # x\na: d\n", format="yaml")
    assert raftcast("get", name, "--format", "yaml") == text
    assert raftcast("get", name, "--format", "yaml", "--flat") == "a: d\nb.c: 1\n"
    assert raftcast("get", name, "--format", "yaml", "--prefix", "b.") == "b:\n  c: 1\n"
    assert "not toml" in raftcast("get", name, "--exact", "--format", "toml", code=1)
    await client.publish_file(*doc, "A=$(id)\n", format="env")
    assert raftcast("get", name, "--format", "env") == "A='$(id)'\n"
    await client.publish_file(*doc, "text", format="raw")
    assert "has no keys" in raftcast("get", name, "--format", "json", code=1)


async def test_keys_are_written_over_a_file_only_with_drop_file(raftcast, client, doc, name):
    await client.publish_file(*doc, "a: 1\n", format="yaml")
    assert "--drop-file" in raftcast("publish", name, "a:=2", code=1)
    from_input = "publish", name, "--format", "yaml"
    assert "--drop-file" in raftcast(*from_input, "--dry-run", input="a: 2", code=1)
    assert "keeps its file" in raftcast(*from_input, input="a: 1  # new")
    assert "version 2: the file dropped" in raftcast(*from_input, "--drop-file", input="a: 1")
    assert "the file was dropped" in raftcast("history", name)
    assert "has no file" in raftcast("get", name, "--exact", code=1)
    assert (await client.get(*doc)).data == {"a": 1}


async def test_a_bad_file_is_named_and_changes_nothing(raftcast, client, doc, name, tmp_path):
    await client.publish(*doc, {"a": 1})
    for data, words in {
        b"a: !Ref b\nc: d: e\n": "app.yaml: line 2",
        b"a: caf\xe9": "app.yaml: line 1: this is not UTF-8",
        b"#" * (2**20 + 1): "app.yaml: a file is limited to 1,048,576 bytes",
        b"# Nothing\n": "nothing in app.yaml",
        b"- a\n": "--raw",
    }.items():
        (tmp_path / "app.yaml").write_bytes(data)
        assert words in raftcast("publish", name, "-f", "app.yaml", "--exact", code=1)
    assert (await client.get(*doc)).version == 1


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("publish a/b -f a.yaml --exact --raw", "--exact"),
        ("publish a/b --raw --format yaml", "--format"),
        ("publish a/b -f a.yaml --exact --delete c", "--delete"),
        ("publish a/b app.yaml --exact", "-f"),
        ("get a/b --exact --prefix c", "--prefix"),
        ("watch --all a/ --snapshot --after c", "--after"),
        ("redact a/b c --files", "--files"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(raftcast, command, flag):
    assert flag in raftcast(*command.split(), code=2)


async def test_a_dry_run_with_a_token_that_only_reads_finds_a_schema_failure(
    raftcast, secured, doc, name, tmp_path
):
    async with secured.client(token=ROOT_TOKEN) as root:
        await root.set_schema(name, {"properties": {"pool": {"type": "integer"}}})
        token = await root.create_token("ci", [f"read:{name}"])
    publish = "publish", name, "--dry-run", "--endpoints", secured.address("n1")
    publish += "--token", token.secret
    (tmp_path / "app.yaml").write_text("pool: many\n")
    for arguments in (["-f", "app.yaml", "--exact"], ["pool=many"]):
        assert "'pool' breaks the rule type" in raftcast(*publish, *arguments, code=1)
    assert "+pool: 2" in raftcast(*publish, "--exact", "--format", "yaml", input="pool: 2\n")
