"""Clients of a real cluster, on every node, through the SDK and the WebSocket.

The SDK drops repeats and repairs gaps by itself, so a WebSocket client, which does neither, reads
everything too.
"""

import asyncio
import contextlib
import itertools
import re
from datetime import timedelta

import aiohttp
import pytest

from raftcast.client import (
    AsyncClient,
    Gap,
    NotFound,
    Unauthenticated,
    Unavailable,
    ValidationError,
)

from support.cast import (
    ABSENTEE,
    DOCUMENTS,
    EVERYONE,
    GRANTS,
    LATECOMER,
    MEMBERS,
    OUTSIDER,
    ROOMS,
    TOKEN_LIFE_MS,
    VISITOR,
    draft_write,
)
from support.history import LOUNGE, PREFIX, REMOVAL, Event, History, Listening, Topic
from support.real import until

# These set the load, which must leave two cores room for three nodes that keep restarting.
_PAUSE_SECONDS = 0.04
_BURST_WRITES = 4
_BURSTS_BEFORE_GOING_HOME = 50
_CALL_SECONDS = 120  # Longer than any outage: no write may fail.
_SOCKET_USER = MEMBERS[-1]


class RealLoad:
    """`nodes` maps each id to something with a `grpc` and an `http` address.

    The SDK's clients take turns at the `forms` of endpoint.
    """

    def __init__(self, nodes, root_token, rng, forms=("{0.grpc}", "ws://{0.http}")):
        self._endpoint_forms = itertools.cycle(forms)
        self._nodes, self._root_token, self._rng = nodes, root_token, rng
        self.history, self._acknowledged = History(), 0
        self._is_finishing, self._surprises, self._keyed = False, [], set()

    @contextlib.asynccontextmanager
    async def running(self):
        """On the way out, it waits for every reader to catch up with every writer."""
        async with self._client(next(iter(self._nodes)), self._root_token) as root:
            await root.settings({"version-retain": 0, "room-retain": 0})
            life = timedelta(milliseconds=TOKEN_LIFE_MS)
            self._tokens = {
                name: (await root.create_token(name, GRANTS, expires_in=life)).secret
                for name in (*EVERYONE, VISITOR, ABSENTEE)
            }
            self._epoch = (await root.get(*DOCUMENTS[0].name.split("/"))).epoch
        async with (
            self._client(next(iter(self._nodes)), self._tokens[ABSENTEE]) as absentee,
            absentee.subscribe(LOUNGE.name),
        ):
            pass
        async with asyncio.TaskGroup() as tasks:
            readers = [tasks.create_task(reader) for reader in self._readers()]
            await until(lambda: len(self._joined()) >= len(MEMBERS) * len(ROOMS))
            writers = [tasks.create_task(self._keep_writing(node)) for node in self._nodes]
            writers.append(tasks.create_task(self._keep_losing_tokens()))
            yield self
            self._is_finishing = True
            await asyncio.wait(writers)
            with contextlib.suppress(AssertionError):  # The checker says better who lacks what.
                await until(self._all_caught_up)
            for reader in readers:
                reader.cancel()
        assert not self._surprises

    async def progress(self, writes=20):
        goal = self._acknowledged + writes
        await until(lambda: self._acknowledged >= goal, 60)

    def _joined(self):
        return [join for join in self.history.joins if join.finished < float("inf")]

    def _all_caught_up(self):
        streams = (stream for stream in self.history.streams if stream.reaches_the_end)
        furthest = {}
        for stream in streams:
            reader = stream.topic, stream.reader
            furthest[reader] = max(stream.cursor or 0, furthest.get(reader, 0))
        return all(at >= self.history.last_owed(*reader) for reader, at in furthest.items())

    def _client(self, first, token, *, pinned=False, on_error=None):
        def note(error):
            if not isinstance(error, Unavailable) and "was deleted in" not in str(error):
                self._surprises.append(error)

        nodes = [first] if pinned else sorted(self._nodes, key=lambda node: node != first)
        form = next(self._endpoint_forms)
        endpoints = [form.format(self._nodes[node]) for node in nodes]
        options = {"timeout": _CALL_SECONDS, "discover": not pinned, "on_error": on_error or note}
        return AsyncClient(endpoints, token=token, **options)

    def _readers(self):
        homes = itertools.cycle(self._nodes)
        for name in EVERYONE:
            if name != _SOCKET_USER:
                yield self._keep_subscribing(next(homes), name)
        for node in self._nodes:
            yield self._keep_reading(node)
            for document in DOCUMENTS:
                yield self._keep_watching(node, document)
        yield self._keep_a_socket()
        yield self._keep_visiting()
        yield self._keep_watching_a_prefix(DOCUMENTS[0])

    # Through the SDK

    async def _keep_writing(self, home):
        """A client stays where a failover has left it, so each is replaced after a while."""
        rng = self._rng
        while not self._is_finishing:
            author = rng.choice(EVERYONE)
            async with self._client(home, self._tokens[author]) as client:
                for _ in range(_BURSTS_BEFORE_GOING_HOME):
                    if self._is_finishing:
                        break
                    topic = rng.choice(DOCUMENTS + ROOMS)
                    burst = [
                        draft_write(self.history, rng, author, topic) for _ in range(_BURST_WRITES)
                    ]
                    keyed = rng.random() < 0.5  # Otherwise the SDK makes the keys up.
                    positions = await asyncio.gather(
                        *(self._write(client, w, keyed) for w in burst)
                    )
                    assert positions == sorted(positions), "one client's writes changed order"
                    if not topic.is_room and rng.random() < 0.1:
                        await self._delete(client, self.history.write(topic, author, REMOVAL))
                    if not topic.is_room and rng.random() < 0.1:
                        version = self.history.restorable_version(topic, rng)
                        write = self.history.write(
                            topic, author, None, rollback_to=version or positions[0]
                        )
                        await self._write(client, write)
                    if rng.random() < 0.3:
                        await self._write(
                            client, self.history.chat(author, rng.random() < 0.5), False
                        )
                    if keyed and rng.random() < 0.4:
                        recent = [w for w in self.history.writes[-200:] if w.key in self._keyed]
                        own = [w for w in recent if w.author == author and w.positions]
                        await self._write(client, rng.choice(own or burst))
                    await asyncio.sleep(_PAUSE_SECONDS)

    async def _delete(self, client, write):
        try:
            await self._write(client, write)
        except (NotFound, ValidationError) as refusal:
            assert re.search("was deleted in|needs format 2", str(refusal))  # noqa: PT017

    async def _write(self, client, write, keyed=True):
        name, label, key = write.topic.name, write.key, write.key if keyed else None
        self._keyed.add(key)
        if write.topic.is_room:
            mode = "online_only" if write.online_only else "store_if_offline"
            options = {"to": write.content, "delivery_mode": mode}
            position = (await client.send(name, label, idempotency_key=key, **options)).seq
        elif version := write.rollback_to:
            position = await client.rollback(
                *name.split("/"), version, comment=label, idempotency_key=key
            )
        elif write.content == REMOVAL:
            position = await client.delete(*name.split("/"), comment=label, idempotency_key=key)
        else:
            position = await client.publish(
                *name.split("/"), write.content, comment=label, idempotency_key=key
            )
        self.history.acknowledge(write, position)
        self._acknowledged += 1
        return position

    async def _keep_losing_tokens(self):
        """Each is used, revoked, and tried again on another connection."""
        nodes, rng = sorted(self._nodes), self._rng
        async with self._client(nodes[0], self._root_token) as root:
            while not self._is_finishing:
                token = await root.create_token(f"temporary-{self.history.now()}", GRANTS)
                async with self._client(rng.choice(nodes), token.secret) as client:
                    await self._write(
                        client, draft_write(self.history, rng, token.identity, DOCUMENTS[0])
                    )
                    await root.revoke_token(token.id)
                    write = draft_write(
                        self.history, rng, token.identity, DOCUMENTS[0], refused=True
                    )
                    with pytest.raises(Unauthenticated):
                        await self._write(client, write)
                await asyncio.sleep(10 * _PAUSE_SECONDS)

    async def _keep_visiting(self):
        """The SDK may have sent a join twice, so a late one can undo any leave.

        After a failover the gap comes where the missed messages end, behind stored ones. It comes
        before any online_only one, so a visit is recorded up to its last such message.
        """
        gaps = []

        def note(error):
            if isinstance(error, Gap):
                gaps.append(error.seq)

        async with self._client(min(self._nodes), self._tokens[VISITOR], on_error=note) as client:
            while True:
                visit, events, gaps, seen = self.history.visit(False), [], [], []
                async with client.subscribe(LOUNGE.name) as messages:
                    visit.subscriptions.append(Listening(False, self.history.now(), events, gaps))
                    async for message in messages:
                        seen.append(Event(message.seq, message.payload, message.sender, None))
                        if message.delivery_mode == "online_only":
                            events[:] = seen
                        if len(events) >= 20:
                            break
                await client.leave(LOUNGE.name)

    async def _keep_watching_a_prefix(self, document):
        stream, scope = self.history.prefix_stream(document), document.name.split("/")
        async with (
            self._client(max(self._nodes), self._tokens[OUTSIDER]) as client,
            client.watch(*scope, after_version=0, prefix=PREFIX) as changes,
        ):
            async for change in changes:
                if content := dict.fromkeys(change.deleted) | change.changed:
                    self.history.receive(stream, Event(change.version, "", "", content))

    async def _keep_reading(self, node):
        """It stays on its node, however cut off that is."""
        async with self._client(node, self._tokens[OUTSIDER], pinned=True) as client:
            while True:
                document, started = self._rng.choice(DOCUMENTS), self.history.now()
                with contextlib.suppress(Unavailable):
                    found = await client.get(*document.name.split("/"), timeout=1)
                    self.history.read(document, started, found.version, found.data)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _keep_watching(self, home, document):
        stream, scope = (
            self._stream(document, f"a watcher from {home}", 0),
            document.name.split("/"),
        )
        async with (
            self._client(home, self._tokens[OUTSIDER]) as client,
            client.watch(*scope, after_version=0) as changes,
            client.mirror(*scope, missing_ok=True) as mirror,
        ):
            async for change in changes:
                content = (
                    REMOVAL if change.removed else dict.fromkeys(change.deleted) | change.changed
                )
                event = Event(change.version, change.comment, change.author, content)
                self.history.receive(stream, event)
                if change.version % 20 == 0:
                    now = self.history.now()
                    self.history.read(document, now, mirror.version, dict(mirror), True)

    async def _keep_subscribing(self, home, name):
        if name == LATECOMER:
            await until(lambda: self._acknowledged > 100, 60)
        streams = {room.name: self._stream(room, name, 0) for room in ROOMS}

        async def read(client, room):
            join = room and self.history.join(room, name)
            async with client.subscribe(room and room.name) as messages:
                if join:
                    self.history.finish(join)
                async for message in messages:
                    event = Event(message.seq, message.payload, message.sender, message.to)
                    self.history.receive(streams[message.room], event)

        async with self._client(home, self._tokens[name]) as client, asyncio.TaskGroup() as tasks:
            for room in [None] if name == OUTSIDER else ROOMS:
                tasks.create_task(read(client, room))

    def _stream(self, topic, reader, after):
        stream = self.history.stream(topic, reader, after)
        stream.reaches_the_end = True
        return stream

    # Through the WebSocket

    async def _keep_a_socket(self):
        streams = {document: self._stream(document, _SOCKET_USER, 0) for document in DOCUMENTS}
        timeouts = aiohttp.ClientWSTimeout(ws_receive=2, ws_close=0.5)  # A node may be suspended.
        async with aiohttp.ClientSession() as session:
            while True:
                url = f"http://{self._nodes[self._rng.choice(sorted(self._nodes))].http}/ws"
                with contextlib.suppress(aiohttp.ClientError, OSError):
                    async with asyncio.timeout(timeouts.ws_receive):
                        socket = await session.ws_connect(url, timeout=timeouts)
                    async with socket:
                        await self._converse(socket, streams)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _converse(self, socket, streams):
        """Documents resume from their cursors, and rooms from what was acknowledged."""
        history, steps = self.history, {}

        async def ask(frame_type, step=None, **fields):
            steps[len(steps)] = step
            await socket.send_json({"type": frame_type, "id": len(steps) - 1, **fields})

        await ask("hello", token=self._tokens[_SOCKET_USER], manualAck=True, skipBacklog=True)
        for document in DOCUMENTS:
            project, branch = document.name.split("/")
            cursor = {"afterVersion": streams[document].cursor, "epoch": self._epoch}
            await ask("watch", project=project, branch=branch, **cursor)
        for room in ROOMS:
            streams[room] = self._stream(room, _SOCKET_USER, None)
            await ask("subscribe", history.join(room, _SOCKET_USER), topic=room.name)

        while (message := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
            match frame := message.json():
                case {"type": "change", "project": project, "branch": branch}:
                    changed = dict.fromkeys(frame["deleted"]) | frame["changed"]
                    content = REMOVAL if frame.get("removed") else changed
                    event = Event(frame["version"], frame["comment"], frame["author"], content)
                    history.receive(streams[Topic(f"{project}/{branch}")], event)
                case {"type": "event", "topic": name, "envelope": {"seq": seq} as envelope}:
                    room, sender = Topic(name, is_room=True), envelope["from"]["agentId"]
                    event = Event(seq, envelope["payload"], sender, envelope.get("to"))
                    history.receive(streams[room], event)
                    if seq % 7 == 0:
                        await ask("ack", history.ack(room, _SOCKET_USER, seq), topic=name, seq=seq)
                case {"type": "subscribed" | "acked", "id": number}:
                    history.finish(steps[number])
                case {"type": "error", "code": Unavailable.code}:
                    return
                case _:
                    assert frame["type"] in ("welcome", "watching", "keepalive"), frame
