"""Which stored message answered which. A row goes when retention takes its reply."""

from raftcast.broker.rooms import Room
from raftcast.core.sql import Sql
from raftcast.protos.broker_pb2 import Envelope

_SCHEMA = (
    # The first reply that the asker got from one who was asked.
    """CREATE TABLE IF NOT EXISTS answers (
        room INTEGER NOT NULL,
        question INTEGER NOT NULL,
        asker TEXT NOT NULL,
        seq INTEGER NOT NULL,
        PRIMARY KEY (room, question)
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS once_replies (
        room INTEGER NOT NULL,
        question INTEGER NOT NULL,
        sender TEXT NOT NULL,
        seq INTEGER NOT NULL,
        PRIMARY KEY (room, question, sender)
    ) WITHOUT ROWID""",
)


class Replies:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)

    def answer_to(self, room: Room, question: int, asker: str) -> int | None:
        query = "SELECT seq FROM answers WHERE room = ? AND question = ? AND asker = ?"
        seq: int | None = self._db.execute(query, (room.id, question, asker)).get
        return seq

    def once_before(self, room: Room, reply: Envelope) -> int | None:
        query = "SELECT seq FROM once_replies WHERE room = ? AND question = ? AND sender = ?"
        seq: int | None = self._db.execute(query, _key(room, reply)).get
        return seq

    def add_answer(self, room: Room, reply: Envelope, asker: str) -> None:
        row = room.id, reply.reply_to, asker, reply.seq
        self._db.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", row)

    def add_once(self, room: Room, reply: Envelope) -> None:
        row = *_key(room, reply), reply.seq
        self._db.execute("INSERT INTO once_replies VALUES (?, ?, ?, ?)", row)

    def remove(self, room: Room, reply: Envelope) -> None:
        where = "WHERE room = ? AND question = ?"
        self._db.execute(
            f"DELETE FROM answers {where} AND seq = ?", (room.id, reply.reply_to, reply.seq)
        )
        self._db.execute(
            f"DELETE FROM once_replies {where} AND sender = ? AND seq = ?",
            (*_key(room, reply), reply.seq),
        )


def _key(room: Room, reply: Envelope) -> tuple[int | None, int, str]:
    return room.id, reply.reply_to, reply.sender.agent_id
