"""The floor: the least that three Python nodes and a Python client must do for each scenario.

It replicates and syncs as Raftcast does, over plain TCP. It has a fixed leader, and no elections,
tokens, checks, idempotency, database, flow control or resume. Run as a program, it is one node.
"""

import asyncio
import contextlib
import json
import marshal
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sized
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

from raftcast.cli.local_cluster import nodes_on_free_ports

import harness
from systems.base import VALUE, Running, System, keep_trying, module_command, spawned

_JOURNAL_BYTES = 64 * 2**20  # Preallocated, so that a sync need not grow the file.


def framed(*message: Any) -> bytes:
    return len(body := marshal.dumps(message)).to_bytes(4) + body


class _Link(asyncio.Protocol):
    """A frame names a method of `owner`, which gets the link and the frame's other items."""

    def __init__(self, owner: object) -> None:
        self._owner, self._unread = owner, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.write = self.transport.write

    def data_received(self, data: bytes) -> None:
        unread, start = self._unread, 0
        unread += data
        while (end := start + 4 + int.from_bytes(unread[start : start + 4])) <= len(unread):
            method, *arguments = marshal.loads(unread[start + 4 : end])
            getattr(self._owner, method)(self, *arguments)
            start = end
        del unread[:start]


async def _dial(owner: object, port: int) -> _Link:
    loop = asyncio.get_running_loop()
    return (await loop.create_connection(partial(_Link, owner), "127.0.0.1", port))[1]


class _Node:
    def __init__(self, number: int, journal: Path) -> None:
        self._number, self._journal = number, os.open(journal, os.O_WRONLY | os.O_CREAT)
        os.pwrite(self._journal, bytes(_JOURNAL_BYTES), 0)
        os.fdatasync(self._journal)
        self._loop = asyncio.get_running_loop()
        self.peers: list[_Link] = []
        self._waiting: list[tuple[_Link, list[Any]]] = []
        self._in_flight: list[tuple[_Link, list[Any]]] = []
        self._unapplied: deque[tuple[int, int, list[Any]]] = deque()
        self._last_index, self._pause_until = 0, 0.0
        self._values: dict[str, str] = {}
        self._watchers = defaultdict[str, dict[_Link, None]](dict)
        self._unsent = defaultdict[str, list[str]](list)

    def join(self, follower: _Link) -> None:
        self.peers.append(follower)

    def watch(self, client: _Link, topic: str) -> None:
        self._watchers[topic][client] = None
        client.write(framed("answers", []))

    def calls(self, client: _Link, calls: list[Any]) -> None:
        self._waiting.append((client, calls))
        self._propose()

    def _propose(self) -> None:
        if self._waiting and not self._in_flight:
            self._in_flight, self._waiting = self._waiting, []
            writes = [call for _, calls in self._in_flight for call in calls if call[1]]
            if self._number:
                self.peers[0].write(framed("forward", self._number, writes))
            else:
                self.forward(None, 0, writes)

    def forward(self, _link: object, origin: int, writes: list[Any]) -> None:
        self._last_index += 1
        self._tell_followers("append", self._last_index, origin, writes)
        self._store(self._last_index, origin, writes)
        self._tell_followers("synced", self._last_index)

    def _tell_followers(self, *message: Any) -> None:
        frame = framed(*message)
        for peer in self.peers:
            peer.write(frame)

    def append(self, leader: _Link, index: int, origin: int, writes: list[Any]) -> None:
        self._store(index, origin, writes)
        leader.write(framed("synced", index))

    def _store(self, index: int, origin: int, writes: list[Any]) -> None:
        self._unapplied.append((index, origin, writes))
        if writes:
            os.write(self._journal, marshal.dumps(writes))
            os.fdatasync(self._journal)

    def synced(self, _link: _Link, index: int) -> None:
        while self._unapplied and self._unapplied[0][0] <= index:
            _, origin, writes = self._unapplied.popleft()
            for topic, value in writes:
                self._values[topic] = value
                if topic in self._watchers:
                    if not self._unsent:
                        self._loop.call_later(self._pause_until - time.monotonic(), self._fan_out)
                    self._unsent[topic].append(value)
            if origin == self._number:
                for client, calls in self._in_flight:
                    found = [None if value else self._values.get(topic) for topic, value in calls]
                    client.write(framed("answers", found))
                self._in_flight = []
                self._propose()

    def _fan_out(self) -> None:
        """As Raftcast does, it pauses after a round so that the next is larger."""
        started, frames = time.monotonic(), defaultdict[_Link, bytes](bytes)
        for topic, values in self._unsent.items():
            frame = framed("events", topic, len(values), "".join(values))
            for client in self._watchers[topic]:
                frames[client] += frame
        self._unsent.clear()
        for client, frame in frames.items():
            client.write(frame)
        self._pause_until = 2 * time.monotonic() - started


