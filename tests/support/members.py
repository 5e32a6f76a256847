"""A program that is in a room once on each transport: GRPC HTTP ROOM SUFFIX."""

import asyncio
import contextlib
import sys

import aiohttp
import grpc

from raftcast.client import AsyncClient
from raftcast.protos.broker_pb2 import SubscribeRequest
from raftcast.protos.broker_pb2_grpc import BrokerServiceStub

TRANSPORTS = "sdk-grpc", "sdk-websocket", "grpc", "websocket", "events"


async def drain(stream):
    async for _ in stream:
        pass


async def main(grpc_address, http_address, room, suffix):
    async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        enter = stack.enter_async_context
        for name, endpoint in ("sdk-grpc", grpc_address), ("sdk-websocket", f"ws://{http_address}"):
            client = await enter(AsyncClient(endpoint, token=name + suffix, discover=False))
            tasks.create_task(drain(await enter(client.subscribe(room))))

        stub = BrokerServiceStub(await enter(grpc.aio.insecure_channel(grpc_address)))
        metadata = [("authorization", f"Bearer grpc{suffix}")]
        tasks.create_task(drain(stub.Subscribe(SubscribeRequest(room=room), metadata=metadata)))

        http = await enter(aiohttp.ClientSession(f"http://{http_address}"))
        socket = await enter(http.ws_connect("/ws"))
        await socket.send_json({"type": "hello", "token": f"websocket{suffix}"})
        await socket.send_json({"type": "subscribe", "topic": room})
        tasks.create_task(drain(socket))

        headers = {"Authorization": f"Bearer events{suffix}"}
        events = await enter(http.post("/v1/subscribe", json={"room": room}, headers=headers))
        await drain(events.content.iter_any())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
