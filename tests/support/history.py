"""What clients asked and saw during a run, and what the cluster held at its end.

A topic is a document or a room, and a position is a version or a seq. Every write has a key of
its own, which travels in its comment or its payload. Times are ticks of one counter.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.watch_pb2 import Change

from support import agent_record, platform_team

REMOVAL = "the document is deleted"


class Topic(NamedTuple):
    name: str
    is_room: bool = False


LOUNGE = Topic("lounge", is_room=True)
PREFIX = "a"


class Event(NamedTuple):
    position: int
    key: str
    author: str
    # The values that a version sets (None: deletes) or REMOVAL, or the names in a `to` or None.
    content: dict | str | list | None


def decoded(texts):
    return {key: json.loads(text) for key, text in sorted(texts.items())}


def change_event(change):
    content = REMOVAL if change.removed else dict.fromkeys(change.deleted) | decoded(change.changed)
    return Event(change.version, change.comment, change.author, content)


def envelope_event(envelope):
    to = list(envelope.to.names) if envelope.HasField("to") else None
    return Event(envelope.seq, json.loads(envelope.payload), envelope.sender.agent_id, to)


@dataclass
class Write:
    """One publish, delete or send, with all of its retries."""

    topic: Topic
    key: str
    author: str
    content: dict | str | list | None
    started: int
    if_version: int | None = None
    acknowledged: float = math.inf  # When it first was.
    positions: list[int] = field(default_factory=list)  # One for each acknowledgement.
    refused: bool = False
    online_only: bool = False
    rollback_to: int | None = None  # Its content is then known only from the log.


@dataclass
class Read:
    topic: Topic
    started: int
    finished: int
    version: int
    data: dict
    may_be_stale: bool = False


@dataclass
class Stream:
    """A watch or a subscription, with any resumes from its cursor."""

    topic: Topic
    reader: str
    after: int | None  # None: from the reader's acknowledged position.
    started: int
    first_event_at: float = math.inf
    events: list[Event] = field(default_factory=list)
    reaches_the_end: bool = False

    @property
    def cursor(self):
        return self.events[-1].position if self.events else self.after


@dataclass
class Step:
    """A join, or an acknowledgement of `seq`. Unless it finished, it may not have happened."""

    topic: Topic
    identity: str
    started: int
    finished: float = math.inf
    seq: int = 0


@dataclass
class Listening:
    """One subscription to the lounge."""

    is_resumed: bool = False
    opened: float = math.inf
    events: list[Event] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)


@dataclass
class Visit:
    """A stay in the lounge, from a join to a leave."""

    # Unless a join was given up, and may yet commit, it had left before this.
    started: int
    is_sure_to_have_left: bool
    subscriptions: list[Listening] = field(default_factory=list)


class History:
    def __init__(self):
        self._ticks = 0
        self.writes, self.reads, self.streams, self.joins, self.acks = [], [], [], [], []
        self.prefix_streams = []  # Of the keys that start with PREFIX.
        # The lounge has writes and readers of its own, since not all of its messages are stored.
        self.chatter, self.stored_chatter, self.visits = [], [], []
        self.platform = platform_team.Record()
        self.agents = agent_record.Record()
        self.logs = defaultdict(list)  # Topic -> its events, at the end.
        self.deleted_keys = {}  # (topic, version) -> what that version lists as deleted.
        self.tables = {}  # Node -> table -> rows, at the end.

    def now(self):
        self._ticks += 1
        return self._ticks

    def write(self, topic, author, content, **fields):
        key = f"w{len(self.writes)}"
        return _add(self.writes, Write(topic, key, author, content, self.now(), **fields))

    def chat(self, author, online_only):
        write = Write(LOUNGE, f"c{len(self.chatter)}", author, None, self.now())
        write.online_only = online_only
        return _add(self.chatter, write)

    def visit(self, is_sure_to_have_left):
        return _add(self.visits, Visit(self.now(), is_sure_to_have_left))

    def prefix_stream(self, document):
        return _add(self.prefix_streams, Stream(document, "a watcher of a prefix", 0, self.now()))

    def acknowledge(self, write, position):
        write.acknowledged = min(write.acknowledged, self.now())
        write.positions.append(position)

    def read(self, topic, started, version, data, may_be_stale=False):
        return _add(self.reads, Read(topic, started, self.now(), version, data, may_be_stale))

    def stream(self, topic, reader, after):
        return _add(self.streams, Stream(topic, reader, after, self.now()))

    def receive(self, stream, event):
        if not stream.events:
            stream.first_event_at = self.now()
        stream.events.append(event)

    def join(self, room, identity):
        return _add(self.joins, Step(room, identity, self.now()))

    def ack(self, room, identity, seq):
        return _add(self.acks, Step(room, identity, self.now(), seq=seq))

    def finish(self, step):
        step.finished = min(step.finished, self.now())

    def close(self, tables):
        """Take the end state from the nodes' tables, which no delivery code stands in front of."""
        self.tables = tables
        rows = next(iter(tables.values()))
        documents = {id_: Topic(name) for id_, name, *_ in rows["documents"]}
        rooms = {id_: Topic(name, is_room=True) for id_, name, *_ in rows["rooms"]}
        for document, version, encoded in sorted(rows["versions"]):
            topic, change = documents[document], Change.FromString(encoded)
            if topic.name.startswith(f"{platform_team.PROJECT}/"):
                self.platform.changes[topic.name, version] = change
                continue
            if (branch := topic.name.removeprefix(f"{agent_record.PROJECT}/")) != topic.name:
                self.agents.changes.setdefault(branch, []).append(change)
                continue
            self.logs[topic].append(change_event(change))
            self.deleted_keys[topic, version] = list(change.deleted)
        placed = ((at, (documents[id_].name, n)) for at, id_, n in rows["positions"])
        self.platform.order = [each for each in placed if each[1] in self.platform.changes]
        for room, seq, _, envelope in sorted(rows["messages"]):
            if rooms[room].name == agent_record.ROOM:
                self.agents.messages[seq] = Envelope.FromString(envelope)
            else:
                self.logs[rooms[room]].append(envelope_event(Envelope.FromString(envelope)))
        self.agents.left_tasks = {seq: state for _, _, state, seq, *_ in rows["tasks"]}
        self.stored_chatter = self.logs.pop(LOUNGE, [])
        stored = {event.key: event for log in self.logs.values() for event in log}
        for write in (write for write in self.writes if write.rollback_to and write.key in stored):
            write.content = stored[write.key].content

    def restorable_version(self, document, rng):
        writes = [w for w in self.writes[-50:] if w.topic == document and w.content != REMOVAL]
        return rng.choice([w.positions[0] for w in writes if w.positions] or [None])

    def last_owed(self, topic, reader):
        """The position that a reader who has joined must reach, by the acknowledgements so far."""
        writes = (w for w in self.writes if w.topic == topic and w.positions)
        if topic.is_room:
            joined = min((j.finished for j in self.joins_of(topic, reader)), default=math.inf)
            writes = (
                w
                for w in writes
                if w.author != reader
                and (w.started > joined if w.content is None else reader in w.content)
            )
        return max((w.positions[0] for w in writes), default=0)

    def joins_of(self, room, identity):
        return [join for join in self.joins if (join.topic, join.identity) == (room, identity)]

    def summary(self):
        return (
            f"{sum(bool(w.positions) for w in self.writes):,} writes acknowledged, "
            f"{len(self.reads):,} reads, "
            f"{sum(len(s.events) for s in self.streams):,} events delivered, "
            f"{len(self.agents.holdings):,} leases, {len(self.agents.tasks):,} tasks"
        )


def _add(records, record):
    records.append(record)
    return record
