"""Raftcast as shipped: authentication on, with a token that is not root's."""

import contextlib
import importlib.metadata
from collections.abc import AsyncIterator, Awaitable, Callable, Sized
from pathlib import Path
from typing import Self

from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.client import AsyncClient
from raftcast.core.credentials import new_secret

from systems.base import CALL_SECONDS, VALUE, Running, System, number_among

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


def client_of(
    cluster: Running, node: int, token: str | None = None, websocket: bool = False
) -> AsyncClient:
    addresses = cluster.nodes[node % len(cluster.nodes)]
    address = f"ws://{addresses.http}" if websocket else str(addresses.grpc)
    return AsyncClient(address, token=token or cluster.token, discover=False, timeout=CALL_SECONDS)


class Raftcast(System):
    name = "Raftcast"
    durability = "syncs every write on a majority, with authentication on"
    websocket = False

    def __init__(self, client: AsyncClient, cluster: Running) -> None:
        self._client, self._cluster = client, cluster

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
        return cls(client_of(cluster, node, websocket=cls.websocket), cluster)

    async def write(self, topic: str) -> object:
        return await self._client.publish(PROJECT, topic, {"key": VALUE})

    async def read(self, topic: str) -> object:
        return await self._client.get(PROJECT, topic)

    async def prepare_room(self, topic: str) -> None:
        member = await self._client.create_token("member", ["room:*"])
        async with client_of(self._cluster, 0, member.secret) as client, client.subscribe(topic):
            pass

    async def send(self, topic: str) -> object:
        if (receipt := await self._client.send(topic, VALUE)).status != "accepted":
            raise SystemExit(f"a message was not stored: {receipt}")
        return receipt

    async def store_keys(self, topic: str, count: int) -> None:
        await self._client.publish(PROJECT, topic, {f"key{n}": VALUE for n in range(count)})

    async def load_keys(self, topic: str) -> Sized:
        return (await self._client.get(PROJECT, topic)).data

    async def add_task(self, queue: str) -> object:
        return await self._client.send(PROJECT, VALUE, queue=queue)

    async def work(self, queue: str, count_done: Callable[[], None]) -> None:
        async with self._client.work(PROJECT, queue) as tasks:
            async for task in tasks:
                await task.done()
                count_done()

    def lock(self, name: str) -> contextlib.AbstractAsyncContextManager[object]:
        return self._client.lock(name)

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        changes = await self._client.watch(PROJECT, topic).__aenter__()

        async def follow(take: Callable[[int], None]) -> None:
            async for change in changes:
                take(change.version)

        return follow

    async def watch_prefix(self, prefix: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        changes = await self._client.watch_all(f"{PROJECT}/{prefix}").__aenter__()

        async def follow(take: Callable[[int], None]) -> None:
            async for change in changes:
                take(number_among(change.branch, change.version))

        return follow

    async def leader(self) -> str:
        return next(node.id for node in await self._client.nodes() if node.role == "leader")

    async def close(self) -> None:
        await self._client.close()


class RaftcastWebSocket(Raftcast):
    name = "Raftcast WebSocket"
    websocket = True
