"""Links on which one frame takes far longer than a ping may."""

import asyncio

import pytest

from raftcast.client import AsyncClient

from support.proxy import Proxy

pytestmark = pytest.mark.long

VALUES = dict.fromkeys("abcd", "x" * 200_000)


async def test_800_kb_goes_each_way_at_250_kbit_on_one_connection(launch):
    cluster = await launch(size=1)
    node = cluster.nodes["n1"]
    async with cluster.client() as client:
        await client.publish("slow", "down", VALUES)

    async def send(client):
        await client.publish("slow", "up", VALUES)

    async def fetch(client):
        assert (await client.get("slow", "down")).data == VALUES

    async def connections_for(work, scheme, address):
        async with (
            Proxy(address, bytes_per_second=250_000 / 8) as proxy,
            AsyncClient(f"{scheme}{proxy.address}", discover=False, timeout=60) as client,
        ):
            await work(client)
            return proxy.accepted

    transports = ("", node.grpc), ("ws://", node.http)
    cases = [connections_for(work, *each) for work in (send, fetch) for each in transports]
    assert await asyncio.gather(*cases) == [1, 1, 1, 1]
    async with cluster.client() as client:
        found = await client.get("slow", "up")
    assert (found.version, found.data) == (2, VALUES)
