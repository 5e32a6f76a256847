"""Every example that needs Docker, exactly as written, in the situation that it is written for."""

import json
import re
import ssl

import pytest

from raftcast.client import AsyncClient, Unauthenticated, Unavailable

from support.base_image import prometheus_image
from support.every_call import making_every_call
from support.manual import examples
from support.prometheus import query, until_true
from support.real import DOC, publish_many, until
from support.steady import seeing_no_failure

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

PROMETHEUS, RELAY = "127.0.0.1:9090", "127.0.0.1:7404"
EXAMPLES = examples("test-compose")


@pytest.fixture(autouse=True)
def _needs_compose_2(images):
    if images.command != ["docker", "compose"]:
        pytest.skip("the examples need `docker compose`")


def written(heading):
    """The code under that heading, block by block."""
    found = [example.code for example in EXAMPLES if example.heading == heading]
    assert found, heading
    return found


async def follow(cluster, heading, **variables):
    return await cluster.shell("".join(written(heading)), **variables)


def test_no_example_is_left_out(request):
    followed = re.findall(r'(?:follow\(\w+, |written\()"([^"]+)"', request.path.read_text())
    assert {example.heading for example in EXAMPLES} == set(followed)


async def test_the_readme(project):
    assert "healthy: 3 of 3" in await follow(project, "Run it")


async def test_the_docker_page(project):
    assert "db.pool = 20" in await follow(project, "Docker")


async def test_tls_is_turned_on_renewed_and_scraped_and_a_relay_comes_and_goes(project):
    project.use_files("docker-compose.tls.yml")
    assert "healthy: 3 of 3" in await follow(project, "With Docker")
    await project.read_root_token()
    async with project.client(timeout=2) as in_clear:
        with pytest.raises(Unavailable, match="TLS"):
            await in_clear.nodes()

    old = await project.execute("node2", "cat", "/certs/node2.pem")
    before = await start_times(project)
    ca = project.folder / "ca.pem"
    async with (
        making_every_call(project.endpoints(), project.root_token, ca),
        seeing_no_failure(project.nodes, project.root_token, ca),
    ):
        await follow(project, "Renewing")
        await until_all_log(project, "reloaded the certificate")
    assert (new := await project.execute("node2", "cat", "/certs/node2.pem")) != old
    for address in (project.nodes["node2"].grpc, project.nodes["node2"].http):
        assert ssl.get_server_certificate(address).strip() == new
    assert await start_times(project) == before
    await start_prometheus(project)

    add, take_away = written("A relay")
    async with making_every_call(project.endpoints(), project.root_token, ca):
        await project.shell(add)
        async with AsyncClient(RELAY, token=project.root_token, ca=ca, discover=False) as client:
            assert await client.publish("shop", "relayed", {"a": 1}) == 1
        await until_true(PROMETHEUS, 'raftcast_ready{tier="relay"} == 1')
        await project.shell(take_away)
    assert "relay1" not in await project.execute("node1", "raftcast", "member", "list")


async def start_times(project):
    return [(await project.inspect(node))["State"]["StartedAt"] for node in project.nodes]


async def until_all_log(project, words):
    async def all_have():
        return (await project.compose("logs")).count(words) == len(project.nodes)

    await until(all_have, pause=0.3)


async def start_prometheus(project):
    image = prometheus_image(project.variables.get("BASE_IMAGE"))
    await follow(project, "Prometheus", PROMETHEUS_IMAGE=image)
    await until_true(PROMETHEUS, "sum(raftcast_ready) == 3")


async def test_prometheus_scrapes_every_node_and_notices_one_that_is_down(project):
    await start_prometheus(project)
    assert await query(PROMETHEUS, 'ALERTS{alertstate="firing"}') == []
    await project.compose("kill", "node2")
    await until_true(PROMETHEUS, 'ALERTS{alertname="RaftcastNodeDown", instance=~"node2.*"}')


async def test_a_node_is_down_a_disk_is_lost_and_the_leader_moves(cluster, under_load):
    async with under_load() as load:
        await cluster.compose("kill", "node2")
        await load.progress()
        assert "healthy: 3 of 3" in await follow(cluster, "A node is down")

        await cluster.execute("node2", "touch", "/data/from-the-old-disk")
        await follow(cluster, "A disk is lost")
        assert "from-the-old-disk" not in await cluster.execute("node2", "ls", "/data")

        await cluster.execute("node1", "raftcast", "transfer-leader", "node2")
        await follow(cluster, "Move the leader")
        assert await cluster.until_healthy() == "node3"


