"""Heavy and abusive clients, each with one token. All run in a process of their own.

Each prepares what it needs, calls `begin`, does its worst, and returns a line on how that went.
"""

import asyncio
import contextlib
import itertools
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import aiohttp
import grpc

from raftcast.client import LimitExceeded
from raftcast.protos.session_pb2 import ClientFrame, Request, ServerFrame

from systems.base import VALUE, Running
from systems.ours import PROJECT, client_of

SECONDS = 8
Begin = Callable[[], None]


def _until_over() -> Iterable[int]:
    deadline = time.monotonic() + SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count())


@contextlib.asynccontextmanager
async def _streams(cluster: Running, tokens: list[str]) -> AsyncIterator[list[Any]]:
    """Bare sessions on the first node, each with a connection of its own."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    async with contextlib.AsyncExitStack() as stack:
        streams = []
        for token in tokens:
            channel = grpc.aio.insecure_channel(str(cluster.nodes[0].grpc), options)
            await stack.enter_async_context(channel)
            connect = channel.stream_stream("/raftcast.v1.SessionService/Connect")
            streams.append(connect(metadata=[("authorization", f"Bearer {token}")]))
            await streams[-1].read()
        yield streams


def _frame(requests: Iterable[dict[str, Any]], first_id: int = 1) -> bytes:
    framed = [Request(id=n, **fields) for n, fields in enumerate(requests, first_id)]
    return ClientFrame(requests=framed).SerializeToString()


async def _ask(stream: Any, frame: bytes, count: int = 1) -> list[Any]:
    await stream.write(frame)
    responses: list[Any] = []
    while len(responses) < count:
        responses += ServerFrame.FromString(await stream.read()).responses
    return responses


def _keys(count: int, value: int) -> dict[str, str]:
    return {f"{number:x}": str(value) for number in range(count)}


def _publish(values: dict[str, str], branch: str = "large") -> dict[str, Any]:
    return {"publish": {"project": PROJECT, "branch": branch, "set": values}}


async def idle_connections(cluster: Running, begin: Begin) -> str:
    """1,100 idle sockets on each port of each node, which may open 1,024 files"""
    begin()
    writers = []
    for node in cluster.nodes:
        for address in (node.http, node.grpc, node.raft):
            for _ in range(1100):
                with contextlib.suppress(OSError):
                    writers.append((await asyncio.open_connection(*address))[1])
    async with client_of(cluster, 0, websocket=True) as client:
        for _ in range(40):  # Enough for a checkpoint, which opens files.
            await client.publish(PROJECT, "ballast", {"key": "x" * 250_000})
    return f"{len(writers):,} opened, and a new client was served"


async def unread_subscriptions(cluster: Running, begin: Begin) -> str:
    """A stream that is never read subscribes with 880 KB of cursors, again and again"""
    subscribe = {"subscribe": {"after_seqs": {f"room-{n:07}": 1 for n in range(44_000)}}}
    sent = 0
    async with _streams(cluster, [cluster.token]) as (stream,):
        await stream.write(_frame([{"watch": {"project": PROJECT, "branch": "ballast"}}] * 100))
        async with client_of(cluster, 0) as client:
            for _ in range(4):
                await client.publish(PROJECT, "ballast", {"key": "x" * 250_000})
        begin()
        with contextlib.suppress(TimeoutError, grpc.aio.BaseError, asyncio.InvalidStateError):
            async with asyncio.timeout(SECONDS):
                for sent in itertools.count(1):
                    await stream.write(_frame([subscribe], 1000 + sent))
    return f"{sent:,} sent"


async def unread_pages(cluster: Running, begin: Begin) -> str:
    """400 streams that are never read each ask for 100 pages of 1 MB"""
    async with _streams(cluster, [cluster.token] * 400) as streams:
        await _ask(streams[0], _frame([_publish(dict.fromkeys("abcd", f'"{"x" * 250_000}"'))]))
        begin()
        for stream in streams:
            await stream.write(_frame([{"get": {"project": PROJECT, "branch": "large"}}] * 100))
        await asyncio.sleep(SECONDS)
    return ""


async def many_watches(cluster: Running, begin: Begin) -> str:
    """101,000 watches on one node, and then a disconnect"""
    outcomes = Counter[str]()
    async with _streams(cluster, [cluster.token]) as (stream,):
        begin()
        for first in range(1, 101_000, 1000):
            frame = _frame([{"watch": {"project": PROJECT, "branch": "quiet"}}] * 1000, first)
            outcomes.update(r.WhichOneof("kind") for r in await _ask(stream, frame, 1000))
        await asyncio.sleep(2)
    await asyncio.sleep(1)
    return f"{outcomes['watch']:,} open, {outcomes['error']:,} refused"


async def fleet(cluster: Running, begin: Begin) -> str:
    """400 streams each get a document of 20,000 keys at once"""

    async def load(stream: Any) -> int:
        keys, token = 0, ""
        while True:
            get = {"get": {"project": PROJECT, "branch": "large", "page_token": token}}
            (response,) = await _ask(stream, _frame([get]))
            keys, token = keys + len(response.get.data), response.get.next_page_token
            if not token:
                return keys

    async with _streams(cluster, [cluster.token] * 400) as streams:
        await _ask(streams[0], _frame([_publish(_keys(20_000, 10**30))]))
        begin()
        loaded = await asyncio.gather(*map(load, streams))
    return f"{loaded.count(20_000)} of 400 loaded"


async def backlogs(cluster: Running, begin: Begin) -> str:
    """300 absent members acknowledge 20,000 broadcasts together, or leave them"""
    async with client_of(cluster, 0) as client:
        made = await asyncio.gather(*(client.create_token(f"m{n}", ["room:*"]) for n in range(300)))
        async with _streams(cluster, [token.secret for token in made]) as streams:
            join = _frame([{"subscribe": {"room": "busy", "backlog_only": True}}])
            await asyncio.gather(*(_ask(stream, join) for stream in streams))
            for _ in range(20):
                await asyncio.gather(*(client.send("busy", VALUE) for _ in range(1000)))
            frames = [{"ack": {"room": "busy", "seq": 20_000}}, {"leave": {"room": "busy"}}]
            begin()
            started = time.monotonic()
            await asyncio.gather(
                *(_ask(s, _frame([frames[n % 2]], 2)) for n, s in enumerate(streams))
            )
            seconds = time.monotonic() - started
            await asyncio.sleep(1)
    return f"all answered in {seconds:.2f} s"


async def flood(cluster: Running, begin: Begin) -> str:
    """16 clients on one node, with 4,000 small writes in flight each"""
    frame = _frame(_publish({"key": "1"}, f"d{n % 64}") for n in range(1000))
    outcomes = Counter[str]()

    async def keep_writing(stream: Any) -> None:
        for _ in range(3):
            await stream.write(frame)
        for _ in _until_over():
            outcomes.update(r.WhichOneof("kind") for r in await _ask(stream, frame, 1000))

    async with _streams(cluster, [cluster.token] * 16) as streams:
        begin()
        await asyncio.gather(*map(keep_writing, streams))
    return f"{outcomes['publish']:,} answered, {outcomes['error']:,} failed"


async def too_many_keys(cluster: Running, begin: Begin) -> str:
    """A publish of 100,001 keys, in a loop"""
    frame, count = _frame([_publish(_keys(100_001, 0))]), 0
    async with _streams(cluster, [cluster.token]) as (stream,):
        begin()
        for _ in _until_over():
            count += (await _ask(stream, frame))[0].HasField("error")
    return f"each refused in {SECONDS / count * 1000:.0f} ms"


async def _timed(calls: Iterable[Callable[[], Awaitable[object]]]) -> str:
    seconds = []
    for call in calls:
        started = time.monotonic()
        await call()
        seconds.append(f"{time.monotonic() - started:.1f}")
    return f"they took {', '.join(seconds)} s"


async def largest_writes(cluster: Running, begin: Begin) -> str:
    """Two publishes of 100,000 keys, two rollbacks, a delete and its rollback"""
    async with _streams(cluster, [cluster.token]) as (stream,), client_of(cluster, 0) as client:
        await client.settings({"version-retain": 3})
        frames = [_frame([_publish(_keys(100_000, value))]) for value in (0, 1)]
        begin()
        return await _timed(
            [
                *(lambda frame=frame: _ask(stream, frame) for frame in frames),
                *(lambda n=n: client.rollback(PROJECT, "large", n) for n in (1, 2)),
                lambda: client.delete(PROJECT, "large"),
                lambda: client.rollback(PROJECT, "large", 4),
            ]
        )


async def largest_json(cluster: Running, begin: Begin) -> str:
    """100,000 keys over HTTP: a publish, a get and the history"""
    url = f"http://{cluster.nodes[0].http}/v1/documents/{PROJECT}/large"
    body = json.dumps({"set": dict.fromkeys(_keys(100_000, 0), 0)})
    headers = {"Authorization": f"Bearer {cluster.token}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:

        async def ask(method: str, path: str = "", data: str | None = None) -> None:
            async with session.request(method, url + path, data=data) as response:
                await response.read()

        begin()
        return await _timed(
            [lambda: ask("POST", data=body), lambda: ask("GET"), lambda: ask("GET", "/history")]
        )


async def costly_values(cluster: Running, begin: Begin) -> str:
    """Publishes of 1 MB of empty lists, on each node"""
    values, count = {key: [[]] * 85_000 for key in "abcd"}, 0

    async def keep_writing(node: int) -> None:
        nonlocal count
        texts = {key: json.dumps(value, separators=(",", ":")) for key, value in values.items()}
        alone = cluster._replace(nodes=[cluster.nodes[node]])
        async with _streams(alone, [cluster.token]) as (stream,):
            for _ in _until_over():
                count += (await _ask(stream, _frame([_publish(texts)])))[0].HasField("publish")

    begin()
    await asyncio.gather(*map(keep_writing, range(3)))
    return f"{count} answered"


async def slow_checks(cluster: Running, begin: Begin) -> str:
    """Writes to 10 documents whose schema takes for ever, and files of 1 MB"""
    text = "".join(f"k{number}: {number}\n" for number in range(60_000))

    async def write(number: int) -> str:
        async with client_of(cluster, number) as client:
            try:
                if number >= 10:
                    await client.publish_file(PROJECT, f"file-{number}", text, format="yaml")
                else:
                    await client.publish(PROJECT, f"slow-{number}", {"a": "a" * 60 + "!"})
            except LimitExceeded:
                return "stopped"
        return "published"

    async with client_of(cluster, 0) as client:
        await client.set_schema(f"{PROJECT}/slow-*", {"properties": {"a": {"pattern": "^(a+)+$"}}})
    begin()
    outcomes = Counter(await asyncio.gather(*map(write, range(12))))
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())


async def redaction(cluster: Running, begin: Begin) -> str:
    """A redaction of 5,000 versions, in a state of 200 MB"""
    async with client_of(cluster, 0) as client:
        for start in range(0, 5000, 100):
            values = ({"password": n, "padding": "x" * 20_000} for n in range(start, start + 100))
            await asyncio.gather(*(client.publish(PROJECT, "leaky", each) for each in values))
        for number in range(400):
            await client.publish(PROJECT, f"ballast-{number}", {"a": "x" * 120_000})
        begin()
        return await _timed([lambda: client.redact(PROJECT, "leaky", "password")])


ALL = [
    idle_connections,
    unread_subscriptions,
    unread_pages,
    many_watches,
    fleet,
    backlogs,
    flood,
    too_many_keys,
    largest_writes,
    largest_json,
    costly_values,
    slow_checks,
    redaction,
]
