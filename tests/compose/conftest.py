"""One compose project for all these tests. It needs the ports of `raftcast dev`."""

import asyncio
import contextlib
import random

import pytest

from raftcast.cli.layout import DEFAULT_BASE_PORT, local_nodes
from raftcast.cli.local_cluster import check_ports

from support.base_image import base_image
from support.compose import ComposeCluster, compose_command
from support.promises import check_promises
from support.real import copy_checkout
from support.real_load import RealLoad
from support.stopped import tables_of_stopped_nodes


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    if not (command := compose_command()):
        pytest.skip("no Docker engine answers, or it has no compose command")
    check_ports(local_nodes(4, DEFAULT_BASE_PORT))
    folder = copy_checkout(tmp_path_factory.mktemp("checkout"))
    project = ComposeCluster(command, folder, base_image(folder))
    yield project
    project.use_files("docker-compose.tls.yml")
    asyncio.run(project.compose("--profile", "relay", "down", "--volumes", "--rmi", "local"))


@pytest.fixture
async def project(images):
    """Each test starts from nothing, but for the images that the first one builds."""
    images.use_files()
    yield images
    everything = "--profile", "monitoring", "--profile", "relay"
    try:
        print(logs := await images.compose(*everything, "logs", "--no-color", "--tail=200"))
    finally:
        await images.compose(*everything, "down", "--volumes", "--timeout", "1")
    assert "Traceback" not in logs
    assert not [token for token in images.root_tokens if token in logs]


@pytest.fixture
async def cluster(project):
    await project.up()
    return project


@pytest.fixture
def under_load(cluster, tmp_path):
    @contextlib.asynccontextmanager
    async def run():
        load = RealLoad(cluster.nodes, cluster.root_token, random.Random(0))
        async with load.running():
            await load.progress(200)
            yield load
            await cluster.until_healthy()
            await load.progress()
        await cluster.compose("kill")
        for node in cluster.nodes:
            await cluster.docker(
                "cp", f"{await cluster.container(node)}:/data", f"{tmp_path / node}"
            )
        load.history.close(tables_of_stopped_nodes(tmp_path, cluster.nodes))
        check_promises(load.history)
        print(load.history.summary())

    return run
