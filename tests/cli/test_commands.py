"""The raftcast command, as typed."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import signal
import socket

import pytest
import typer

from raftcast.cli import demo_story
from raftcast.cli.layout import local_nodes
from raftcast.cli.local_cluster import check_ports
from raftcast.cli.main import app
from raftcast.cli.output import say_table
from raftcast.core.errors import FatalError

from support.real import RealCluster, assert_one_line, free_nodes, run_command, running, until


@pytest.fixture
def raftcast(shared):
    def run(*arguments):
        variables = os.environ | {"RAFTCAST_ENDPOINTS": ",".join(shared.endpoints())}
        result = run_command(*arguments, env=variables)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


@contextlib.contextmanager
def dev_cluster(nodes, folder, relays=0):
    """Yields the dev process and its nodes' pids."""
    port = nodes[0].grpc.port - 1
    sizes = "--nodes", len(nodes) - relays, "--relays", relays
    with running("dev", *sizes, "--port", port, "--data-dir", folder) as dev:
        pids = {}
        for line in dev.stdout:
            if row := re.fullmatch(r"([nr]\d) .* (\d+)\n", line):
                pids[row[1]] = int(row[2])
            if "raftcast publish" in line:
                break
        assert len(pids) == len(nodes), dev.stderr.read()
        yield dev, pids


def ports_are_free(nodes):
    try:
        check_ports(nodes)
    except FatalError:
        return False
    return True


def test_publish_get_history_and_rollback(raftcast, doc):
    name = "/".join(doc)
    typed = ["host=10.0.0.5", "pool:=20", "url=a=b:=c", "empty=", "big:=[12345678901234567890123]"]
    assert (
        raftcast("publish", name, *typed, "--token", "zoë", "-m", "first") == f"{name} version 1\n"
    )
    content = {
        "host": "10.0.0.5",
        "pool": 20,
        "url": "a=b:=c",
        "empty": "",
        "big": [12345678901234567890123],
    }
    assert json.loads(raftcast("get", name, "--json"))["data"] == content
    raftcast("publish", name, "--delete", "host", "--delete", "url", "--if-version", 1)
    assert "  pool = 20\n" in raftcast("get", name)
    assert "host" not in raftcast("get", name, "--stale")
    assert json.loads(raftcast("rollback", name, 1, "--json")) == {"version": 3}
    assert "zoë  first\n" in raftcast("history", name)
    assert [change["deleted"] for change in json.loads(raftcast("history", name, "--json"))] == [
        [],
        ["host", "url"],
        [],
    ]


def test_every_command_has_examples_that_it_accepts():
    group = typer.main.get_command(app)
    commands = dict(group.commands)
    for outer in ("schema", "token"):
        inner = commands.pop(outer).commands
        commands |= {f"{outer} {name}": each for name, each in inner.items()}
    for name, command in commands.items():
        _, *examples = command.epilog.split("\n  raftcast ")
        assert examples, name
        for example in examples:
            words = shlex.split(
                re.split("[<>|]", example.removeprefix(name).replace("\\\n", ""))[0]
            )
            assert f"raftcast {name}" in commands[name].make_context(name, words).get_help()


def test_version_and_completion(raftcast):
    assert re.fullmatch(r"raftcast \d+\.\d+\.\d+\n", raftcast("--version"))
    asked = {
        "_RAFTCAST_COMPLETE": "complete_bash",
        "COMP_WORDS": "raftcast get --f",
        "COMP_CWORD": "2",
    }
    assert run_command(env=os.environ | asked).stdout.split() == ["--format", "--flat"]


def test_help_loads_nothing_that_is_slow_to_import():
    loaded = run_command("get", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in loaded.splitlines()}
    assert "typer" in modules
    assert not modules & {"aiohttp", "google.protobuf", "grpc", "rich.console", "yaml"}


def test_a_table_lines_up_in_any_script(capsys):
    say_table([("NAME", "N"), ("店舗", 1), ("\x1b", 2)])
    assert capsys.readouterr().out == "NAME    N\n店舗    1\n\\u001b  2\n"


