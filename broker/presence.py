"""Who is connected to which node. It travels through the log, and never affects delivery.

A node reports its changes in a numbered series that starts with its whole list, and reports at
least every two seconds while it has connections. If a report goes missing it starts a new series.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from raftcast.cluster.proposals import Done, Outcomes
from raftcast.core.clock import Clock
from raftcast.core.errors import Conflict, RaftcastError
from raftcast.core.sql import Sql
from raftcast.protos.log_pb2 import Command, PresenceReport

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS presence_series (
        node TEXT PRIMARY KEY,
        series BLOB,
        number INTEGER,
        log_time_ms INTEGER,
        unix_ms INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE IF NOT EXISTS presence (
        identity TEXT NOT NULL, node TEXT NOT NULL, PRIMARY KEY (identity, node)
    ) WITHOUT ROWID""",
    # Only for those that a room has known.
    "CREATE TABLE IF NOT EXISTS last_seen (identity TEXT PRIMARY KEY, unix_ms) WITHOUT ROWID",
)
_NOTE_SEEN = (
    "INSERT INTO last_seen SELECT identity, unix_ms "
    "FROM presence JOIN presence_series USING (node) WHERE {} AND unix_ms "
    "AND EXISTS (SELECT 1 FROM members WHERE identity = presence.identity) "
    "ON CONFLICT DO UPDATE SET unix_ms = max(unix_ms, excluded.unix_ms)"
)

_REPORT_SECONDS = 2.0
# With an election, during which log time stops, a dead node is forgotten within 10 s.
_LEASE_MS = 6000
_REPORT_NAMES = 1000


class Presence:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)

    def require_next(self, report: PresenceReport) -> None:
        query = "SELECT series, number FROM presence_series WHERE node = ?"
        last = self._db.execute(query, (report.node,)).fetchall()
        if report.number and last != [(report.series, report.number - 1)]:
            raise Conflict("a presence report is out of order")

    def record(self, report: PresenceReport, unix_ms: int, log_time_ms: int) -> None:
        db, node = self._db, report.node
        if report.number == 0:
            db.execute(_NOTE_SEEN.format("node = ?"), (node,))
            db.execute("DELETE FROM presence WHERE node = ?", (node,))
        series = node, report.series, report.number, log_time_ms, unix_ms
        db.execute("REPLACE INTO presence_series VALUES (?, ?, ?, ?, ?)", series)
        db.executemany("REPLACE INTO presence VALUES (?, ?)", [(i, node) for i in report.online])
        gone, where = [(identity, node) for identity in report.offline], "identity = ? AND node = ?"
        db.executemany(_NOTE_SEEN.format(where), gone)
        db.executemany(f"DELETE FROM presence WHERE {where}", gone)

    def last_seen(self, identity: str) -> int | None:
        """If its node has died, that node's last report says."""
        query = (
            "SELECT max(unix_ms) FROM (SELECT unix_ms FROM last_seen WHERE identity = ?1 UNION ALL "
            "SELECT unix_ms FROM presence JOIN presence_series USING (node) WHERE identity = ?1)"
        )
        unix_ms: int | None = self._db.execute(query, (identity,)).get
        return unix_ms

    def is_online(self, identity: str, log_time_ms: int) -> bool:
        query = (
            "SELECT 1 FROM presence JOIN presence_series USING (node) "
            "WHERE identity = ? AND log_time_ms > ?"
        )
        return bool(self._db.execute(query, (identity, log_time_ms - _LEASE_MS)).fetchall())


class PresenceReporter:
    def __init__(
        self,
        node: str,
        propose: Callable[[Sequence[bytes], Done], None],
        clock: Clock,
        rng: random.Random,
    ) -> None:
        self._node, self._propose, self._clock, self._rng = node, propose, clock, rng
        self._connections = Counter[str]()
        self._series: bytes | None = None
        self._number = 0
        clock.call_later(_REPORT_SECONDS, self._renew)

    def connected(self, identity: str) -> None:
        self._connections[identity] += 1
        if self._series is None:
            self._start_series()
        elif self._connections[identity] == 1:
            self._report(online=[identity])

    def disconnected(self, identity: str) -> None:
        self._connections[identity] -= 1
        if not self._connections[identity]:
            del self._connections[identity]
            self._report(offline=[identity])

    def _renew(self) -> None:
        self._clock.call_later(_REPORT_SECONDS, self._renew)
        if self._connections and self._series is None:
            self._start_series()
        elif self._connections:
            self._report()

    def _start_series(self) -> None:
        self._series, self._number = self._rng.randbytes(8), 0
        names = list(self._connections)
        for start in range(0, len(names), _REPORT_NAMES):
            self._report(online=names[start : start + _REPORT_NAMES])

    def _report(self, online: Sequence[str] = (), offline: Sequence[str] = ()) -> None:
        if (series := self._series) is None:
            return
        report = PresenceReport(
            node=self._node, series=series, number=self._number, online=online, offline=offline
        )
        self._number += 1
        command = Command(presence=report, time_ms=self._clock.unix_ms())
        try:
            self._propose([command.SerializeToString()], partial(self._done, series))
        except RaftcastError as error:
            self._done(series, error)

    def _done(self, series: bytes, result: Outcomes | RaftcastError) -> None:
        failed = isinstance(result, RaftcastError) or isinstance(result[0], RaftcastError)
        if failed and series == self._series:
            self._series = None
