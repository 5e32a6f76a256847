"""The floor of a lone commit, with the parts that Raftcast is built on.

Those are PySyncObj, a journal that is synced on a thread, and protobuf frames on a WebSocket. Like
`bare`, it has a fixed leader and no tokens, checks, idempotency, history or flow control. It takes
one write at a time. Run as a program, it is one node.
"""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import NoReturn, Self, cast

import picows
from aiohttp import web

from raftcast.cli.local_cluster import nodes_on_free_ports
from raftcast.cluster.engine import Engine
from raftcast.cluster.peers.framing import FrameReader, framed
from raftcast.cluster.peers.links import Link, Links, Network
from raftcast.cluster.replication import Follower
from raftcast.cluster.storage.disk import ThreadedDisk
from raftcast.cluster.storage.journal import Journal, JournalFile
from raftcast.cluster.tuning import MAX_PEER_FRAME_BYTES, Tuning
from raftcast.core.clock import Clock
from raftcast.protos.peer_pb2 import PeerMessage
from raftcast.protos.session_pb2 import ClientFrame, ServerFrame

import harness
from systems.base import VALUE, Running, System, keep_trying, module_command, spawned

_LEADER, *_FOLLOWERS = _VOTERS = "0", "1", "2"


class _Peer(asyncio.Protocol):
    """A follower's first frame is its name."""

    def __init__(self, node: "_Node", name: str = "") -> None:
        self._node, self._name, self._reader = node, name, FrameReader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._name:
            self._transport.write(framed(self._node.name.encode()))
            self._node.join(self._name, self._transport)

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while frame := self._reader.take(MAX_PEER_FRAME_BYTES):
            if self._name:
                self._node.receive(self._name, PeerMessage.FromString(frame))
            else:
                self._name = frame.decode()
                self._node.join(self._name, self._transport)


class _Node:
    """It is also its own clock and network, as far as the log needs those."""

    now = staticmethod(time.monotonic)

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._loop, self._clock = name, asyncio.get_running_loop(), cast(Clock, self)
        self._disk = ThreadedDisk(folder, self._call_from_thread)
        self._journal = journal = Journal(JournalFile(self._disk), [])
        self._links = links = Links(cast(Network, self), journal, Tuning())
        tuning = Tuning(quorum_timeout_seconds=harness.TIME_LIMIT_SECONDS)  # It sends no heartbeat.
        self._engine = Engine(name, journal, self._clock, tuning, links.send, lambda _: None)
        self._engine.configure(_VOTERS, [], is_settled=True)
        self._follower = Follower(self._engine, journal, links)
        self._peers: dict[str, asyncio.Transport] = {}
        self._applied, self._values = journal.first_index, dict[str, str]()
        self._answer: asyncio.Future[int] = self._loop.create_future()
        self.has_leader = asyncio.Event()

    def join(self, peer: str, transport: asyncio.Transport) -> None:
        self._peers[peer], self._links.up[peer] = transport, Link()
        self._engine.set_visible(peer, True)
        if len(self._peers) == len(_FOLLOWERS):
            self._engine.tick(campaign=True)
            self._step()

    def send(self, peer: str, frame: bytes) -> None:
        self._peers[peer].write(framed(frame))

    def receive(self, peer: str, message: PeerMessage) -> None:
        match message.WhichOneof("kind"):
            case "append":
                self._follower.on_append(peer, message.append)
            case "append_reply":
                self._engine.follower_accepted(peer, message.append_reply.index)
            case "forward":
                self._engine.append(message.forward)
            case "vote_request":
                self._engine.adopt_term(peer, message.term)
                request = message.vote_request
                self._engine.consider_vote(peer, request.last_index, request.last_term)
            case "vote_grant":
                self._engine.count_vote(peer)
        self._step()

    async def serve(self, request: web.BaseRequest) -> web.WebSocketResponse:
        await (socket := web.WebSocketResponse(compress=False)).prepare(request)
        async for message in socket:
            request_id = ClientFrame.FromString(message.data).requests[0].id
            self._answer, entry = self._loop.create_future(), self.name.encode() + message.data
            if self._engine.is_leader:
                self._engine.append(entry)
                self._step()
            else:
                self._links.send(_LEADER, PeerMessage(forward=entry))
            frame = ServerFrame()
            frame.responses.add(id=request_id).publish.version = await self._answer
            await socket.send_bytes(frame.SerializeToString())
        return socket

    def _call_from_thread(self, callback: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(callback)

    def _on_synced(self, _seconds: float) -> None:
        if self._engine.is_leader:
            self._engine.leader_synced()
        self._step()

    def _step(self) -> None:
        engine, journal = self._engine, self._journal
        if engine.is_leader and engine.tick_is_due:
            engine.tick()
        engine.send_appended()
        journal.sync(self._disk, self._clock, self._on_synced)
        self._links.release_synced()
        while self._applied < journal.durable_index:
            self._applied += 1
            if entry := journal.entry(self._applied).payload:
                self._values.update(ClientFrame.FromString(entry[1:]).requests[0].publish.set)
                if entry[:1].decode() == self.name:
                    self._answer.set_result(self._applied)
            else:
                self.has_leader.set()


async def _serve(name: str, folder: Path, http_port: int, leader_port: int) -> None:
    node, loop = _Node(name, folder), asyncio.get_running_loop()
    if name == _LEADER:
        await loop.create_server(partial(_Peer, node), "127.0.0.1", leader_port)
    else:
        peer = partial(_Peer, node, _LEADER)
        await keep_trying(partial(loop.create_connection, peer, "127.0.0.1", leader_port), OSError)
    await node.has_leader.wait()
    server = await loop.create_server(web.Server(node.serve), "127.0.0.1", http_port)
    await server.serve_forever()


class BareStack(System, picows.WSListener):
    name = "Stack floor"
    durability = "syncs every write on a majority, through PySyncObj, and does nothing else"
    _socket: picows.WSTransport
    _answer: asyncio.Future[int]

    @staticmethod
    def version() -> str:
        return "prototype"

    @staticmethod
    @contextlib.asynccontextmanager
    async def cluster(folder: Path) -> AsyncIterator[Running]:
        nodes = nodes_on_free_ports(3)
        commands = [
            module_command(__name__, name, folder / name, node.http.port, nodes[0].raft.port)
            for name, node in zip(_VOTERS, nodes, strict=True)
        ]
        with spawned(commands) as pids:
            yield Running(nodes, pids)

    @classmethod
    async def connect(cls, cluster: Running, node: int) -> Self:
        client, url = cls(), f"ws://{cluster.nodes[node].http}"

        async def dial() -> None:
            client._socket, _ = await picows.ws_connect(lambda: client, url)

        await keep_trying(dial, OSError)
        return client

    async def write(self, topic: str) -> object:
        publish = (frame := ClientFrame()).requests.add(id=1).publish
        publish.branch, publish.set["key"] = topic, json.dumps(VALUE)
        self._answer = asyncio.get_running_loop().create_future()
        self._socket.send(picows.WSMsgType.BINARY, frame.SerializeToString())
        return await self._answer

    def on_ws_frame(self, _transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        answer = ServerFrame.FromString(frame.get_payload_as_bytes())
        self._answer.set_result(answer.responses[0].publish.version)

    async def close(self) -> None:
        self._socket.disconnect(graceful=False)

    async def watch(self, topic: str) -> NoReturn:
        raise NotImplementedError

    async def leader(self) -> str:
        raise NotImplementedError


if __name__ == "__main__":
    harness.run(_serve(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])))
