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

from support.real import are_healthy, until
from support.shell import run_shell, user_variables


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
    def __init__(self, command, folder, base_image):
        self.project = f"raftcast-test-{os.getpid()}"
        self.network = f"{self.project}_default"
        self.command, self.folder, self.root_tokens = command, folder, set()
        self.variables = user_variables() | {"COMPOSE_PROJECT_NAME": self.project}
        self.variables |= {"BASE_IMAGE": base_image} if base_image else {}
        self.nodes = {
            f"node{n}": node for n, node in enumerate(local_nodes(3, DEFAULT_BASE_PORT), 1)
        }

    def use_files(self, *overrides):
        self.variables["COMPOSE_FILE"] = ":".join(["docker-compose.yml", *map(str, overrides)])

    async def compose(self, *arguments):
        return await self._run(*self.command, *arguments)

    async def shell(self, script, **variables):
        return await run_shell(script, self.folder, self.variables | variables, 600)

    async def docker(self, *arguments):
        return await self._run("docker", *arguments)

    async def execute(self, node, *command):
        return await self.compose("exec", "-T", node, *command)

    async def container(self, node):
        # Any container of the image has the first two, which Compose 2 puts on what it builds.
        labels = {"project": self.project, "service": node, "oneoff": "False"}
        filters = (f"--filter=label=com.docker.compose.{k}={v}" for k, v in labels.items())
        return await self.docker("ps", "--all", "--quiet", *filters)

    async def inspect(self, node):
        return json.loads(await self.docker("inspect", await self.container(node)))[0]

    async def address(self, node):
        return (await self.inspect(node))["NetworkSettings"]["Networks"][self.network]["IPAddress"]

    async def up(self):
        await self.compose("up", "--detach")
        await self.until_health("healthy", *self.nodes)
        await self.read_root_token()

    async def read_root_token(self):
        self.root_token = await self.execute("node1", "cat", "/secrets/root-token")
        self.root_tokens.add(self.root_token)

    async def until_health(self, status, *nodes):
        for node in nodes:

            async def reached(node=node):
                return (await self.inspect(node))["State"]["Health"]["Status"] == status

            await until(reached, 90, pause=0.3)

    def endpoints(self):
        return [str(node.grpc) for node in self.nodes.values()]

    def client(self, **options):
        return AsyncClient(self.endpoints(), **{"token": self.root_token} | options)

    async def statuses(self):
        async with self.client() as client:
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
            cwd=self.folder,
            env=self.variables,
            timeout=900,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, (
            f"{shlex.join(command)}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
        return done.stdout.strip()
