"""A planner hands tasks to a worker. Start `raftcast dev`, then run this.

Each agent connects to a different node. The worker is not there yet when the first task is sent.
"""

import asyncio
import sys

from raftcast.client import AsyncClient

ENDPOINTS = sys.argv[1:] or ["127.0.0.1:7401", "127.0.0.1:7402", "127.0.0.1:7403"]
ROOM = "workshop"
TASKS = ["build", "test", "deploy"]


async def planner(first_task_sent: asyncio.Event) -> None:
    # `raftcast dev` has no authentication, so the token is simply a name.
    async with AsyncClient(ENDPOINTS, token="planner") as client, client.subscribe(ROOM) as inbox:
        for task in TASKS:
            await client.send(ROOM, {"task": task}, to=["worker"])
            first_task_sent.set()
            answer = await anext(inbox)
            print(f"planner: {answer.sender} says {answer.payload}")
        await client.send(ROOM, {"task": None}, to=["worker"])


async def worker(first_task_sent: asyncio.Event) -> None:
    await first_task_sent.wait()
    async with (
        AsyncClient(ENDPOINTS[::-1], token="worker") as client,
        client.subscribe(ROOM) as inbox,
    ):
        async for message in inbox:  # Asking for the next one acknowledges the last.
            if message.payload["task"] is None:
                break
            print(f"worker: {message.sender} asks for {message.payload['task']}")
            await message.reply({"done": message.payload["task"]})


async def main() -> None:
    first_task_sent = asyncio.Event()
    await asyncio.gather(planner(first_task_sent), worker(first_task_sent))
    print(f"all {len(TASKS)} tasks are done")


asyncio.run(main())
