"""How tasks are stored. They are apart from messages, so that retention never takes one.

A queue's tasks are ordered by state and then by seq, so its oldest waiting one is found in one step
however many there are. A task's envelope has a row of its own, which is never rewritten.
"""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple

from raftcast.core.sql import Sql

WAITING, DELAYED, CLAIMED, DEAD = STATES = "waiting", "delayed", "claimed", "dead"

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS queues (
        room TEXT NOT NULL,
        queue TEXT NOT NULL,
        waiting INTEGER NOT NULL DEFAULT 0,
        delayed INTEGER NOT NULL DEFAULT 0,
        claimed INTEGER NOT NULL DEFAULT 0,
        dead INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (room, queue)
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS tasks (
        room TEXT NOT NULL,
        queue TEXT NOT NULL,
        state TEXT NOT NULL,
        seq INTEGER NOT NULL,
        envelope INTEGER NOT NULL,
        max_attempts INTEGER NOT NULL,
        attempts INTEGER NOT NULL,
        worker TEXT NOT NULL,
        reason TEXT NOT NULL,
        lease INTEGER,  -- While it is claimed.
        due_ms INTEGER,  -- While it is delayed: a log time, or minus a delay that has yet to start.
        PRIMARY KEY (room, queue, state, seq)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS claimed_tasks ON tasks (lease) WHERE lease NOTNULL",
    "CREATE INDEX IF NOT EXISTS delayed_tasks ON tasks (due_ms) WHERE due_ms NOTNULL",
    "CREATE TABLE IF NOT EXISTS task_envelopes (id INTEGER PRIMARY KEY, envelope BLOB NOT NULL)",
)
_IN_QUEUE = "room = ? AND queue = ?"
_ONE = f"{_IN_QUEUE} AND state = ? AND seq = ?"


class Task(NamedTuple):
    room: str
    queue: str
    state: str
    seq: int
    envelope: int
    max_attempts: int
    attempts: int = 0
    worker: str = ""  # Of the last attempt, as is the reason that it failed.
    reason: str = ""
    lease: int | None = None
    due_ms: int | None = None


class Tasks:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        query = f"SELECT {', '.join(f'total({state})' for state in STATES)} FROM queues"
        # Of all queues, by state. Kept here, so that a scrape's cost does not grow with them.
        self.totals = dict(zip(STATES, map(int, db.execute(query).fetchall()[0]), strict=True))

    # Reading

    def find(self, room: str, queue: str, state: str, seq: int) -> Task | None:
        return self._first(_ONE, room, queue, state, seq)

    def oldest_waiting(self, room: str, queue: str) -> Task | None:
        return self._first(f"{_IN_QUEUE} AND state = '{WAITING}' ORDER BY seq", room, queue)

    def claimed_by(self, lease_id: int) -> Task | None:
        return self._first("lease = ?", lease_id)

    def due(self, log_time_ms: int, count: int) -> list[Task]:
        query = (
            "SELECT * FROM tasks WHERE due_ms BETWEEN 0 AND ? "
            "ORDER BY due_ms, room, queue, state, seq LIMIT ?"
        )
        return [Task(*row) for row in self._db.execute(query, (log_time_ms, count)).fetchall()]

    def after(self, room: str, queue: str, state: str, seq: int) -> Generator[Task, None, None]:
        query = f"SELECT * FROM tasks WHERE {_IN_QUEUE} AND state = ? AND seq > ? ORDER BY seq"
        with contextlib.closing(self._db.execute(query, (room, queue, state, seq))) as rows:
            yield from (Task(*row) for row in rows)

    def envelope(self, task: Task) -> bytes:
        query = "SELECT envelope FROM task_envelopes WHERE id = ?"
        return bytes(self._db.execute(query, (task.envelope,)).get)

    def waiting(self, room: str, queue: str) -> int:
        query = f"SELECT waiting FROM queues WHERE {_IN_QUEUE}"
        return int(self._db.execute(query, (room, queue)).get or 0)

    def counts(self, room: str, after: str, count: int) -> list[Any]:
        """Each queue's name, and how many of its tasks are in each of STATES."""
        query = (
            f"SELECT queue, {', '.join(STATES)} FROM queues "
            "WHERE room = ? AND queue > ? ORDER BY queue LIMIT ?"
        )
        return self._db.execute(query, (room, after, count)).fetchall()

    def _first(self, where: str, *values: object) -> Task | None:
        rows = self._db.execute(f"SELECT * FROM tasks WHERE {where} LIMIT 1", values).fetchall()
        return Task(*rows[0]) if rows else None

    # For apply

    def add(self, task: Task, envelope: bytes) -> None:
        self._db.execute("INSERT INTO task_envelopes VALUES (NULL, ?)", (envelope,))
        self._insert(task._replace(envelope=self._db.last_insert_rowid()))
        self._db.execute(
            f"INSERT INTO queues (room, queue, {task.state}) VALUES (?, ?, 1) "
            f"ON CONFLICT DO UPDATE SET {task.state} = {task.state} + 1",
            task[:2],
        )
        self.totals[task.state] += 1

    def replace(self, old: Task, new: Task) -> None:
        self._db.execute(f"DELETE FROM tasks WHERE {_ONE}", old[:4])
        self._insert(new)
        if new.state != old.state:
            self.totals[old.state] -= 1
            self.totals[new.state] += 1
            counts = f"{old.state} = {old.state} - 1, {new.state} = {new.state} + 1"
            self._db.execute(f"UPDATE queues SET {counts} WHERE {_IN_QUEUE}", old[:2])

    def start_delays(self, log_time_ms: int) -> None:
        """There are no more of them than commands since the last step of log time."""
        self._db.execute("UPDATE tasks SET due_ms = ? - due_ms WHERE due_ms < 0", (log_time_ms,))

    def remove(self, task: Task) -> None:
        self._db.execute(f"DELETE FROM tasks WHERE {_ONE}", task[:4])
        self._db.execute("DELETE FROM task_envelopes WHERE id = ?", (task.envelope,))
        self.totals[task.state] -= 1
        left = self._db.execute(
            f"UPDATE queues SET {task.state} = {task.state} - 1 WHERE {_IN_QUEUE} "
            f"RETURNING {' + '.join(STATES)}",
            task[:2],
        ).get
        if not left:
            self._db.execute(f"DELETE FROM queues WHERE {_IN_QUEUE}", task[:2])

    def _insert(self, task: Task) -> None:
        self._db.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", task)
