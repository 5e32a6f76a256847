"""The alert rules, and a real Prometheus that scrapes a real cluster."""

import re
import subprocess
from pathlib import Path

import pytest

from raftcast.cli.layout import as_relays

from support.prometheus import query, until_true
from support.real import CHECKOUT, RealCluster, free_nodes

pytestmark = [pytest.mark.long, pytest.mark.timeout(240)]

SHIPPED = CHECKOUT / "deploy/prometheus"


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_files_are_valid_and_each_rule_fires_for_its_trouble_only():
    promtool("check", "config", SHIPPED / "prometheus.yml")
    promtool("check", "config", "--syntax-only", SHIPPED / "prometheus-tls.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


@pytest.fixture
async def cluster(tmp_path):
    nodes = free_nodes(4)
    with RealCluster(tmp_path, nodes=nodes[:3]) as cluster:
        await cluster.start_all()
        await cluster.set_relays(as_relays(nodes[3:]))
        yield cluster


@pytest.fixture
def prometheus(cluster, tmp_path):
    config = (SHIPPED / "prometheus.yml").read_text()
    for number, node in enumerate(cluster.nodes.values(), 1):
        config = re.sub(rf"\w+:741{number}\b", str(node.http), config)
    (tmp_path / "prometheus.yml").write_text(config)
    (tmp_path / "alerts.yml").symlink_to(SHIPPED / "alerts.yml")
    address = free_nodes(1)[0].http
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as process:
        yield address
        process.kill()


async def test_real_troubles_raise_their_alerts(cluster, prometheus):
    promtool("check", "metrics", input=(await cluster.http("n1", "/metrics"))[1])
    await until_true(prometheus, "sum(raftcast_ready) == 4")
    await until_true(prometheus, "sum(raftcast_members_ready) == 4 * 4")
    rules = re.sub(r"summary: .*", "", (SHIPPED / "alerts.yml").read_text())
    for name in set(re.findall(r"raftcast_\w+", rules)):
        assert await query(prometheus, name) or "certificate" in name, name
    assert not await query(prometheus, "ALERTS")

    async with cluster.client() as client:
        await client.settings({"room-retain": 1})
        for _ in range(3):
            await client.send("ops", "unread", to=["bob"])
    await until_true(prometheus, 'ALERTS{alertname="RaftcastMessagesLost", alertstate="firing"}')
    with cluster.suspended("r1"):
        await until_true(prometheus, 'ALERTS{alertname="RaftcastRelayDown"}')
        assert not await query(prometheus, 'ALERTS{alertname=~"Raftcast(NoLeader|NodeDown)"}')
    for node in ("n1", "n2"):
        cluster.kill(node)
    await until_true(prometheus, 'ALERTS{alertname="RaftcastNoLeader", alertstate="firing"}')
