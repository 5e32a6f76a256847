"""Leases: what an identity keeps for only as long as it goes on renewing.

A lease never ends early. Log time may be behind when a renewal is applied, so the lease's time
starts at the next step of it. A new leader starts every lease afresh, since nobody could renew
while there was none.

A lease is live, then lost, then gone. A lost one can do nothing more. It goes at once, and its lock
and keys with it, unless a postponed write is pinning it, or apply has done enough for one entry.
Identities then take turns, so that a fleet's death does not keep another's lock from passing on.
"""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import Conflict, Forbidden, LimitExceeded
from raftcast.core.names import quoted
from raftcast.core.sql import Sql
from raftcast.leases.locks import Locks
from raftcast.state.operation import Context, Subject
from raftcast.state.settings import Settings

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS leases (
        id INTEGER PRIMARY KEY,
        holder TEXT NOT NULL,
        ttl_ms INTEGER NOT NULL,
        expires_ms INTEGER NOT NULL,  -- In log time. 0: it is lost. Negative: it has yet to start.
        unix_offset_ms INTEGER NOT NULL,  -- Wall time less log time, when it was last renewed.
        lock TEXT,  -- The one that it holds, or waits for.
        pins INTEGER NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS leases_by_expiry ON leases (expires_ms)",
    "CREATE INDEX IF NOT EXISTS lost_leases ON leases (holder) WHERE expires_ms = 0 AND pins = 0",
    "CREATE INDEX IF NOT EXISTS leases_by_lock ON leases (lock) WHERE lock NOTNULL",
    "CREATE TABLE IF NOT EXISTS lease_state (id INTEGER PRIMARY KEY, last_id, term_started_ms)",
)
_LISTED = "id IN (SELECT value FROM json_each(?))"
# For each step of log time. Each takes about 50 ms, and a lease that is left over only ends later.
_STEP_LEASES = 20_000
_ENDING_ROWS = 10_000
_ROWS_PER_LEASE = 10


class Lease(NamedTuple):
    id: int
    holder: str
    ttl_ms: int
    expires_ms: int
    unix_offset_ms: int
    lock: str | None
    pins: int

    @property
    def is_lost(self) -> bool:
        return self.expires_ms == 0


def _unstarted(context: Context) -> int:
    """An expiry that sorts by when it was renewed, so that later renewals never keep it waiting."""
    return context.log_time_ms - limits.MAX_NUMBER


def topic_of(lease_id: int) -> Hashable:
    return "lease", lease_id


