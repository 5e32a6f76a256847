"""Clients of a simulated cluster. They retry and resume as the SDK does, but hide nothing."""

import base64
import contextlib
import json

from raftcast.access.authenticator import UnknownTokenError
from raftcast.client._keys import Serials
from raftcast.core.errors import (
    Conflict,
    DamagedError,
    NotFound,
    Unauthenticated,
    Unavailable,
    ValidationError,
)
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import (
    DeleteRequest,
    PublishRequest,
    PublishResponse,
    WatchAllResponse,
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
from support.history import (
    LOUNGE,
    PREFIX,
    REMOVAL,
    Event,
    Listening,
    change_event,
    decoded,
    envelope_event,
)
from support.platform_team import Follower, Platform
from support.sim_agents import SimAgents

_MOST_OPEN_WRITES = 12


def _scope(document):
    return dict(zip(("project", "branch"), document.name.split("/"), strict=True))


def _position_in(answer):
    if isinstance(answer, bytes):
        answer = PublishResponse.FromString(answer)
    return answer.version if isinstance(answer, PublishResponse) else answer.seq


def _request(write, key, **beside):
    if write.topic.is_room:
        envelope = {
            "room_id": write.topic.name,
            "idempotency_key": key,
            "sender": {"agent_id": "somebody-else"},
            "payload": json.dumps(write.key),
            "to": None if write.content is None else {"names": write.content},
            "hop": 5,
            "delivery_mode": "online_only" if write.online_only else "",
        }
        return Request(send={"envelope": envelope}, **beside)
    fields = {"comment": write.key, "idempotency_key": key, **_scope(write.topic)}
    fields["if_version"] = write.if_version
    if write.rollback_to:
        return Request(rollback={"version": write.rollback_to, **fields}, **beside)
    if write.content == REMOVAL:
        request = DeleteRequest(**fields).SerializeToString()
        return Request(call={"method": "Delete", "request": request}, **beside)
    texts = {name: json.dumps(value) for name, value in write.content.items()}
    return Request(publish={"set": texts, **fields}, **beside)


class SimLoad:
    """Each client is a generator, which yields when it waits for the cluster."""

    def __init__(self, cluster, history, with_platform=False):
        self._cluster, self._history, self._rng = cluster, history, cluster.rng
        self._tokens, self._connections = {}, {}
        self._calls, self._readers, self._serials = [], [], {}
        self._newest = dict.fromkeys(DOCUMENTS, 0)
        self.is_finishing, self._began_mixed = False, bool(cluster.old)
        self.avoided = set()
        self.last_attempt = None

        root = cluster.client(cluster.names[0])
        life_ms = 0 if cluster.old else TOKEN_LIFE_MS  # An old node believes its own clock.
        for name in (*EVERYONE, VISITOR, ABSENTEE):
            secret = self._tokens[name] = self._new_secret()
            token = {"identity": name, "grants": GRANTS, "secret": secret}
            root.call("create_token", expires_in_ms=life_ms, **token).result()
        self._tokens["root"] = cluster.settings["root_token"]
        cluster.client(cluster.names[0], self._tokens[ABSENTEE]).subscribe(LOUNGE.name)
        self._readers.append(self._visit())
        self._epoch = cluster.members[cluster.names[0]].node.epoch
        for room in ROOMS:
            for name in MEMBERS:
                join = history.join(room, name)
                cluster.client(cluster.names[0], self._tokens[name]).subscribe(room.name)
                history.finish(join)
            self._readers += [self._subscribe(room, name) for name in (*MEMBERS, OUTSIDER)]
            self._readers.append(self._subscribe(room, LATECOMER, self._rng.randrange(60)))
        for document in DOCUMENTS:
            self._readers += [self._watch(document, name) for name in MEMBERS]
            self._readers.append(self._watch_prefix(document))
        self._platform = Platform(history.platform, self._rng) if with_platform else None
        self._platform_jobs, self._retries, self._is_leaking = 0, 0, False
        if self._platform:
            for _ in self._do(self._platform.set_up()):
                cluster.run(0.01)
            self._readers += [self._watch_all()]
        self._agents = SimAgents(cluster, history.agents, self._connect, self._is_lost)
        self._tokens |= self._agents.tokens
        self._agents.begin()
        while not self._agents.is_ready:
            cluster.run(0.01)
            self._agents.poll(False)

    @property
    def is_idle(self):
        return not self._calls and self._agents.is_idle

    def add_calls(self):
        rng = self._rng
        for _ in range(rng.randrange(4) if len(self._calls) < _MOST_OPEN_WRITES else 0):
            self.add_write(rng.choice(DOCUMENTS + ROOMS), conditional=rng.random() < 0.15)
        if rng.random() < 0.3 and len(self._calls) < _MOST_OPEN_WRITES:
            self._calls.append(self._write_with_serials(rng.choice(MEMBERS)))
        if rng.random() < 0.1:
            topic = rng.choice(DOCUMENTS)
            condition = rng.choice([None, None, self._newest[topic]])
            write = self._history.write(topic, rng.choice(EVERYONE), REMOVAL, if_version=condition)
            self._calls.append(self._write(write))
        if rng.random() < 0.1:
            topic = rng.choice(DOCUMENTS)
            if version := self._history.restorable_version(topic, rng):
                write = self._history.write(topic, rng.choice(EVERYONE), None, rollback_to=version)
                self._calls.append(self._write(write))
        if rng.random() < 0.5 and len(self._calls) < _MOST_OPEN_WRITES:
            chat = self._history.chat(rng.choice(MEMBERS), online_only=rng.random() < 0.5)
            self._calls.append(self._write(chat))
        if rng.random() < 0.03:
            self._calls.append(self._use_a_token_and_lose_it())
        if self._platform and self._platform_jobs < 4 and rng.random() < 0.5:
            self._calls.append(self._do(self._platform.any_job()))
        if self._platform and not self._is_leaking and rng.random() < 0.1:
            self._is_leaking = True
            self._calls.append(self._leak())
        self._agents.add_job()
        self._calls.append(self._read(rng.choice(DOCUMENTS), stale=rng.random() < 0.2))

    def add_write(self, topic, conditional=False):
        fields = {}
        if conditional and not topic.is_room:
            fields["if_version"] = self._rng.choice([0, *[self._newest[topic]] * 3])
        write = draft_write(self._history, self._rng, self._rng.choice(EVERYONE), topic, **fields)
        self._calls.append(self._write(write))
        return write

    def poll(self):
        self._calls = [call for call in self._calls if next(call, "over") != "over"]
        for reader in self._readers:
            next(reader)
        self._agents.poll(self.is_finishing)

    def _new_secret(self):
        return "rct_" + base64.urlsafe_b64encode(self._rng.randbytes(32)).decode()[:43]

    # Connections

    def _connect(self, name):
        """A connection to any node that is running, if it knows the token."""
        members = self._cluster.members
        awake = [m for m in members.values() if not m.paused and m.name not in self.avoided]
        if not awake:
            return None
        member = self._rng.choice(awake)
        client = self._connections.get((member.name, name))
        if client is None or client.is_gone:
            try:
                client = self._cluster.client(member.name, self._tokens[name])
            except (UnknownTokenError, Unavailable, DamagedError):  # It is empty, or cut off.
                return None
            client.session.mark_online()
            client.reports = not member.is_old
            self._connections[member.name, name] = client
        return client

    def _ask(self, name, kind, **fields):
        client = self._connect(name)
        return client and client.call(kind, **fields)

    def _is_lost(self, call):
        """Whether to give a call up. Any error but these two would be a fault of the node's."""
        if call is None or call.client.node_name in self.avoided:
            return True
        if not isinstance(call.error, Unavailable | Conflict | None):
            raise call.error
        return call.client.is_gone or call.error is not None

    def _answer(self, call):
        while not (call and call.acknowledged):
            if self._is_lost(call):
                return None
            yield
        return call.result()

    def _insist(self, name, kind, **fields):
        """Return the answer, and whether an attempt was given up on the way."""
        gave_up = False
        while (
            answer := (yield from self._answer(call := self._ask(name, kind, **fields)))
        ) is None:
            gave_up |= call is not None
            yield
        return answer, gave_up

    # Clients

    def _write(self, write, key=None):
        """Retries overlap, and go on after an acknowledgement, as if it had been lost."""
        attempts, retries_after_the_answer = {}, self._rng.choice([0, 0, 0, 1])
        # A refusal is not remembered, so another attempt at such a write may yet succeed.
        may_pass_later = write.content == REMOVAL or write.if_version == 0
        made, is_answered = 0, False
        while attempts or not is_answered or retries_after_the_answer:
            is_impatient = not (is_answered or self.is_finishing) and self._rng.random() < 0.05
            if not attempts or is_impatient:
                retries_after_the_answer -= is_answered
                self.last_attempt, made = self._attempt(write, key), made + 1
                attempts[self.last_attempt] = bool(write.positions)
            yield
            for call, follows_an_acknowledgement in list(attempts.items()):
                if call and call.acknowledged:
                    self._newest[write.topic] = position = _position_in(call.result())
                    self._history.acknowledge(write, position)
                    is_answered = True
                elif call and self._is_refusal_of(write, call.error):
                    write.refused |= not may_pass_later or made == 1 or follows_an_acknowledgement
                    retries_after_the_answer *= not may_pass_later
                    is_answered = True
                elif not self._is_lost(call):
                    continue
                del attempts[call]

    def _is_refusal_of(self, write, error):
        if write.content == REMOVAL and isinstance(error, ValidationError):
            assert self._began_mixed, error
            return True
        if isinstance(error, Conflict):
            assert write.if_version is not None, error
            return True
        return write.content == REMOVAL and isinstance(error, NotFound)

    def _attempt(self, write, key):
        client = self._connect(write.author)
        return client and client.offer(_request(write, key or write.key))[0]

    def _write_with_serials(self, author):
        """One frame of the SDK's. Its retries, and a copy that is late, may go to any node."""
        rng, members = self._rng, self._cluster.members.values()
        if self._cluster.old or not any(m.node.replica.formats.active > 1 for m in members):
            return
        if (serials := self._serials.get(author)) is None:
            serials = self._serials[author] = Serials(f"rcs1-{rng.randbytes(12).hex()}-")
        topics, unanswered = rng.sample(DOCUMENTS + ROOMS, 2), {}
        for topic in sorted(rng.choices(topics, k=rng.randint(1, 4))):
            write, key = draft_write(self._history, rng, author, topic), serials.take()
            unanswered[serials.last] = write, key

        def requests():
            return [
                _request(write, key, confirmed_below=serials.confirmed_below)
                for write, key in unanswered.values()
            ]

        first_copy, gives_up = requests(), rng.random() < 0.15
        while unanswered:
            client = self._connect(author)
            calls = dict(zip(unanswered, client.offer(*requests()), strict=True)) if client else {}
            yield
            if gives_up:  # The user retries with the keys, which the SDK never confirms.
                self._serials.pop(author, None)
                for write, key in unanswered.values():
                    yield from self._write(write, key)
                return
            for serial, call in calls.items():
                self.last_attempt = call
                while not (call.done or self._is_lost(call)) and rng.random() > 0.05:
                    yield
                assert not isinstance(call.error, Conflict), call.error
                if call.acknowledged:
                    self._history.acknowledge(
                        unanswered.pop(serial)[0], _position_in(call.result())
                    )
                    serials.on_answered(serial)
        for _ in range(0 if self.is_finishing else rng.randrange(20)):
            yield
        if client := self._connect(author):
            client.send(*first_copy)

    def _use_a_token_and_lose_it(self):
        """No node takes its write after the revocation, and creating it again does not succeed."""
        history, name = self._history, f"temporary-{self._history.now()}"
        self._tokens[name] = secret = self._new_secret()
        token = {"identity": name, "grants": GRANTS, "secret": secret}
        made, _ = yield from self._insist("root", "create_token", **token)
        yield from self._write(draft_write(history, self._rng, name, DOCUMENTS[0]))
        early = [client for _ in range(4) if (client := self._connect(name))]
        yield from self._insist("root", "revoke_token", id=made.token.id, idempotency_key=name)
        for client in (client for client in early if not client.is_gone):
            write = draft_write(history, self._rng, name, DOCUMENTS[0], refused=True)
            (call,) = client.send(_request(write, write.key))
            while not (call.done or client.is_gone or client.node_name in self.avoided):
                yield
            assert isinstance(call.error, Unauthenticated | Unavailable | None), call.error
        if not self._began_mixed:
            assert not (yield from self._answer(self._ask("root", "create_token", **token)))

    def _call(self, request):
        rpc, client = RPC_BY_REQUEST_TYPE[type(request)], self._connect("root")
        return client and client.offer(rpc.as_call(request.SerializeToString()))[0]

    def _do(self, job):
        self._platform_jobs += 1
        answer = None
        with contextlib.suppress(StopIteration):
            while True:
                request, answer = job.send(answer), None
                while answer is None:
                    call = self._call(request)
                    yield
                    while call and not call.done and not self._is_lost(call):
                        yield
                    if call and call.acknowledged:
                        rpc = RPC_BY_REQUEST_TYPE[type(request)]
                        answer = rpc.response_type.FromString(call.result())
                    elif call and not isinstance(call.error, Unavailable | None):
                        answer = call.error
                    else:
                        self._retries += isinstance(request, PublishRequest)
        self._platform_jobs -= 1

    def _leak(self):
        folders = self._cluster.member_folders
        yield from self._do(self._platform.leak(folders, lambda: self._retries))
        self._is_leaking = False

    def _watch_all(self):
        follower = Follower(self._history.platform)
        while True:
            call, has_ended = self._call(follower.request()), False

            def take(response):
                nonlocal has_ended
                if response.HasField("result"):
                    follower.take(notice := WatchAllResponse.FromString(response.result))
                    has_ended |= notice.HasField("snapshot_required")

            for _ in self._follow(call, take, whim=0.1):
                if has_ended:
                    break
                yield

    def _visit(self):
        has_given_up_a_join = False
        while True:
            visit, start = self._history.visit(not has_given_up_a_join), {}
            for _ in range(self._rng.randint(1, 3)):
                visit.subscriptions.append(listening := Listening(is_resumed=bool(start)))
                events = listening.events

                def take(response, listening=listening):
                    notice = response.subscribe
                    listening.opened = min(listening.opened, self._history.now())
                    listening.events += map(envelope_event, notice.messages.envelopes)
                    listening.gaps += [notice.gap.seq] * notice.HasField("gap")

                call = self._ask(VISITOR, "subscribe", room=LOUNGE.name, **start)
                yield from self._follow(call, take, whim=0.1)
                has_given_up_a_join |= bool(call) and not call.acknowledged
                start = {"after_seq": events[-1].position} if events else start
            key = f"leave-{visit.started}"
            yield from self._insist(VISITOR, "leave", room=LOUNGE.name, idempotency_key=key)
            for _ in range(self._rng.randrange(8)):
                yield

    def _watch_prefix(self, document):
        stream, cursor = self._history.prefix_stream(document), 0
        stream.reaches_the_end = True

        def take(response):
            nonlocal cursor
            notice = response.watch
            for change in notice.changes.changes:
                content = dict.fromkeys(change.deleted) | decoded(change.changed)
                self._history.receive(stream, Event(change.version, "", "", content))
            cursor = max(cursor, notice.changes.version, notice.keepalive.version)

        while True:
            start = {"after_version": cursor, "epoch": self._epoch, "prefix": PREFIX}
            yield from self._follow(self._ask(OUTSIDER, "watch", **start, **_scope(document)), take)

    def _read(self, document, stale):
        started = self._history.now()
        call = self._ask(OUTSIDER, "get", stale=stale, **_scope(document))
        if answer := (yield from self._answer(call)):
            self._history.read(document, started, answer.version, decoded(answer.data), stale)

    def _follow(self, call, take, whim=0.02):
        """Pass each response on, until the subscription is lost or its client moves on a whim."""
        taken = 0
        while True:
            yield
            for response in call.responses[taken:] if call else ():
                taken += 1
                take(response)
            if self._is_lost(call):
                return
            if not self.is_finishing and self._rng.random() < whim:
                call.cancel()
                return

    def _watch(self, document, name):
        history = self._history
        stream = history.stream(document, name, after=0)

        def take(response):
            nonlocal stream
            notice = response.watch
            assert not notice.HasField("snapshot_required")
            if notice.HasField("snapshot"):
                version = notice.snapshot.version
                history.read(document, started, version, decoded(notice.snapshot.data))
                stream.reaches_the_end, stream = False, history.stream(document, name, version)
            stream.reaches_the_end = True
            for change in notice.changes.changes:
                history.receive(stream, change_event(change))

        while True:
            start = {"after_version": stream.cursor, "epoch": self._epoch}
            start = {"snapshot": True} if self._rng.random() < 0.2 else start
            started = history.now()
            yield from self._follow(self._ask(name, "watch", **start, **_scope(document)), take)

    def _subscribe(self, room, name, polls_to_wait=0):
        history, rng, stream = self._history, self._rng, None
        for _ in range(polls_to_wait):
            if not self.is_finishing:
                yield
        join = None if name == OUTSIDER else history.join(room, name)

        def take(response):
            notice = response.subscribe
            assert not notice.HasField("gap")
            if join and notice.HasField("subscribed"):
                history.finish(join)
            for envelope in (e for e in notice.messages.envelopes if e.room_id == room.name):
                history.receive(stream, envelope_event(envelope))
                if rng.random() < 0.2:
                    self._calls.append(self._acknowledge(room, name, envelope.seq))

        while True:
            start = {} if name == OUTSIDER else {"room": room.name}
            if not stream or stream.cursor is None or rng.random() < 0.5:
                stream = history.stream(room, name, after=None)
                stream.reaches_the_end = True
            elif name == OUTSIDER:
                start["after_seqs"] = {room.name: stream.cursor}
            else:
                start["after_seq"] = stream.cursor
            yield from self._follow(self._ask(name, "subscribe", **start), take)

    def _acknowledge(self, room, name, seq):
        ack = self._history.ack(room, name, seq)
        answer = yield from self._answer(self._ask(name, "ack", room=room.name, seq=seq))
        if answer is not None:
            self._history.finish(ack)
