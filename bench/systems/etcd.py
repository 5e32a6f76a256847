"""etcd at its defaults, through aetcd."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sized
from functools import partial
from pathlib import Path
from typing import Self

import aetcd
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from raftcast.cli.layout import LocalNode
from raftcast.cli.local_cluster import nodes_on_free_ports
from raftcast.core.wire import message_field, number_field

from systems.base import (
    CALL_SECONDS,
    VALUE,
    Running,
    System,
    keep_trying,
    number_among,
    program_version,
    spawned,
)

_VALUE = VALUE.encode()
_LOCKS = "/v3lockpb.Lock/"


def _command(node: LocalNode, nodes: list[LocalNode], folder: Path) -> list[str]:
    flags = {
        "name": node.id,
        "data-dir": folder / node.id,
        "listen-client-urls": f"http://{node.grpc}",
        "advertise-client-urls": f"http://{node.grpc}",
        "listen-peer-urls": f"http://{node.raft}",
        "initial-advertise-peer-urls": f"http://{node.raft}",
        "initial-cluster": ",".join(f"{each.id}=http://{each.raft}" for each in nodes),
    }
    return ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())]


async def _read_from(node: LocalNode) -> None:
    async with aetcd.Client(*node.grpc, timeout=1) as client:
        await client.get(b"ready")


class Etcd(System):
    name = "etcd"
    durability = "syncs every write on a majority"

    def __init__(self, client: aetcd.Client) -> None:
        self._client, self._lease_id = client, 0

    @staticmethod
    def version() -> str:
        return program_version("etcd", "etcd-server")

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        with spawned([_command(node, nodes, folder) for node in nodes]) as pids:
            for node in nodes:
                await keep_trying(partial(_read_from, node), aetcd.ClientError)
            yield Running(nodes, pids)

    @classmethod
    async def connect(cls, cluster: Running, node: int) -> Self:
        options = {"grpc.use_local_subchannel_pool": 1, "grpc.max_receive_message_length": -1}
        client = aetcd.Client(*cluster.nodes[node].grpc, options=options)
        await client.connect()
        return cls(client)

    async def write(self, topic: str) -> object:
        return await self._client.put(topic.encode(), _VALUE)

    async def read(self, topic: str) -> object:
        return await self._client.get(topic.encode())

    async def store_keys(self, topic: str, count: int) -> None:
        await asyncio.gather(*(self.write(f"{topic}/key{number}") for number in range(count)))

    async def load_keys(self, topic: str) -> Sized:
        # The raw list, which the library's documentation gives as its quickest way.
        found = await self._client.get_prefix(f"{topic}/".encode())
        return {each.key: each.value for each in found.kvs}

    @contextlib.asynccontextmanager
    async def lock(self, name: str) -> AsyncIterator[None]:
        """etcd's own lock service, which aetcd lacks. One lease serves all of a client's turns."""
        self._lease_id = self._lease_id or (await self._client.lease(CALL_SECONDS)).id
        call = self._client.channel.unary_unary
        request = message_field(1, name.encode()) + number_field(2, self._lease_id)
        _header, key = UnknownFieldSet(Empty.FromString(await call(_LOCKS + "Lock")(request)))
        try:
            yield
        finally:
            await call(_LOCKS + "Unlock")(message_field(1, key.data))

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        events = await self._client.watch(topic.encode())

        async def follow(take: Callable[[int], None]) -> None:
            async for event in events:
                take(event.kv.version)

        return follow

    async def watch_prefix(self, prefix: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        events = await self._client.watch_prefix(prefix.encode())

        async def follow(take: Callable[[int], None]) -> None:
            async for event in events:
                take(number_among(event.kv.key.decode(), event.kv.version))

        return follow

    async def leader(self) -> str:
        return str((await self._client.status()).leader.name)

    async def close(self) -> None:
        await self._client.close()
