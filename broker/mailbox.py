"""Stored messages.

Each is stored once. A broadcast gets one more row whatever the size of its room, and a direct
message one for each recipient. A backlog is read through those rows, so it never looks at what
was sent to others.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator

from raftcast.broker.rooms import Member, Room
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
        waiting INTEGER NOT NULL,  -- Recipients yet to acknowledge it.
        PRIMARY KEY (room, seq)
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS directs (
        room INTEGER NOT NULL,
        identity TEXT NOT NULL,
        seq INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        PRIMARY KEY (room, identity, seq)
    ) WITHOUT ROWID""",
)

_IN_RANGE = "room = ? AND seq > ? AND seq <= ?"
_MEMBER_BROADCASTS = "room = ? AND sender != ? AND seq > ? AND seq <= ?"
_MEMBER_DIRECTS = "room = ? AND identity = ? AND seq > ? AND seq <= ?"


def direct_recipients(envelope: Envelope) -> list[str]:
    return sorted(set(envelope.to.names) - {envelope.sender.agent_id})


class Mailbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._messages: list[tuple[int | None, int, int, bytes]] = []
        self._broadcasts: list[tuple[int | None, int, str, int]] = []
        self._directs: list[tuple[int | None, str, int, int]] = []

    def flush(self) -> None:
        """New rows are written together: at the end of an entry, or before apply reads any."""
        for table, rows in (
            ("messages", self._messages),
            ("broadcasts", self._broadcasts),
            ("directs", self._directs),
        ):
            if rows:
                self._db.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", rows)
                rows.clear()

    def store(self, room: Room, encoded: bytes, log_time_ms: int) -> None:
        """Store the room's newest message."""
        self._messages.append((room.id, room.last_seq, log_time_ms, encoded))
        room.stored_messages += 1
        room.stored_bytes += len(encoded)
        if room.oldest_ms is None:
            room.oldest_ms = log_time_ms

    def add_broadcast(self, room: Room, sender: str, recipients: int) -> None:
        self._broadcasts.append((room.id, room.last_seq, sender, recipients))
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
            bounds = room.id, member.identity, max(after, member.joined_after), through, count
            rows += self._db.execute(query, bounds).fetchall()
        return sorted(seq for (seq,) in rows)[:count]

    def position_at(self, room: Room, member: Member, serial: int) -> int:
        """The seq to resume after, in a room that was inactive for the member at that serial.

        Direct messages since then are sent again even if they have been acknowledged.
        """
        query = "SELECT min(seq) - 1 FROM directs WHERE room = ? AND identity = ? AND serial > ?"
        ((before_direct,),) = self._db.execute(query, (room.id, member.identity, serial)).fetchall()
        return min(
            seq for seq in (member.acked, member.joined_after, before_direct) if seq is not None
        )

    def envelopes(self, room: Room, seqs: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        query = "SELECT envelope FROM messages WHERE room = ? AND seq = ?"
        for seq in seqs:
            ((encoded,),) = self._db.execute(query, (room.id, seq)).fetchall()
            yield seq, encoded

    def newest_first(self, room: Room, before: int) -> sqlite3.Cursor:
        """Rows of a seq and an encoded envelope, whoever they are for."""
        query = "SELECT seq, envelope FROM messages WHERE room = ? AND seq < ? ORDER BY seq DESC"
        return self._db.execute(query, (room.id, before))

    def release_broadcasts(self, room: Room, members: Iterable[tuple[Member, int]]) -> None:
        """Count each member as done with its broadcasts up to that seq. Most share one range."""
        self.flush()
        ranges = defaultdict[tuple[int, int], set[str]](set)
        for member, through in members:
            if member.joined_after is not None:
                ranges[max(member.acked, member.joined_after), through].add(member.identity)
        update = f"UPDATE broadcasts SET waiting = waiting - ? WHERE {_IN_RANGE}"
        for (after, through), identities in ranges.items():
            bounds, count = (room.id, after, through), len(identities)
            room.waiting -= count * self._db.execute(update, (count, *bounds)).rowcount
            query = f"SELECT DISTINCT sender FROM broadcasts WHERE {_IN_RANGE}"
            for (sender,) in self._db.execute(query, bounds).fetchall():
                if sender in identities:  # A sender was never a recipient of its own.
                    own = self._db.execute(f"{update} AND sender = ?", (-1, *bounds, sender))
                    room.waiting += own.rowcount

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

    def delete_broadcast(self, room: Room, seq: int) -> int:
        """Return how many had yet to acknowledge it."""
        where = "FROM broadcasts WHERE room = ? AND seq = ?"
        ((waiting,),) = self._db.execute(f"SELECT waiting {where}", (room.id, seq)).fetchall()
        self._db.execute(f"DELETE {where}", (room.id, seq))
        return int(waiting)

    def delete_direct(self, room: Room, identity: str, seq: int) -> None:
        query = "DELETE FROM directs WHERE room = ? AND identity = ? AND seq = ?"
        self._db.execute(query, (room.id, identity, seq))