def test_users_text_cannot_drive_the_terminal(raftcast, doc):
    name, hostile = "/".join(doc), "\x1b[2J\x9b\u202e\n"
    raftcast("publish", name, f"a={hostile}", "--comment", hostile)
    printed = raftcast("history", name)
    assert len(printed.splitlines()) == 2
    assert printed.replace("\n", "").isprintable()
    assert json.loads(raftcast("history", name, "--json"))[0]["comment"] == hostile


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["frobnicate"], "No such command"),
        (["get", "a/b", "--nope"], "--nope"),
        (["get"], "Missing argument"),
        (["get", "shop"], "PROJECT/BRANCH"),
        (["get", "a/b", "--endpoints", "nowhere"], "HOST:PORT"),
        (["get", "a/\udcff"], "not valid Unicode"),
        (["publish", "a/b", "key"], "KEY=TEXT"),
        (["publish", "a/b", "key:=NaN"], "ERR_VALIDATION"),
        (["publish", "a/b", "a=1", "a:=1"], "twice"),
        (["publish", "a/b", "a=1", "--if-version", "7"], "ERR_CONFLICT"),
        (["rollback", "a/b", "x"], "version"),
        (["watch", "a/b", "--after", "9"], "ERR_VERSION_PRUNED"),
        (["settings", "version-retain=-1"], "whole number"),
        (["settings", "colour=1"], "no setting 'colour'"),
        (["send", "lobby", "{", "--raw"], "not valid JSON"),
        (["token", "create", "a", "--grant", "admin", "--expires", "soon"], "--expires"),
        (["dev", "--nodes", "2"], "1, 3 or 5"),
        (["dev", "--relays", "8"], "ports for 7 at most"),
        (["transfer-leader", "n9"], "there are n1, n2, n3"),
        (["status", "--ca", os.devnull], "holds no certificate"),
    ],
)
def test_a_mistake_gives_one_line(shared, arguments, words):
    variables = os.environ | {"RAFTCAST_ENDPOINTS": shared.address("n1")}
    assert_one_line(run_command(*arguments, env=variables), words)


@pytest.mark.parametrize("command", [["get", "a/b"], ["watch", "a/b"], ["status"]])
def test_an_unreachable_cluster_gives_one_line(command):
    address = free_nodes(1)[0].grpc
    result = run_command(*command, "--endpoints", address, "--timeout", 1)
    assert_one_line(result, f"{address}: Connection refused")


def test_a_write_with_no_answer_gives_the_key_to_retry_with():
    result = run_command(
        "publish", "a/b", "a=1", "--endpoints", free_nodes(1)[0].grpc, "--timeout", 0.5
    )
    assert_one_line(result, "it may have happened, so retry with --idempotency-key=")


@pytest.fixture
def serve_variables(tmp_path):
    (node,) = free_nodes(1)
    flags = {"ID": "n1", "PEERS": f"n1={node.raft}", "GRPC": node.grpc, "HTTP": node.http}
    flags |= {"DATA_DIR": tmp_path / "data", "NO_AUTH": "1"}
    return os.environ | {f"RAFTCAST_{flag}": str(value) for flag, value in flags.items()}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"NO_AUTH": "0"}, "RAFTCAST_ROOT_TOKEN"),
        ({"NO_AUTH": "0", "ROOT_TOKEN": "short"}, "16 to 256"),
        ({"NO_AUTH": "0", "ROOT_TOKEN": "x" * 16}, "RAFTCAST_CLUSTER_SECRET"),
        ({"ID": "n9"}, "not one of --peers"),
        ({"PEERS": "n1=127.0.0.1:1,n2=127.0.0.1:2"}, "1, 3 or 5"),
        ({"PEERS": "n1=127.0.0.1:1,n1=127.0.0.1:2,n3=127.0.0.1:3"}, "repeats"),
        ({"GRPC": "0.0.0.0:1"}, "loopback"),
        ({"RAFT": "0.0.0.0:1"}, "loopback"),
        ({"CLUSTER_SECRET_FILE": os.devnull}, "is empty"),
        ({"TLS_CERT": "node.pem"}, "TLS needs all of"),
        ({"KEEPALIVE": "nan"}, "--keepalive"),
        ({"WATCH_BUFFER": "-1"}, "--watch-buffer"),
        ({"DATA_DIR": f"{os.devnull}/data"}, "storage error"),
    ],
)
def test_a_bad_serve_setting_gives_one_line(serve_variables, changes, words):
    variables = serve_variables | {f"RAFTCAST_{flag}": value for flag, value in changes.items()}
    assert_one_line(run_command("serve", env=variables), words)