async def _serve(number: int, journal: Path, port: int, leader_port: int) -> None:
    node = _Node(number, journal)

    async def join() -> None:
        node.peers.append(await _dial(node, leader_port))
        node.peers[0].write(framed("join"))

    if number:
        await keep_trying(join, OSError)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(partial(_Link, node), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


class _Events:
    """An asynchronous iterator for each subscription, as the SDK gives."""

    def __init__(self) -> None:
        self.read = self.received = 0
        self.arrived = asyncio.Event()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        while self.read == self.received:
            self.arrived.clear()
            await self.arrived.wait()
        self.read += 1
        return self.read


class Bare(System):
    name = "Floor"
    durability = "syncs every write on a majority, and does nothing else"
    _link: _Link

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._unsent: list[tuple[str, str]] = []
        self._unanswered: deque[asyncio.Future[Any]] = deque()
        self._subscriptions = defaultdict[str, list[_Events]](list)
        self._opening: deque[asyncio.Future[None]] = deque()

    @staticmethod
    def version() -> str:
        return "prototype"

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        commands = [
            module_command(__name__, number, folder / node.id, node.grpc.port, nodes[0].grpc.port)
            for number, node in enumerate(nodes)
        ]
        with spawned(commands) as pids:
            for node in nodes:
                await keep_trying(partial(_dial, None, node.grpc.port), OSError)
            yield Running(nodes, pids)

    @classmethod
    async def connect(cls, cluster: Running, node: int) -> Self:
        client = cls()
        client._link = await _dial(client, cluster.nodes[node].grpc.port)
        return client

    def _call(self, topic: str, value: str) -> Awaitable[Any]:
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent.append((topic, value))
        self._unanswered.append(answer := self._loop.create_future())
        return answer

    def _send(self) -> None:
        calls, self._unsent = self._unsent, []
        self._link.write(framed("calls", calls))

    def answers(self, _link: _Link, answers: list[Any]) -> None:
        for answer in answers:
            self._unanswered.popleft().set_result(answer)
        if not answers:
            self._opening.popleft().set_result(None)

    def events(self, _link: _Link, topic: str, count: int, _values: str) -> None:
        for each in self._subscriptions[topic]:
            each.received += count
            each.arrived.set()

    async def write(self, topic: str, value: str = VALUE) -> object:
        return await self._call(topic, json.dumps(value))

    async def read(self, topic: str) -> Any:
        return json.loads(await self._call(topic, "") or "null")

    async def store_keys(self, topic: str, count: int) -> None:
        await self._call(topic, json.dumps({f"key{n}": VALUE for n in range(count)}))

    async def load_keys(self, topic: str) -> Sized:
        return cast(Sized, await self.read(topic))

    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        self._subscriptions[topic].append(events := _Events())
        self._opening.append(opened := self._loop.create_future())
        self._link.write(framed("watch", topic))
        await opened

        async def follow(take: Callable[[int], None]) -> None:
            async for number in events:
                take(number)

        return follow

    async def leader(self) -> str:
        raise NotImplementedError

    async def close(self) -> None:
        self._link.transport.close()


if __name__ == "__main__":
    harness.run(_serve(int(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:])))
