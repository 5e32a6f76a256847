"""Rooms and their members: the small state that every message consults."""

import json
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from raftcast.core import limits
from raftcast.core.sql import Sql
from raftcast.state.paging import ListRequest, list_page

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS rooms (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        last_seq INTEGER NOT NULL,
        last_online_seq INTEGER NOT NULL,
        members INTEGER NOT NULL,
        stored_messages INTEGER NOT NULL,
        stored_bytes INTEGER NOT NULL,
        waiting INTEGER NOT NULL,
        oldest_ms INTEGER,  -- The log time of its oldest stored message.
        overdue INTEGER NOT NULL,  -- Holds more than it may.
        last_broadcasts TEXT NOT NULL,
        broadcasts INTEGER NOT NULL DEFAULT 0,
        members_behind INTEGER NOT NULL DEFAULT 0,
        shared_after INTEGER,
        first_member TEXT NOT NULL DEFAULT '',
        tasks INTEGER NOT NULL DEFAULT 0,
        task_bytes INTEGER NOT NULL DEFAULT 0,
        is_listed INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX IF NOT EXISTS listed_rooms ON rooms (name) WHERE is_listed",
    "CREATE INDEX IF NOT EXISTS rooms_by_age ON rooms (oldest_ms) WHERE oldest_ms NOTNULL",
    "CREATE INDEX IF NOT EXISTS overdue_rooms ON rooms (id) WHERE overdue",
    """CREATE TABLE IF NOT EXISTS members (
        room TEXT NOT NULL,
        identity TEXT NOT NULL,
        joined_after INTEGER,
        joins INTEGER NOT NULL,
        acked INTEGER NOT NULL,
        last_direct INTEGER NOT NULL,
        last_online_direct INTEGER NOT NULL,
        last_lost_direct INTEGER NOT NULL,
        last_stored_direct INTEGER NOT NULL,
        direct_serial INTEGER NOT NULL,
        acked_alone TEXT NOT NULL DEFAULT '',  -- Seqs, with spaces between them.
        PRIMARY KEY (room, identity)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS members_by_identity ON members (identity, room)",
    "CREATE INDEX IF NOT EXISTS members_by_join ON members (room, joined_after) "
    "WHERE joined_after NOTNULL",
)

_CACHED_ROWS = 50_000
_UNSAVED_ROOMS = 1000
_LAST_BROADCASTS = 10  # The column's place.


class LastBroadcast(NamedTuple):
    """The last broadcast of some kind, and the last by another sender: nobody gets their own."""

    seq: int = 0
    sender: str = ""
    seq_by_another: int = 0

    def after(self, seq: int, sender: str) -> "LastBroadcast":
        by_another = self.seq_by_another if sender == self.sender else self.seq
        return tuple.__new__(LastBroadcast, (seq, sender, by_another))  # Twice as fast.

    def seq_for(self, identity: str) -> int:
        return self.seq_by_another if identity == self.sender else self.seq


@dataclass(slots=True)
class Room:
    id: int | None  # None until it is saved.
    name: str
    last_seq: int = 0
    last_online_seq: int = 0
    members: int = 0
    stored_messages: int = 0
    stored_bytes: int = 0
    waiting: int = 0  # Stored messages, counted once for each recipient yet to acknowledge.
    oldest_ms: int | None = None
    overdue: bool = False
    last_broadcast: LastBroadcast = field(default_factory=LastBroadcast)
    last_online_broadcast: LastBroadcast = field(default_factory=LastBroadcast)
    last_lost_broadcast: LastBroadcast = field(default_factory=LastBroadcast)
    broadcasts: int = 0  # The number of the last that was stored.
    members_behind: int = 0  # Those that are not yet past every stored broadcast.
    shared_after: int | None = None  # Broadcasts after this seq are shared history.
    first_member: str = ""
    tasks: int = 0  # In all of its queues, dead ones too.
    task_bytes: int = 0
    is_listed: bool = False  # As last written. Its row stays either way, so that seqs go on.

    @property
    def is_in_use(self) -> bool:
        return bool(
            self.members or self.stored_messages or self.tasks or self.shared_after is not None
        )


@dataclass(slots=True)
class Member:
    """An identity that has joined a room, or has been sent a direct message in it."""

    room: str
    identity: str
    joined_after: int | None = None  # It gets the broadcasts after this seq. None: not joined.
    joins: int = 0
    acked: int = 0
    last_direct: int = 0
    last_online_direct: int = 0
    last_lost_direct: int = 0
    last_stored_direct: int = 0
    direct_serial: int = 0  # Of its last direct message. Serials number those of all rooms.
    acked_alone: tuple[int, ...] = ()  # Rising seqs, all above `acked`.

    def has_acked(self, seq: int) -> bool:
        return seq <= self.acked or seq in self.acked_alone

    def gets_broadcast(self, seq: int) -> bool:
        return self.joined_after is not None and seq > self.joined_after

    @property
    def position(self) -> int | None:
        """It is owed the broadcasts after this seq. None if it has not joined."""
        return None if self.joined_after is None else max(self.acked, self.joined_after)

    def last_addressed(self, room: Room) -> int:
        # Broadcasts count after a leave too: the client may still acknowledge the last one.
        return max(
            self.last_direct, room.last_broadcast.seq_for(self.identity) if self.joins else 0
        )

    def last_online_only(self, room: Room) -> int:
        return max(self.last_online_direct, self._if_recipient(room.last_online_broadcast))

    def last_lost(self, room: Room) -> int:
        """The last message for this identity that retention has pruned."""
        return max(self.last_lost_direct, self._if_recipient(room.last_lost_broadcast))

    def _if_recipient(self, last: LastBroadcast) -> int:
        seq = last.seq_for(self.identity)
        return seq if self.gets_broadcast(seq) else 0


class Rooms:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._rooms: dict[str, Room] = {}
        self._unsaved: dict[str, Room] = {}
        self._members: dict[tuple[str, str], Member] = {}
        # While this stays the same, so do the objects that `find` and `member` have returned.
        self.generation = object()
        self.direct_serial: int = self._select("SELECT max(direct_serial) FROM members")[0][0] or 0

    def find(self, name: str) -> Room:
        if (room := self._rooms.get(name)) is None:
            if len(self._rooms) >= _CACHED_ROWS:
                self._rooms, self.generation = dict(self._unsaved), object()
            room = Room(None, name)
            for row in self._select("SELECT * FROM rooms WHERE name = ?", name):
                lasts = [LastBroadcast(*last) for last in json.loads(row[_LAST_BROADCASTS])]
                room = Room(*row[:_LAST_BROADCASTS], *lasts, *row[_LAST_BROADCASTS + 1 :])
            self._rooms[name] = room
        return room

    def save(self, room: Room) -> None:
        """A room gets its id, or enters or leaves the list, at once. The rest waits for `flush`."""
        if room.id is None or room.is_listed != room.is_in_use:
            self._write(room)
        else:
            self._unsaved[room.name] = room

    def flush_if_large(self) -> None:
        if len(self._unsaved) > _UNSAVED_ROOMS:
            self.flush()

    def flush(self) -> None:
        for room in self._unsaved.values():
            self._write(room)
        self._unsaved.clear()

    def _write(self, room: Room) -> None:
        last_broadcasts = room.last_broadcast, room.last_online_broadcast, room.last_lost_broadcast
        room.is_listed = room.is_in_use
        self._db.execute(
            "REPLACE INTO rooms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                room.id,
                room.name,
                room.last_seq,
                room.last_online_seq,
                room.members,
                room.stored_messages,
                room.stored_bytes,
                room.waiting,
                room.oldest_ms,
                room.overdue,
                json.dumps(last_broadcasts),
                room.broadcasts,
                room.members_behind,
                room.shared_after,
                room.first_member,
                room.tasks,
                room.task_bytes,
                room.is_listed,
            ),
        )
        room.id = self._db.last_insert_rowid()

    def member(self, room: str, identity: str) -> Member:
        if (member := self._members.get((room, identity))) is None:
            if len(self._members) >= _CACHED_ROWS:
                self._members, self.generation = {}, object()
            member, query = (
                Member(room, identity),
                "SELECT * FROM members WHERE room = ? AND identity = ?",
            )
            for *columns, alone in self._select(query, room, identity):
                member = Member(*columns)
                member.acked_alone = tuple(map(int, alone.split()))
            self._members[room, identity] = member
        return member

    def save_member(self, member: Member) -> None:
        self._db.execute(
            "REPLACE INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                member.room,
                member.identity,
                member.joined_after,
                member.joins,
                member.acked,
                member.last_direct,
                member.last_online_direct,
                member.last_lost_direct,
                member.last_stored_direct,
                member.direct_serial,
                " ".join(map(str, member.acked_alone)),
            ),
        )

    def save_acks(self, moves: list[tuple[Member, int]]) -> None:
        """Set each member's acknowledged seq. The members must have been saved before."""
        for member, seq in moves:
            member.acked = seq
            if member.acked_alone:
                member.acked_alone = tuple(each for each in member.acked_alone if each > seq)
                self.save_member(member)
        self._db.executemany(
            "UPDATE members SET acked = ? WHERE room = ? AND identity = ?",
            [(seq, member.room, member.identity) for member, seq in moves],
        )

    def active_rooms(self, identity: str, after_serial: int) -> list[str]:
        """Where it has joined, or has a direct message that is unacked or after that serial."""
        query = (
            "SELECT room FROM members WHERE identity = ? AND (joined_after NOTNULL "
            "OR last_stored_direct > acked OR direct_serial > ?) ORDER BY room"
        )
        return [room for (room,) in self._select(query, identity, after_serial)]

    def members(
        self, room: str, after: str, count: int, joined_before: int = limits.MAX_NUMBER
    ) -> list[str]:
        query = (  # The plus keeps SQLite from members_by_join, whose rows it would have to sort.
            "SELECT identity FROM members WHERE room = ? AND identity > ? AND +joined_after < ? "
            "ORDER BY identity LIMIT ?"
        )
        return [identity for (identity,) in self._select(query, room, after, joined_before, count)]

    def earliest_join(self, room: str) -> int | None:
        query = "SELECT min(joined_after) FROM members WHERE room = ? AND joined_after NOTNULL"
        earliest: int | None = self._select(query, room)[0][0]
        return earliest

    def listed(self, request: ListRequest, may_see: Callable[[str], bool]) -> tuple[list[Any], str]:
        rows, token = list_page(
            self._db, "rooms", "last_seq, members", request, may_see, "is_listed"
        )
        newer = operator.attrgetter("name", "last_seq", "members")
        return [newer(self._unsaved[r[0]]) if r[0] in self._unsaved else r for r in rows], token

    def waiting(self) -> int:
        query = (
            "SELECT total(waiting) FROM rooms "
            "WHERE oldest_ms NOTNULL AND name NOT IN (SELECT value FROM json_each(?))"
        )
        ((saved,),) = self._select(query, json.dumps(list(self._unsaved)))
        return int(saved) + sum(room.waiting for room in self._unsaved.values())

    def mark_overdue(self, max_messages: int, max_bytes: int) -> None:
        self.flush()
        self._db.execute(
            "UPDATE rooms SET overdue = 1 WHERE stored_messages > ? OR stored_bytes > ?",
            (max_messages, max_bytes),
        )
        self._rooms, self.generation = {}, object()

    def first_to_prune(self, older_than_ms: int) -> Room | None:
        self.flush()
        rows = self._select("SELECT name FROM rooms WHERE overdue ORDER BY id LIMIT 1")
        by_age = "SELECT name FROM rooms WHERE oldest_ms < ? ORDER BY oldest_ms, id LIMIT 1"
        rows = rows or self._select(by_age, older_than_ms)
        return self.find(rows[0][0]) if rows else None

    def _select(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()
