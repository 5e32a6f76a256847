"""Stored messages.

Each is stored once. A broadcast gets one more row whatever the size of its room, and a direct
message one for each recipient. A backlog is read through those rows, so it never looks at what
was sent to others.

Acknowledging or leaving touches two rows, however long the backlog. Broadcasts are numbered, so
those between two seqs are counted by subtraction, and a member is counted only on the first that
it has yet to acknowledge.

New messages wait in memory until the state commits, or until apply needs their rows. The journal is
their durable record meanwhile. Nothing here that only reads ever flushes, since an error while
reading must not leave a write half done.
"""

import contextlib
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field

from raftcast.broker.rooms import Member, Room
from raftcast.core import limits
from raftcast.core.sql import Sql, insert_rows
from raftcast.protos.broker_pb2 import Envelope

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS messages (
        room INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        log_time_ms INTEGER NOT NULL,
        envelope BLOB NOT NULL,
        UNIQUE (room, seq)
    )""",
    """CREATE TABLE IF NOT EXISTS broadcasts (
        room INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        sender TEXT NOT NULL,
        next_for INTEGER NOT NULL,  -- Members that are past all before it, but not past it.
        number INTEGER NOT NULL DEFAULT 0,  -- Rises by one with each broadcast of the room.
        PRIMARY KEY (room, seq)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS broadcasts_by_sender ON broadcasts (room, sender, seq)",
    """CREATE TABLE IF NOT EXISTS directs (
        room INTEGER NOT NULL,
        identity TEXT NOT NULL,
        seq INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        PRIMARY KEY (room, identity, seq)
    ) WITHOUT ROWID""",
)

_COUNT_OWN = (
    "SELECT count(*) FROM broadcasts INDEXED BY broadcasts_by_sender "
    "WHERE room = ? AND sender = ? AND seq > ? AND seq <= ?"
)
_MEMBER_BROADCASTS = "room = ? AND sender != ? AND seq > ? AND seq <= ?"
_MEMBER_DIRECTS = "room = ? AND identity = ? AND seq > ? AND seq <= ?"

# Each keeps a flush to about 20 ms.
_UNSAVED_MESSAGES = 2000
_UNSAVED_BYTES = 4 * limits.MIB


@dataclass(slots=True)
class _Unsaved:
    """One room's newest rows, in order. Written together, they touch few pages."""

    messages: dict[int, tuple[int | None, int, int, bytes]] = field(default_factory=dict)  # By seq.
    broadcasts: list[tuple[int | None, int, str, int, int]] = field(default_factory=list)


_NONE_UNSAVED = _Unsaved()


def direct_recipients(envelope: Envelope) -> list[str]:
    """A task's sender hears how it ended even from a worker of the same identity."""
    names = set(envelope.to.names)
    return sorted(names if envelope.outcome else names - {envelope.sender.agent_id})


