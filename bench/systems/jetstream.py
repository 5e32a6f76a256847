"""NATS at its defaults, with one JetStream stream in files on three replicas, through nats-py."""

import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Self

import nats
from nats.aio.client import Client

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


async def _connect(node: LocalNode) -> Client:
    return await nats.connect(f"nats://{node.grpc}", allow_reconnect=False, error_cb=_report)


async def _add_stream(node: LocalNode) -> None:
    async with await _connect(node) as client:
        streams = client.jetstream(timeout=2)
        await streams.add_stream(name=_STREAM, subjects=[f"{_STREAM}.*"], num_replicas=3)
        await streams.publish(f"{_STREAM}.ready")


class JetStream(System):
    name = "JetStream"
    durability = "acknowledges from three replicas' page caches, and syncs every two minutes"

    def __init__(self, client: Client) -> None:
        self._client, self._streams = client, client.jetstream(timeout=CALL_SECONDS)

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
        return cls(await _connect(cluster.nodes[node]))

    async def write(self, topic: str) -> object:
        return await self._streams.publish(f"{_STREAM}.{topic}", _VALUE)

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        """An ordered consumer, which is the lightest kind: in memory, and with no acks."""
        subscription = await self._streams.subscribe(
            f"{_STREAM}.{topic}", stream=_STREAM, ordered_consumer=True
        )

        async def follow(take: Callable[[int], None]) -> None:
            first = None
            async for message in subscription.messages:
                sequence = message.metadata.sequence.stream
                first = first or sequence
                take(sequence - first + 1)  # No scenario writes another topic meanwhile.

        return follow

    async def leader(self) -> str:
        return str((await self._streams.stream_info(_STREAM)).cluster.leader)

    async def close(self) -> None:
        await self._client.close()