@pytest.mark.parametrize("flag", ["GRPC", "HTTP", "PEERS"])
def test_a_port_in_use_gives_one_line(serve_variables, flag):
    port = int(serve_variables[f"RAFTCAST_{flag}"].rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        assert_one_line(
            run_command("serve", env=serve_variables), f"{port}: Address already in use"
        )


def test_a_folder_in_use_or_of_another_node_gives_one_line(shared, serve_variables):
    result = run_command("serve", "--data-dir", shared.data_dir / "n1", env=serve_variables)
    assert_one_line(result, "in use by another process")
    with running("serve", env=serve_variables) as node:
        assert any(": ready" in line for line in node.stderr)
        node.terminate()
        assert node.wait(10) == 0
    peers = serve_variables["RAFTCAST_PEERS"].replace("n1", "n2")
    result = run_command("serve", "--id", "n2", "--peers", peers, env=serve_variables)
    assert_one_line(result, "belongs to node n1")


def test_dev_runs_a_cluster_whose_watch_outlives_its_node_and_whose_data_is_kept(tmp_path):
    nodes = free_nodes(3)
    on_n1, on_n2 = (["--endpoints", node.grpc] for node in nodes[:2])
    with (
        dev_cluster(nodes, tmp_path) as (dev, pids),
        running("watch", "a/b", "--json", *on_n1) as watch,
    ):
        assert "after version 0" in watch.stderr.readline()
        assert run_command("status", *on_n2).returncode == 0
        run_command("publish", "a/b", "n:=1", *on_n2)
        assert json.loads(watch.stdout.readline())["changed"] == {"n": 1}
        os.kill(pids["n1"], signal.SIGKILL)
        assert "n1 ended" in dev.stderr.readline()
        run_command("publish", "a/b", "n:=2", *on_n2)
        assert json.loads(watch.stdout.readline())["changed"] == {"n": 2}
        run_command("settings", "version-retain=7", "version-retain-bytes=2MiB", *on_n2)

        os.kill(pids["n3"], signal.SIGKILL)
        assert "n3 ended" in dev.stderr.readline()
        degraded = run_command("status", *on_n2)
        assert (degraded.returncode, degraded.stdout.count("unreachable")) == (1, 2)
        assert_one_line(run_command("dev", "--port", nodes[0].grpc.port - 1), "already in use")
        assert sorted(dev.stderr.readline()[:10] for _ in range(2)) == ["n1 is back", "n3 is back"]

        for process, code in ((watch, 130), (dev, 0)):
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == code
            assert "Traceback" not in process.stderr.read()
        assert ports_are_free(nodes)

    with dev_cluster(nodes, tmp_path):
        assert json.loads(run_command("get", "a/b", "--json", *on_n1).stdout)["version"] == 2
        assert (
            "version-retain=7\nversion-retain-bytes=2097152\n"
            in run_command("settings", *on_n1).stdout
        )
    asyncio.run(until(lambda: ports_are_free(nodes)))  # Although dev itself got SIGKILL.
    result = run_command(
        "dev", "--nodes", 1, "--port", nodes[0].grpc.port - 1, "--data-dir", tmp_path
    )
    assert_one_line(result, "voters are fixed")


@contextlib.contextmanager
def dev_members(nodes, folder, relays=0):
    """Yields dev's standard error and `member`, and stops dev in good order."""

    def member(*arguments):
        result = run_command("member", *arguments, "--endpoints", nodes[1].grpc, "--timeout", 30)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with dev_cluster(nodes, folder, relays) as (dev, _):
        yield dev.stderr, member
        dev.terminate()
        assert dev.wait(20) == 0


def stored(member):
    return {(each["member"], each["peer_address"]) for each in json.loads(member("list", "--json"))}


@pytest.mark.long
def test_dev_adds_a_removed_node_again(tmp_path):
    nodes = free_nodes(3)
    with dev_members(nodes, tmp_path) as (errors, member):
        run_command("publish", "a/b", "n:=1", "--endpoints", nodes[1].grpc)
        member("remove", "n1")
        assert "n1 was removed; the next" in errors.readline()
    for _ in range(2):  # The second time, it starts with --peers and a folder that has joined.
        with dev_members(nodes, tmp_path) as (_, member):
            assert stored(member) == {("voter", str(node.raft)) for node in nodes}
            on_n1 = "--stale", "--json", "--endpoints", nodes[0].grpc
            assert json.loads(run_command("get", "a/b", *on_n1).stdout)["data"] == {"n": 1}


@pytest.mark.long
def test_dev_moves_its_members_to_ports_that_overlap_the_old_ones(tmp_path):
    base_port = free_nodes(4)[0].grpc.port - 1
    for shift, relays in (0, 1), (1, 2), (0, 1):
        nodes = local_nodes(1 + relays, base_port + shift)
        with dev_members(nodes, tmp_path, relays) as (_, member):
            assert {address for _, address in stored(member)} == {str(n.raft) for n in nodes}
    assert not (tmp_path / "r2").exists()


@pytest.mark.long
def test_dev_deletes_only_the_folders_of_its_own_relays(tmp_path):
    *nodes, absent = free_nodes(3)
    (precious := tmp_path / "precious").touch()
    with dev_members(nodes, tmp_path / "data", relays=1) as (_, member):
        member("add", "..", absent.raft, "--relay")
    with dev_members(nodes, tmp_path / "data", relays=1):
        assert precious.exists()


def test_the_demo_passes_and_shows_its_counts():
    result = run_command("demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Killed the leader" in result.stdout
    assert result.stdout.count("ok  600 of 600") == 4
    assert re.search(r"ok +1 of 1 +message waited", result.stdout)


WRITTEN = [(1, {"a": 1}), (2, {"b": 2})]


@pytest.mark.parametrize(
    "fault",
    [
        {"acknowledged": [(1, {"a": 1}), (3, {"b": 2})]},
        {"seen": {"n1": WRITTEN[:1]}},
        {"seen": {"n1": WRITTEN[::-1]}},
        {"seen": {"n1": [*WRITTEN, WRITTEN[1]]}},
        {"copies": {"n1": {"a": 1}}},
        {"mail": []},
        {"mail": [demo_story.NOTE] * 2},
        {},
    ],
)
def test_the_demo_fails_if_a_count_is_wrong(monkeypatch, capsys, fault):
    facts = {"acknowledged": WRITTEN, "seen": {"n1": WRITTEN}, "copies": {"n1": {"a": 1, "b": 2}}}

    facts["mail"] = [demo_story.NOTE]

    async def doctored(cluster):
        return demo_story.count_checks(2, **facts | fault)

    monkeypatch.setattr(demo_story, "run_story", doctored)
    assert app(["demo"], standalone_mode=False) == (1 if fault else None)
    assert ("WRONG" in capsys.readouterr().out) == bool(fault)


def test_nodes_that_share_a_folder_create_one_pair_of_secrets_and_keep_it(tmp_path):
    files = {name: tmp_path / name.lower() for name in ("ROOT_TOKEN", "CLUSTER_SECRET")}
    with RealCluster(tmp_path / "data", flags=["--create-secrets"], root_token="unused") as cluster:
        for name, path in files.items():
            cluster.environment |= {f"RAFTCAST_{name}": "", f"RAFTCAST_{name}_FILE": str(path)}
        asyncio.run(cluster.start_all())
        secrets = {path.read_text() for path in files.values()}
        asyncio.run(cluster.restart("n2"))
        assert {path.read_text() for path in files.values()} == secrets
        assert len(secrets) == 2
        assert {path.stat().st_mode & 0o777 for path in files.values()} == {0o600}
        assert set(tmp_path.iterdir()) == {*files.values(), cluster.data_dir}

        variables = os.environ | {"RAFTCAST_TOKEN_FILE": str(files["ROOT_TOKEN"])}
        command = "token", "list", "--endpoints", cluster.address("n2")
        assert run_command(*command, env=variables).returncode == 0
        assert_one_line(run_command(*command, "--token", "other", env=variables), "not valid")


def test_bench_measures_a_cluster_and_leaves_only_its_own_versions(raftcast, doc):
    name = "/".join(doc)
    figures = json.loads(raftcast("bench", name, "--writes", 50, "--watchers", 4, "--json"))
    assert min(figures.values()) > 0
    assert figures["commit_median_ms"] <= figures["commit_p99_ms"]
    assert json.loads(raftcast("get", name, "--json"))["version"] == 3 + 300 + 2 * 50


@pytest.mark.long
@pytest.mark.timeout(240)
def test_dev_runs_as_many_relays_as_it_is_asked_for_each_time(tmp_path):
    nodes = free_nodes(3)
    for version, relays in enumerate([2, 1, 0, 1], 1):
        with dev_cluster(nodes[: 1 + relays], tmp_path, relays) as (dev, pids):
            last = f"--endpoints={nodes[relays].grpc}"
            assert f"version {version}" in run_command("publish", "a/b", "c=d", last).stdout
            status = json.loads(run_command("status", "--wait=30", "--json", last).stdout)
            assert status["healthy"]
            assert [node["id"] for node in status["nodes"]] == list(pids)
            assert [node["member"] for node in status["nodes"]] == ["voter", *["relay"] * relays]
            dev.terminate()
            assert dev.wait() == 0
