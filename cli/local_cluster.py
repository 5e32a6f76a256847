"""Real node processes on loopback, which never outlive the process that started them."""

import asyncio
import contextlib
import os
import random
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from raftcast.cli.layout import PORT_SPAN, LocalNode, local_nodes
from raftcast.cli.secret_files import ROOT_TOKEN_VARIABLE, SECRET_VARIABLE
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError
from raftcast.server.listening import listen

_START_SECONDS = 60.0
_STOP_SECONDS = 5.0
_POLL_SECONDS = 0.02
# Below the range from which systems give ports to outgoing connections.
_SPARE_PORTS = range(20_000, 32_000, PORT_SPAN)
_PORT_ATTEMPTS = 50


def check_ports(nodes: Sequence[LocalNode]) -> None:
    for node in nodes:
        for purpose, address in {"gRPC": node.grpc, "HTTP": node.http, "peers": node.raft}.items():
            listen(purpose, address).close()


def nodes_on_free_ports(count: int, base_ports: range = _SPARE_PORTS) -> list[LocalNode]:
    for base_port in random.SystemRandom().sample(base_ports, _PORT_ATTEMPTS):
        with contextlib.suppress(FatalError):
            check_ports(nodes := local_nodes(count, base_port))
            return nodes
    raise FatalError("found no free ports on loopback")


class LocalCluster:
    def __init__(
        self,
        nodes: Sequence[LocalNode],
        data_dir: Path,
        flags: Sequence[str] = (),
        root_token: str | None = None,
    ) -> None:
        self.nodes = {node.id: node for node in nodes}
        self._founders = {node.id: node.raft for node in nodes}
        self.data_dir, self.root_token = data_dir, root_token
        self._flags = flags if root_token else ["--no-auth", *flags]
        # The nodes that are no founders, each with the peer address at which it joins.
        self.joins: dict[str, Address] = {}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAFTCAST_")}
        self.environment = inherited | {
            SECRET_VARIABLE: secrets.token_hex(),
            ROOT_TOKEN_VARIABLE: root_token or "",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        for process in self.processes.values():
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for node, process in self.processes.items():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            self.kill(node)

    def endpoints(self, first: str | None = None) -> list[str]:
        nodes = sorted(self.nodes.values(), key=lambda node: node.id != first)
        return [str(node.grpc) for node in nodes]

    def add_machine(self, node: LocalNode, via: str) -> LocalNode:
        """It has yet to be started, and to be made a member."""
        self.nodes[node.id], self.joins[node.id] = node, self.nodes[via].raft
        return node

    def peer_addresses(self, _seen_from: str) -> dict[str, Address]:
        return self._founders

    def python(self, _node: str) -> str:
        return sys.executable

    def log_file(self, node: str) -> Path:
        return self.data_dir / f"{node}.log"

    def last_log_line(self, node: str) -> str:
        lines = self.log_file(node).read_text("utf-8", errors="replace").splitlines()
        return lines[-1].removeprefix("error: ") if lines else "it logged nothing"

    def start(self, node: str) -> None:
        self.data_dir.mkdir(parents=True, exist_ok=True)
        if node in self.processes:
            self.kill(node)
        peers = ",".join(f"{id_}={address}" for id_, address in self.peer_addresses(node).items())
        # -P keeps the working directory, which is the user's, off the import path.
        command = [self.python(node), "-P", "-m", "raftcast.cli", "serve"]
        command += ["--id", node, f"--data-dir={self.data_dir / node}"]
        if node in self.joins:
            command += ["--join", str(self.joins[node]), "--raft", str(self.nodes[node].raft)]
        else:
            command += ["--peers", peers]
        command += ["--grpc", str(self.nodes[node].grpc), "--http", str(self.nodes[node].http)]
        with self.log_file(node).open("ab" if node in self.processes else "wb") as log:
            # The pipe closes however this process ends, and the node stops when it does.
            self.processes[node] = subprocess.Popen(
                [*command, "--stop-with-stdin", *self._flags],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self.environment,
                start_new_session=True,
            )

    def kill(self, node: str) -> None:
        process = self.processes[node]
        process.kill()
        process.communicate()

    async def start_all(self) -> None:
        for node in self.nodes:
            self.start(node)
        await self.wait_until_ready(*self.nodes)

    async def set_relays(self, relays: Sequence[LocalNode]) -> None:
        """Start these, once the voters are ready, and add those that are no members yet."""
        from raftcast.client import AsyncClient

        async with AsyncClient(self.endpoints(), token=self.root_token) as client:
            members = {node.id for node in await client.nodes() if node.member == "relay"}
            for relay in relays:
                if relay.id not in members:
                    await client.add_member(relay.id, str(relay.raft), relay=True)
                    self.forget(relay.id)
                self.start(self.add_machine(relay, via=next(iter(self.nodes))).id)
        await self.wait_until_ready(*(relay.id for relay in relays))

    def was_removed(self, node: str) -> bool:
        from raftcast.cluster.storage.identity import is_of_removed_node  # Too slow for --help.

        return self.processes[node].poll() is not None and is_of_removed_node(self.data_dir / node)

    def forget(self, node: str) -> None:
        """A node that was removed starts again only from an empty folder."""
        if node in self.processes:
            self.kill(node)
            del self.processes[node]
        shutil.rmtree(self.data_dir / node, ignore_errors=True)

    async def wait_until_ready(self, *nodes: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while waiting := [node for node in nodes if not await self.is_ready(node)]:
            for node in waiting:
                if self.processes[node].poll() is not None:
                    raise FatalError(f"{node} did not start: {self.last_log_line(node)}")
            if time.monotonic() > deadline:
                raise FatalError(f"{waiting[0]} is not ready: {self.last_log_line(waiting[0])}")
            await asyncio.sleep(_POLL_SECONDS)

    async def is_ready(self, node: str) -> bool:
        try:
            async with asyncio.timeout(1):
                reader, writer = await asyncio.open_connection(*self.nodes[node].http)
                with contextlib.closing(writer):
                    writer.write(b"GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n")
                    return b" 200 " in await reader.readline()
        except OSError:
            return False
