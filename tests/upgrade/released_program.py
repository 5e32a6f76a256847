"""A program written against the first release. It writes, watches and chats on every node.

For each line on standard input it prints its count of rounds, once that has grown. When the input
ends it waits for its readers, and exits with 0 only if no call failed and nothing was missed.
"""

import asyncio
import contextlib
import os
import sys

from raftcast.client import AsyncClient, Unavailable

ENDPOINTS = os.environ["ENDPOINTS"].split(",")
DOCUMENT, ROOM = ("released", "program"), "released program"


class Program:
    def __init__(self):
        self.rounds, self.is_over, self.surprises = 0, False, []
        self.seen = {}  # Reader -> the last round that it has read.

    def client(self, first, token):
        def note(error):
            if not isinstance(error, Unavailable):
                self.surprises.append(error)

        return AsyncClient(ENDPOINTS[first:] + ENDPOINTS[:first], token=token, on_error=note)

    async def write(self, clients):
        while not self.is_over:
            number = self.rounds + 1
            client = clients[number % len(clients)]
            assert await client.publish(*DOCUMENT, {"round": number}) == number
            assert (await client.send(ROOM, number)).status == "accepted"
            assert (await client.get(*DOCUMENT)).data == {"round": number}
            self.rounds = number

    async def read(self, items, round_of):
        self.seen[items] = 0
        async for item in items:
            assert round_of(item) == self.seen[items] + 1, (item, self.seen[items])
            self.seen[items] += 1

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def run(self):
        async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
            enter, writers, readers = stack.enter_async_context, [], []
            for first in range(len(ENDPOINTS)):
                writers.append(root := await enter(self.client(first, os.environ["TOKEN"])))
                token = await root.create_token(f"reader{first}", ["read:*", "room:*"])
                reader = await enter(self.client(first, token.secret))
                changes = await enter(reader.watch(*DOCUMENT, after_version=0))
                messages = await enter(reader.subscribe(ROOM))
                readers += [
                    tasks.create_task(self.read(changes, lambda change: change.changed["round"])),
                    tasks.create_task(self.read(messages, lambda message: message.payload)),
                ]
            writer = tasks.create_task(self.write(writers))
            while await asyncio.to_thread(sys.stdin.readline):
                await self.until(lambda goal=self.rounds + 20: self.rounds >= goal)
                print(self.rounds, flush=True)
            self.is_over = True
            await writer
            await self.until(lambda: set(self.seen.values()) == {self.rounds})
            for reader in readers:
                reader.cancel()
        assert not self.surprises, self.surprises


if __name__ == "__main__":
    asyncio.run(Program().run())
