"""NATS at its defaults, with one JetStream stream in files on three replicas, through nats-py."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Self

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import RetentionPolicy

from raftcast.cli.layout import LocalNode
from raftcast.cli.local_cluster import nodes_on_free_ports

from systems.base import CALL_SECONDS, VALUE, Running, System, keep_trying, program_version, spawned

_STREAM = "bench"
_VALUE = VALUE.encode()


def _command(node: LocalNode, nodes: list[LocalNode], folder: Path) -> list[str]:
    flags = {
        "name": node.id,
        "addr": node.grpc.host,
        "port": node.grpc.port,
        "store_dir": folder / node.id,
        "cluster_name": "bench",
        "cluster": f"nats://{node.raft}",
        "routes": ",".join(f"nats://{each.raft}" for each in nodes if each != node),
    }
    return ["nats-server", "--jetstream", *(f"--{flag}={value}" for flag, value in flags.items())]


async def _report(error: Exception) -> None:
    if not isinstance(error, OSError | nats.errors.UnexpectedEOF):  # Starting, or killed by us.
        print(f"NATS: {error!r}", file=sys.stderr)


async def _connect(node: LocalNode, closed: asyncio.Event) -> Client:
    async def on_closed() -> None:
        closed.set()

    url = f"nats://{node.grpc}"
    return await nats.connect(url, allow_reconnect=False, error_cb=_report, closed_cb=on_closed)


async def _add_stream(node: LocalNode) -> None:
    async with await _connect(node, asyncio.Event()) as client:
        streams = client.jetstream(timeout=2)
        await streams.add_stream(name=_STREAM, subjects=[f"{_STREAM}.*"], num_replicas=3)
        await streams.publish(f"{_STREAM}.ready")


class JetStream(System):
    name = "JetStream"
    durability = "acknowledges from three replicas' page caches, and syncs every two minutes"

    def __init__(self, client: Client, closed: asyncio.Event) -> None:
        self._client, self._streams = client, client.jetstream(timeout=CALL_SECONDS)
        self._closed = closed

    @staticmethod
    def version() -> str:
        return program_version("nats-server", "nats-server")

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        with spawned([_command(node, nodes, folder) for node in nodes]) as pids:
            for node in nodes:
                await keep_trying(partial(_add_stream, node), OSError, nats.errors.Error)
            yield Running(nodes, pids)

    @classmethod
    async def connect(cls, cluster: Running, node: int) -> Self:
        closed = asyncio.Event()
        return cls(await _connect(cluster.nodes[node], closed), closed)

    async def write(self, topic: str) -> object:
        return await self._streams.publish(f"{_STREAM}.{topic}", _VALUE)

    async def prepare_queue(self, queue: str) -> None:
        await self._streams.add_stream(
            name=queue, subjects=[queue], num_replicas=3, retention=RetentionPolicy.WORK_QUEUE
        )
        await self._streams.add_consumer(queue, durable_name=queue)

    async def add_task(self, queue: str) -> object:
        return await self._streams.publish(queue, _VALUE)

    async def work(self, queue: str, count_done: Callable[[], None]) -> None:
        consumer = await self._streams.pull_subscribe_bind(queue, stream=queue)
        while True:
            (message,) = await consumer.fetch(timeout=CALL_SECONDS)
            await message.ack_sync(CALL_SECONDS)
            count_done()

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        """An ordered consumer is the lightest kind, and a callback the quickest way to read it."""
        takers, first = [], 0

        async def on_message(message: Msg) -> None:
            nonlocal first
            sequence = int(message.reply.rsplit(".", 4)[1])  # Far cheaper than its `metadata`.
            first = first or sequence
            takers[0](sequence - first + 1)  # No scenario writes another topic meanwhile.

        async def follow(take: Callable[[int], None]) -> None:
            takers.append(take)
            await self._closed.wait()
            raise ConnectionError(self._client.last_error)

        await self._streams.subscribe(
            f"{_STREAM}.{topic}", stream=_STREAM, ordered_consumer=True, cb=on_message
        )
        return follow

    async def leader(self) -> str:
        return str((await self._streams.stream_info(_STREAM)).cluster.leader)

    async def close(self) -> None:
        await self._client.close()