class Mailbox:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._unsaved = defaultdict[int | None, _Unsaved](_Unsaved)
        self._unsaved_messages = self._unsaved_bytes = 0
        self._directs: list[tuple[int | None, str, int, int]] = []

    def end_entry(self) -> None:
        if self._unsaved_messages > _UNSAVED_MESSAGES or self._unsaved_bytes > _UNSAVED_BYTES:
            self.flush()
        elif self._directs:  # A client's read looks for these in their table only.
            self._save_directs()

    def flush(self) -> None:
        self._save_directs()
        if rooms := self._unsaved.values():
            insert_rows(self._db, "messages", [row for r in rooms for row in r.messages.values()])
            insert_rows(self._db, "broadcasts", [row for r in rooms for row in r.broadcasts])
            self._unsaved.clear()
            self._unsaved_messages = self._unsaved_bytes = 0

    def _save_directs(self) -> None:
        insert_rows(self._db, "directs", self._directs)
        self._directs.clear()

    def store(self, room: Room, encoded: bytes, log_time_ms: int) -> None:
        """Store the room's newest message."""
        seq, size = room.last_seq, len(encoded)
        self._unsaved[room.id].messages[seq] = room.id, seq, log_time_ms, encoded
        self._unsaved_messages += 1
        self._unsaved_bytes += size
        room.stored_messages += 1
        room.stored_bytes += size
        if room.oldest_ms is None:
            room.oldest_ms = log_time_ms

    def add_broadcast(self, room: Room, sender: str, recipients: int) -> None:
        caught_up, room.members_behind = room.members - room.members_behind, room.members
        room.broadcasts += 1
        row = room.id, room.last_seq, sender, caught_up, room.broadcasts
        self._unsaved[room.id].broadcasts.append(row)
        room.waiting += recipients

    def add_directs(self, room: Room, identities: Iterable[str], serial: int) -> None:
        rows = [(room.id, identity, room.last_seq, serial) for identity in identities]
        self._directs += rows
        room.waiting += len(rows)

    def seqs_for(
        self, room: Room, member: Member, after: int, through: int, count: int
    ) -> list[int]:
        query = f"SELECT seq FROM directs WHERE {_MEMBER_DIRECTS} ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (room.id, member.identity, after, through, count)).fetchall()
        if member.joined_after is not None:
            query = f"SELECT seq FROM broadcasts WHERE {_MEMBER_BROADCASTS} ORDER BY seq LIMIT ?"
            after = max(after, member.joined_after)
            if rows and len(rows) == count:  # No later one can count, and many may be its own.
                (through,) = rows[-1]
            bounds = room.id, member.identity, after, through, count
            rows += self._db.execute(query, bounds).fetchall()
            rows += [
                (seq,)
                for _, seq, sender, _, _ in self._unsaved.get(room.id, _NONE_UNSAVED).broadcasts
                if after < seq <= through and sender != member.identity
            ]
        return sorted(seq for (seq,) in rows)[:count]

    def is_for(self, room: Room, member: Member, seq: int) -> bool:
        return bool(self.seqs_for(room, member, seq - 1, seq, 1))

    def count_for(self, room: Room, member: Member) -> tuple[int, int]:
        """How many messages it has yet to acknowledge, and the rows that it took to count them."""
        query = f"SELECT count(*) FROM directs WHERE {_MEMBER_DIRECTS}"
        bounds = room.id, member.identity, member.acked, room.last_seq
        count = rows = self._db.execute(query, bounds).get
        if (after := member.position) is not None:
            query = "SELECT number FROM broadcasts WHERE room = ? AND seq > ? ORDER BY seq LIMIT 1"
            first = self._db.execute(query, (room.id, after)).get
            own = self._db.execute(_COUNT_OWN, (room.id, member.identity, after, room.last_seq)).get
            unsaved = self._unsaved.get(room.id, _NONE_UNSAVED).broadcasts
            saved = 0 if first is None else room.broadcasts - len(unsaved) + 1 - first
            count += saved - own + sum(b[1] > after and b[2] != member.identity for b in unsaved)
            rows += own + len(unsaved)
        lost = member.last_lost(room)
        return count - sum(seq > lost for seq in member.acked_alone), rows

    def position_at(self, room: Room, member: Member, serial: int) -> int:
        """The seq to resume after, in a room that was inactive for the member at that serial.

        Direct messages since then are sent again even if they have been acknowledged.
        """
        query = "SELECT min(seq) - 1 FROM directs WHERE room = ? AND identity = ? AND serial > ?"
        ((before_direct,),) = self._db.execute(query, (room.id, member.identity, serial)).fetchall()
        return min(
            seq for seq in (member.acked, member.joined_after, before_direct) if seq is not None
        )

    def waiting_for(
        self, room: Room, member: Member, after: int, count: int
    ) -> Generator[tuple[int, bytes], None, None]:
        """At least that many of those that it has yet to acknowledge, if it has them."""
        after, alone = max(after, member.acked), member.acked_alone
        seqs = self.seqs_for(room, member, after, room.last_seq, count + len(alone))
        yield from self.envelopes(room, sorted(set(seqs).difference(alone)))

    def envelopes(self, room: Room, seqs: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        query = "SELECT envelope FROM messages WHERE room = ? AND seq = ?"
        unsaved = self._unsaved.get(room.id, _NONE_UNSAVED).messages
        for seq in seqs:
            row = unsaved.get(seq) or self._db.execute(query, (room.id, seq)).fetchall()[0]
            yield seq, row[-1]

    def find(self, room: Room, seq: int) -> Envelope | None:
        query = "SELECT envelope FROM messages WHERE room = ? AND seq = ?"
        row = self._unsaved.get(room.id, _NONE_UNSAVED).messages.get(seq)
        encoded = row[-1] if row else self._db.execute(query, (room.id, seq)).get
        return None if encoded is None else Envelope.FromString(encoded)

    def oldest_first(self, room: Room, after: int) -> Generator[tuple[int, bytes], None, None]:
        query = "SELECT seq, envelope FROM messages WHERE room = ? AND seq > ? ORDER BY seq"
        with contextlib.closing(self._db.execute(query, (room.id, after))) as rows:
            yield from rows
        unsaved = self._unsaved.get(room.id, _NONE_UNSAVED).messages
        yield from ((seq, row[-1]) for seq, row in unsaved.items() if seq > after)

    def newest_first(self, room: Room, before: int) -> Generator[tuple[int, bytes], None, None]:
        """Each seq with its encoded envelope, whoever it is for."""
        unsaved = self._unsaved.get(room.id, _NONE_UNSAVED).messages
        yield from ((seq, row[-1]) for seq, row in reversed(unsaved.items()) if seq < before)
        query = "SELECT seq, envelope FROM messages WHERE room = ? AND seq < ? ORDER BY seq DESC"
        with contextlib.closing(self._db.execute(query, (room.id, before))) as rows:
            yield from rows

    def release_broadcasts(self, room: Room, members: Iterable[tuple[Member, int]]) -> None:
        """Count each member as done with its broadcasts up to that seq. Most share one range."""
        self.flush()
        ranges = defaultdict[tuple[int, int], list[str]](list)
        for member, through in members:
            if (after := member.position) is not None and after < through:
                ranges[after, through].append(member.identity)
        for (after, through), identities in ranges.items():
            count = len(identities)
            first = self._count_as_next(room, after, -count)
            end = self._count_as_next(room, through, count)
            room.waiting -= count * (end - first)
            # A sender was never a recipient of its own. Each is passed only once, by one member.
            bounds = [(room.id, identity, after, through) for identity in identities]
            room.waiting += sum(own for (own,) in self._db.executemany(_COUNT_OWN, bounds))

    def _count_as_next(self, room: Room, after: int, members: int) -> int:
        """Add members to the first broadcast after that seq, and return its number."""
        query = "SELECT seq, number FROM broadcasts WHERE room = ? AND seq > ? ORDER BY seq LIMIT 1"
        for seq, number in self._db.execute(query, (room.id, after)).fetchall():
            update = "UPDATE broadcasts SET next_for = next_for + ? WHERE room = ? AND seq = ?"
            self._db.execute(update, (members, room.id, seq))
            room.members_behind += members
            return int(number)
        return room.broadcasts + 1

    def release_directs(self, room: Room, member: Member, through: int) -> None:
        if member.last_direct > member.acked:
            self.flush()
            query = f"SELECT count(*) FROM directs WHERE {_MEMBER_DIRECTS}"
            bounds = room.id, member.identity, member.acked, through
            room.waiting -= self._db.execute(query, bounds).fetchall()[0][0]

    def pop_oldest(self, room: Room) -> Envelope:
        self.flush()
        oldest = "SELECT {} FROM messages WHERE room = ? ORDER BY seq LIMIT 1"
        ((seq, encoded),) = self._db.execute(oldest.format("seq, envelope"), (room.id,)).fetchall()
        self._db.execute("DELETE FROM messages WHERE room = ? AND seq = ?", (room.id, seq))
        room.stored_messages -= 1
        room.stored_bytes -= len(encoded)
        rows = self._db.execute(oldest.format("log_time_ms"), (room.id,)).fetchall()
        room.oldest_ms = rows[0][0] if rows else None
        return Envelope.FromString(encoded)

    def delete_broadcast(self, room: Room, seq: int, sender: Member) -> int:
        """For the room's oldest. Return how many had yet to acknowledge it."""
        where = "FROM broadcasts WHERE room = ? AND seq = ?"
        ((members,),) = self._db.execute(f"SELECT next_for {where}", (room.id, seq)).fetchall()
        self._db.execute(f"DELETE {where}", (room.id, seq))
        if members:
            room.members_behind -= members
            self._count_as_next(room, seq, members)
        return int(members) - (sender.position is not None and sender.position < seq)

    def delete_direct(self, room: Room, identity: str, seq: int) -> None:
        query = "DELETE FROM directs WHERE room = ? AND identity = ? AND seq = ?"
        self._db.execute(query, (room.id, identity, seq))
