"""Real node processes, and ways to look at them and break them."""

import asyncio
import contextlib
import os
import shutil
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from raftcast.cli.layout import PORT_SPAN
from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.client import AsyncClient, Unavailable

CHECKOUT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("raftcast"))
ROOT_TOKEN = "the-root-token-of-the-tests"
DOC = "shop", "prod"


def free_nodes(count):
    """From a range of this test process's own, so that no other takes a killed node's ports."""
    first = 10_000 + 1800 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    return nodes_on_free_ports(count, range(first, first + 1800, PORT_SPAN))


def copy_checkout(folder):
    """Fill the folder with what the checkout would commit, and return it."""
    listing = "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    return folder


async def until(condition, seconds=30, pause=0.01):
    """Wait for a condition, which may be async, and return its value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        await asyncio.sleep(pause)


def are_healthy(nodes):
    roles = sorted(node.role for node in nodes if node.ready)
    relays = [node.member for node in nodes if node.member == "relay"]
    return roles == ["follower"] * (len(nodes) - len(relays) - 1) + ["leader", *relays]


async def take(changes, count):
    async with asyncio.timeout(60):
        return [await anext(changes) for _ in range(count)]


async def versions(changes, count):
    return [change.version for change in await take(changes, count)]


async def publish_many(client, count, document=DOC, key="n", padding=0):
    writes = (client.publish(*document, {key: [n, "x" * padding]}) for n in range(count))
    return max(await asyncio.gather(*writes))


def run_command(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )


def assert_one_line(result, words):
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert words in result.stderr


@contextlib.contextmanager
def running(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [COMMAND, *map(str, arguments)], text=True, **pipes, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class RealCluster(LocalCluster):
    def __init__(self, data_dir, size=3, flags=(), root_token=None, nodes=None, ca=None):
        super().__init__(nodes or free_nodes(size), data_dir, flags, root_token)
        self.detours, self.ca = {}, ca

    def __exit__(self, *exception):
        for process in self.processes.values():
            process.kill()
        super().__exit__(*exception)
        for node in self.processes:
            log = self.log_file(node).read_text()
            assert "Traceback" not in log, log[-3000:]

    def peer_addresses(self, seen_from):
        direct = super().peer_addresses(seen_from)
        return {peer: self.detours.get((seen_from, peer), direct[peer]) for peer in direct}

    def address(self, node):
        return str(self.nodes[node].grpc)

    def others(self, node):
        return [other for other in self.nodes if other != node]

    def client(self, first=None, **options):
        return AsyncClient(self.endpoints(first), **{"ca": self.ca} | options)

    def pinned_client(self, node, **options):
        return AsyncClient(self.address(node), discover=False, ca=self.ca, **options)

    async def mint(self, *names, grants=("room:*",), **options):
        """Make a token for each name, and return their secrets by name."""
        async with self.client(token=self.root_token) as root:
            made = [
                await root.create_token(
                    name, grants, display_name=name.title(), agent_type="bot", **options
                )
                for name in names
            ]
        return {token.identity: token.secret for token in made}

    async def restart(self, *nodes):
        for node in nodes:
            self.kill(node)
        for node in nodes:
            self.start(node)
        await self.wait_until_ready(*nodes)

    @contextlib.contextmanager
    def suspended(self, node):
        self.processes[node].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[node].send_signal(signal.SIGCONT)

    async def exit_code(self, node):
        await until(lambda: self.processes[node].poll() is not None)
        return self.processes[node].returncode

    async def statuses(self):
        async with self.client(token=self.root_token) as client:
            with contextlib.suppress(Unavailable):
                return await client.nodes()
        return []

    async def leader(self):
        async def find():
            return next((node.id for node in await self.statuses() if node.role == "leader"), None)

        return await until(find)

    async def until_healthy(self):
        async def is_healthy():
            return are_healthy(await self.statuses())

        await self.wait_until_ready(*self.nodes)
        await until(is_healthy)

    async def http(self, node, path):
        url = f"{'https' if self.ca else 'http'}://{self.nodes[node].http}{path}"
        trust = ssl.create_default_context(cafile=self.ca) if self.ca else True
        async with aiohttp.ClientSession() as session, session.get(url, ssl=trust) as response:
            return response.status, await response.text()

    async def is_ready(self, node):
        if not self.ca:
            return await super().is_ready(node)
        with contextlib.suppress(aiohttp.ClientError):
            return (await self.http(node, "/readyz"))[0] == 200
        return False

    async def until_logged(self, node, words):
        await until(lambda: words in self.log_file(node).read_text())

    async def command(self, *arguments, **options):
        """Run the command against this cluster, while the test's own clients go on."""
        variables = {"RAFTCAST_ENDPOINTS": ",".join(self.endpoints())}
        variables |= {"RAFTCAST_TOKEN": self.root_token or "", "RAFTCAST_CA": str(self.ca or "")}
        return await asyncio.to_thread(
            run_command, *arguments, env=os.environ | variables, **options
        )

    async def metric(self, node, name):
        _, text = await self.http(node, "/metrics")
        families = text_string_to_metric_families(text)
        return sum(s.value for family in families for s in family.samples if s.name == name)

    async def until_metric(self, node, name, value):
        async def reached():
            return await self.metric(node, name) == value

        await until(reached)
