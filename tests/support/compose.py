"""The real compose file, under a project name of the test's own."""

import asyncio
import contextlib
import json
import os
import shlex
import shutil
import subprocess

from raftcast.cli.layout import DEFAULT_BASE_PORT, local_nodes
from raftcast.client import AsyncClient, Unavailable

from support.real import CHECKOUT, are_healthy, until


def compose_command():
    """COMPOSE overrides the choice. None if there is no engine, or no such command."""

    def answers(*command):
        return (
            shutil.which(command[0])
            and not subprocess.run(command, capture_output=True, timeout=30).returncode
        )

    choices = (
        [os.environ["COMPOSE"]] if "COMPOSE" in os.environ else ["docker compose", "docker-compose"]
    )
    if answers("docker", "info"):
        return next((c for c in map(shlex.split, choices) if answers(*c, "version")), None)
    return None


class ComposeCluster:
    def __init__(self, command, base_image):
        self.project = f"raftcast-test-{os.getpid()}"
        self.network = f"{self.project}_default"
        self._command = [*command, "--project-name", self.project]
        self._environment = os.environ | ({"BASE_IMAGE": base_image} if base_image else {})
        self.nodes = {
            f"node{n}": node for n, node in enumerate(local_nodes(3, DEFAULT_BASE_PORT), 1)
        }

    async def compose(self, *arguments):
        return await self._run(*self._command, *arguments)

    async def docker(self, *arguments):
        return await self._run("docker", *arguments)

    async def execute(self, node, *command):
        return await self.compose("exec", "-T", node, *command)

    async def container(self, node):
        labels = {"project": self.project, "service": node}
        filters = (f"--filter=label=com.docker.compose.{k}={v}" for k, v in labels.items())
        return await self.docker("ps", "--all", "--quiet", *filters)

    async def inspect(self, node):
        return json.loads(await self.docker("inspect", await self.container(node)))[0]

    async def address(self, node):
        return (await self.inspect(node))["NetworkSettings"]["Networks"][self.network]["IPAddress"]

    async def up(self):
        await self.compose("up", "--detach")
        await self.until_health("healthy", *self.nodes)
        self.root_token = await self.execute("node1", "cat", "/secrets/root-token")

    async def until_health(self, status, *nodes):
        for node in nodes:

            async def reached(node=node):
                return (await self.inspect(node))["State"]["Health"]["Status"] == status

            await until(reached, 90, pause=0.3)

    async def statuses(self):
        endpoints = [str(node.grpc) for node in self.nodes.values()]
        async with AsyncClient(endpoints, token=self.root_token) as client:
            with contextlib.suppress(Unavailable):
                return await client.nodes()
        return []

    async def until_healthy(self):
        """Return the leader."""

        async def leader():
            nodes = await self.statuses()
            return are_healthy(nodes) and next(node.id for node in nodes if node.role == "leader")

        return await until(leader, 90, pause=0.1)

    async def _run(self, *command):
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=CHECKOUT,
            env=self._environment,
            timeout=900,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, (
            f"{shlex.join(command)}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
        return done.stdout.strip()
