"""Raftcast as shipped: authentication on, with a token that is not root's."""

import contextlib
import importlib.metadata
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Self

from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.client import AsyncClient
from raftcast.core.credentials import new_secret

from systems.base import CALL_SECONDS, VALUE, Running, System

PROJECT = "bench"


@contextlib.asynccontextmanager
async def local_cluster(folder: Path) -> AsyncIterator[LocalCluster]:
    with LocalCluster(nodes_on_free_ports(3), folder, root_token=new_secret()) as cluster:
        await cluster.start_all()
        yield cluster


async def describe(cluster: LocalCluster) -> Running:
    async with AsyncClient(cluster.endpoints(), token=cluster.root_token) as root:
        token = await root.create_token("bench", [f"write:{PROJECT}/*", "room:*", "admin"])
    pids = [process.pid for process in cluster.processes.values()]
    return Running(list(cluster.nodes.values()), pids, token.secret)


def client_of(cluster: Running, node: int, token: str | None = None) -> AsyncClient:
    address = str(cluster.nodes[node % len(cluster.nodes)].grpc)
    return AsyncClient(address, token=token or cluster.token, discover=False, timeout=CALL_SECONDS)


class Raftcast(System):
    name = "Raftcast"
    durability = "syncs every write on a majority, with authentication on"

    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    @staticmethod
    def version() -> str:
        return importlib.metadata.version("raftcast")

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        async with local_cluster(folder) as cluster:
            yield await describe(cluster)

    @classmethod
    async def connect(cls, cluster: Running, node: int) -> Self:
        return cls(client_of(cluster, node))

    async def write(self, topic: str) -> object:
        return await self._client.publish(PROJECT, topic, {"key": VALUE})

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        changes = await self._client.watch(PROJECT, topic).__aenter__()

        async def follow(take: Callable[[int], None]) -> None:
            async for change in changes:
                take(change.version)

        return follow

    async def leader(self) -> str:
        return next(node.id for node in await self._client.nodes() if node.role == "leader")

    async def close(self) -> None:
        await self._client.close()
