"""Raftcast and etcd, each as three local nodes and a client, behind the same few calls."""

import asyncio
import contextlib
import shutil
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import aetcd

from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.client import AsyncClient
from raftcast.core.addresses import Address

VALUE = "x" * 256


class Running(NamedTuple):
    addresses: list[Address]
    pids: list[int]


class Raftcast:
    name = "Raftcast"

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        with LocalCluster(nodes, folder) as cluster:
            await cluster.start_all()
            yield Running(
                [node.grpc for node in nodes], [p.pid for p in cluster.processes.values()]
            )

    def __init__(self, address: Address) -> None:
        self._client = AsyncClient(str(address), discover=False, timeout=120)

    async def write(self, topic: str) -> int:
        return await self._client.publish("bench", topic, {"key": VALUE})

    async def watch(self, topic: str) -> AsyncIterator[int]:
        changes = await self._client.watch("bench", topic).__aenter__()
        return (change.version async for change in changes)

    async def close(self) -> None:
        await self._client.close()


class Etcd:
    name = "etcd"

    @staticmethod
    def version() -> str:
        if not shutil.which("etcd"):
            raise SystemExit("The benchmark compares with etcd: install etcd-server.")
        return subprocess.check_output(["etcd", "--version"], text=True).split()[2]

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        members = ",".join(f"{node.id}=http://{node.raft}" for node in nodes)
        with contextlib.ExitStack() as stack:
            pids = []
            for node in nodes:
                flags = {
                    "name": node.id,
                    "data-dir": folder / node.id,
                    "listen-client-urls": f"http://{node.grpc}",
                    "advertise-client-urls": f"http://{node.grpc}",
                    "listen-peer-urls": f"http://{node.raft}",
                    "initial-advertise-peer-urls": f"http://{node.raft}",
                    "initial-cluster": members,
                }
                command = ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())]
                process = stack.enter_context(Etcd._spawn(command))
                stack.callback(process.kill)
                pids.append(process.pid)
            for node in nodes:
                await Etcd._wait_until_ready(node.grpc)
            yield Running([node.grpc for node in nodes], pids)

    @staticmethod
    def _spawn(command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    @staticmethod
    async def _wait_until_ready(address: Address) -> None:
        deadline = time.monotonic() + 30
        while True:
            try:
                async with aetcd.Client(*address, timeout=1) as client:
                    await client.get(b"ready")
                    return
            except aetcd.ClientError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)

    def __init__(self, address: Address) -> None:
        # A connection of its own, as each Raftcast client has.
        self._client = aetcd.Client(*address, options={"grpc.use_local_subchannel_pool": 1})

    async def write(self, topic: str) -> int:
        return (await self._client.put(topic.encode(), VALUE.encode())).header.revision

    async def watch(self, topic: str) -> AsyncIterator[int]:
        events = await self._client.watch(topic.encode())
        return (event.kv.version async for event in events)

    async def close(self) -> None:
        await self._client.close()


System = type[Raftcast] | type[Etcd]