class Leases(Subject):
    def __init__(self, wake: Callable[[Hashable], None]) -> None:
        self._wake = wake
        # Each lets go of what a lease had, and returns the rows that this took.
        self.on_end: list[Callable[[Lease], int]] = []
        self._changed: list[int] = []

    def open(self, db: Sql, _settings: Settings, log_time_ms: int) -> None:
        self._db, self._log_time_ms, self._allowance = db, log_time_ms, _ENDING_ROWS
        for statement in _SCHEMA:
            db.execute(statement)
        self.locks = Locks(db)
        saved = db.execute("SELECT last_id, term_started_ms FROM lease_state").fetchall()
        self._saved = saved[0] if saved else (0, 0)
        self.last_id: int = self._saved[0]
        self._term_started_ms: int | None = self._saved[1]  # None until its first step of time.
        counts = db.execute("SELECT holder, count(*) FROM leases GROUP BY holder").fetchall()
        self._held = Counter[str](dict(counts))
        self.count = self._held.total()

    # Reading

    def find(self, lease_id: int) -> Lease | None:
        rows = self._db.execute("SELECT * FROM leases WHERE id = ?", (lease_id,)).fetchall()
        return Lease(*rows[0]) if rows else None

    def require_live(self, lease_id: int, holder: str, what: str = "lease") -> Lease:
        if (lease := self.find(lease_id)) is None or lease.is_lost:
            why = "has been lost or released" if lease_id <= self.last_id else "was never given out"
            raise Conflict(f"{what} {lease_id} {why}")
        if lease.holder != holder:
            raise Forbidden(f"{what} {lease_id} does not belong to {holder}")
        return lease

    def require_fence(self, fence: int, holder: str) -> None:
        name = self.require_live(fence, holder, "the lock with fence").lock
        if name is None:
            raise Conflict(f"{fence} is a lease without a lock, and no fence")
        if (lock := self.locks.find(name)) is None or lock.lease != fence:
            raise Conflict(f"lease {fence} is still waiting for the lock {quoted(name)}")

    def require_room_for(self, holder: str) -> None:
        if self._held[holder] >= limits.MAX_LEASES:
            raise LimitExceeded(
                f"an identity is limited to {limits.MAX_LEASES:,} leases, locks and claims"
            )
        if self.count >= limits.MAX_CLUSTER_LEASES:
            raise LimitExceeded(f"a cluster is limited to {limits.MAX_CLUSTER_LEASES:,} leases")

    def unix_ms(self, lease: Lease) -> int:
        """The time now, for what happens to a lease without a command."""
        return self._log_time_ms + lease.unix_offset_ms

    # For apply

    def grant(self, ttl_ms: int, context: Context, lock: str | None = None) -> int:
        command, self.last_id = context.command, self.last_id + 1
        offset = command.time_ms - context.log_time_ms
        row = self.last_id, command.author, ttl_ms, _unstarted(context), offset, lock
        self._db.execute("INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, 0)", row)
        self._held[command.author] += 1
        self.count += 1
        if lock is not None:
            self.locks.join(lock, self.last_id, command.author, command.time_ms)
        return self.last_id

    def renew(self, lease_ids: Sequence[int], context: Context) -> list[int]:
        """Return those that are lost."""
        command = context.command
        offset = command.time_ms - context.log_time_ms
        renewed = self._db.execute(
            "UPDATE leases SET expires_ms = ?, unix_offset_ms = ? "
            f"WHERE {_LISTED} AND holder = ? AND expires_ms != 0 RETURNING id",
            (_unstarted(context), offset, json.dumps(lease_ids), command.author),
        ).fetchall()
        return sorted(set(lease_ids).difference(lease_id for (lease_id,) in renewed))

    def end(self, lease: Lease) -> None:
        if lease.pins or self._allowance <= 0:
            self._db.execute("UPDATE leases SET expires_ms = 0 WHERE id = ?", (lease.id,))
        else:
            self._allowance -= _ROWS_PER_LEASE + sum(let_go(lease) for let_go in self.on_end)
            self._forget(lease)
            if lease.lock is not None and (next_id := self._pass_on(lease.lock, lease.id)):
                self._changed.append(next_id)
        if lease.lock is not None:
            self._changed.append(lease.id)

    def _forget(self, lease: Lease) -> None:
        self._db.execute("DELETE FROM leases WHERE id = ?", (lease.id,))
        self.count -= 1
        self._held[lease.holder] -= 1
        if not self._held[lease.holder]:
            del self._held[lease.holder]

    def pin(self, lease_id: int, change: int) -> None:
        """A write that has started cannot be refused, so the lock must not pass on before it."""
        self._db.execute("UPDATE leases SET pins = pins + ? WHERE id = ?", (change, lease_id))

    def _pass_on(self, name: str, ended_id: int) -> int | None:
        """Return the lease that holds the lock now, if that has changed."""
        query = "SELECT * FROM leases WHERE lock = ? ORDER BY id LIMIT 1"
        for row in self._db.execute(query, (name,)).fetchall():
            if (first := Lease(*row)).id < ended_id:
                self.locks.remove_waiter(name)
                return None
            self.locks.hand_to(name, first.id, first.holder, self.unix_ms(first))
            return first.id
        self.locks.free(name)
        return None

    def on_new_leader(self) -> None:
        if self.count:
            self._term_started_ms = None

    def pass_time(self, log_time_ms: int) -> None:
        self._log_time_ms = now = log_time_ms
        if self._term_started_ms is None:
            self._term_started_ms = now
        if not self.count:
            return
        update = (
            "UPDATE leases SET expires_ms = {} WHERE id IN "
            f"(SELECT id FROM leases WHERE {{}} ORDER BY expires_ms, id LIMIT {_STEP_LEASES})"
        )
        self._db.execute(update.format("? + ttl_ms", "expires_ms < 0"), (now,))
        afresh_or_lost = "iif(?2 + ttl_ms > ?1, ?2 + ttl_ms, 0)"
        self._db.execute(
            update.format(afresh_or_lost, "expires_ms BETWEEN 1 AND ?1"),
            (now, self._term_started_ms),
        )
        holder = ""
        while self._allowance > 0 and (lease := self._next_lost(holder) or self._next_lost("")):
            holder = lease.holder
            self.end(lease)

    def _next_lost(self, after_holder: str) -> Lease | None:
        query = (
            "SELECT * FROM leases INDEXED BY lost_leases "
            "WHERE expires_ms = 0 AND pins = 0 AND holder > ? ORDER BY holder, id LIMIT 1"
        )
        rows = self._db.execute(query, (after_holder,)).fetchall()
        return Lease(*rows[0]) if rows else None

    def end_entry(self) -> None:
        self._allowance = _ENDING_ROWS

    def flush(self) -> None:
        if (state := (self.last_id, self._term_started_ms)) != self._saved:
            self._db.execute("REPLACE INTO lease_state VALUES (1, ?, ?)", state)
            self._saved = state

    def announce(self) -> None:
        for lease_id in self._changed:
            self._wake(topic_of(lease_id))
        self._changed.clear()