async def test_a_disk_is_full(project, tmp_path):
    small = {"type": "tmpfs", "device": "tmpfs", "o": "size=96m,uid=10001"}
    override = {"volumes": {"node2": {"driver_opts": small}}}
    (tmp_path / "small.yml").write_text(json.dumps(override))
    project.use_files(tmp_path / "small.yml")
    await project.up()
    # A tmpfs lasts only while some container has it mounted.
    image, volume = (await project.inspect("node2"))["Image"], f"{project.project}_node2:/data"
    holder = await project.docker(
        "run", "--detach", "-v", volume, "--entrypoint=sleep", image, "600"
    )
    try:
        await project.docker("exec", holder, "sh", "-c", "! cat /dev/zero > /data/damaged-state.db")
        async with project.client() as client:
            last = await publish_many(client, 20, padding=100_000)

            async def has_said_why():
                return re.search(
                    "storage error.*(full|space)", await project.compose("logs", "node2")
                )

            await until(has_said_why, pause=0.3)
            assert "version-retain-bytes=67108864" in await follow(project, "A disk is full")
            await project.compose("kill", "node1")  # So that node2 is seen to count.
            assert await client.publish(*DOC, {"after": True}) == last + 1
    finally:
        await project.docker("rm", "--force", holder)


async def lose_disks(cluster, *nodes):
    await cluster.compose("rm", "--stop", "--force", *nodes)
    await cluster.docker("volume", "rm", *(f"{cluster.project}_{node}" for node in nodes))


async def test_quorum_is_lost_with_a_survivor_and_then_with_only_a_backup(cluster):
    async with (
        cluster.client(timeout=120) as client,
        client.mirror(*DOC, missing_ok=True) as mirror,
    ):
        await client.publish(*DOC, {"in the backup": True})
        await follow(cluster, "Take a backup")
        last, first_epoch = await publish_many(client, 50), mirror.epoch

        async def node1_has_applied_all():
            return f"version {last}" in await cluster.execute(
                "node1", "raftcast", "get", "/".join(DOC), "--stale", "--endpoints=node1:7401"
            )

        await until(node1_has_applied_all)
        await lose_disks(cluster, "node2", "node3")
        await follow(cluster, "Quorum is lost")
        assert await client.publish(*DOC, {"after": True}) == last + 1
        await until(lambda: "after" in mirror)
        assert mirror.epoch != first_epoch

        await lose_disks(cluster, *cluster.nodes)
        (steps,) = written("Quorum is lost")
        await cluster.shell(steps.partition("\n")[2].replace("survivor.", "latest."))
        await until(lambda: dict(mirror) == {"in the backup": True}, 60)


async def test_an_upgrade_fails_no_call(cluster, under_load):
    async with under_load(), making_every_call(cluster.endpoints(), cluster.root_token):
        before = {await cluster.container(node) for node in cluster.nodes}
        await follow(cluster, "Upgrade")
        assert not before & {await cluster.container(node) for node in cluster.nodes}
    assert (cluster.folder / "before-upgrade.backup").read_bytes().startswith(b"raftcast backup")


async def works(cluster, token):
    async with cluster.client(token=token) as client:
        try:
            return bool(await client.publish(*DOC, {"works": True}))
        except Unauthenticated:
            return False


async def test_a_token_and_the_root_token_are_rotated(cluster):
    async with cluster.client() as root:
        old = await root.create_token("deploy-bot", ["write:shop/*"])
    create, revoke = written("Rotate a token")
    printed = await cluster.shell(create)
    (new,) = re.findall(r"^\S{30,}$", printed, re.M)
    assert old.id in printed
    assert await works(cluster, old.secret)
    await cluster.shell(revoke, OLD_ID=old.id)
    assert not await works(cluster, old.secret)

    old_root = cluster.root_token
    await follow(cluster, "Rotate the root token")
    await cluster.read_root_token()
    assert not await works(cluster, old_root)
    assert await works(cluster, cluster.root_token)
    assert await works(cluster, new)


async def test_the_cluster_secret_is_rotated(cluster):
    add, take_away = written("Rotate the cluster secret")
    before = await start_times(cluster)
    async with seeing_no_failure(cluster.nodes, cluster.root_token):
        old = await cluster.execute("node1", "cat", "/secrets/cluster-secret")
        await cluster.shell(add)
        await until_all_log(cluster, "the old one is accepted too")
        await cluster.shell(take_away)
        await until_all_log(cluster, "no other is accepted")
    assert await cluster.execute("node1", "cat", "/secrets/cluster-secret") != old
    assert await start_times(cluster) == before
    await cluster.compose("restart", "node2")  # It now proves the new secret alone.
    await cluster.until_healthy()
