"""What a node tells its operator."""

import json
import re

import pytest

from support.real import ROOT_TOKEN, RealCluster

pytestmark = pytest.mark.long


async def test_json_logs_say_why_a_node_is_not_ready(tmp_path):
    with RealCluster(tmp_path, flags=["--log-format", "json"]) as cluster:
        cluster.start("n1")
        await cluster.until_logged("n1", "needs every voter, and waits for n2, n3")
        for node in ("n2", "n3"):
            cluster.start(node)
        await cluster.until_logged("n1", '"message": "ready"')
        for node in ("n2", "n3"):
            cluster.kill(node)
        await cluster.until_logged(
            "n1", "out of touch with a quorum: it is not connected to n2, n3"
        )
    for line in cluster.log_file("n1").read_text().splitlines():
        assert list(json.loads(line)) == ["time", "level", "node", "message"]


async def test_json_logs_give_an_audit_line_as_an_object(launch):
    cluster = await launch("--log-format", "json", size=1)
    await cluster.command("settings", "version-retain=1", "--token", "alice")
    lines = map(json.loads, cluster.log_file("n1").read_text().splitlines())
    what = {"action": "Settings", "request": {"set": {"version-retain": 1}}, "outcome": "done"}
    assert [line["audit"] for line in lines if "audit" in line] == [
        {"who": "alice", "token": ""} | what
    ]


async def test_json_logs_say_why_a_node_cannot_start(tmp_path):
    (tmp_path / "n1").touch()
    with RealCluster(tmp_path, 1, ["--log-format", "json"]) as cluster:
        cluster.start("n1")
        assert await cluster.exit_code("n1") == 1
    assert json.loads(cluster.last_log_line("n1"))["message"].startswith(
        "cannot start: storage error"
    )


@pytest.mark.parametrize(("host", "is_warned"), [("127.0.0.1", False), ("0.0.0.0", True)])
async def test_listening_beyond_loopback_without_tls_draws_a_warning(tmp_path, host, is_warned):
    with RealCluster(tmp_path, 1, root_token=ROOT_TOKEN) as cluster:
        cluster.environment["RAFTCAST_RAFT"] = f"{host}:{cluster.nodes['n1'].raft.port}"
        await cluster.start_all()
    log = cluster.log_file("n1").read_text()
    assert ("without TLS: tokens and data travel in clear" in log) == is_warned
    assert re.fullmatch(r"([-0-9]+T[:.0-9]+Z (INFO|WARNING) n1: .*\n)+", log)
