"""The replicated state: a SQLite database that also records the last entry applied to it.

The journal is the durable record, so a transaction stays open across many entries and a commit
syncs nothing. After a crash the state is simply behind, but never behind the last checkpoint.
Whatever waits for the disk runs on the bulk lane.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Protocol, TypeVar

from raftcast.cluster.storage.database import (
    Database,
    adopt_database,
    remove_database,
    trust_database,
)
from raftcast.cluster.storage.disk import Disk, Files, Lane
from raftcast.cluster.storage.journal import ORIGIN, Position
from raftcast.cluster.storage.page_checksums import PageChecksums
from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION
from raftcast.core.sql import Sql
from raftcast.protos.log_pb2 import Configuration

T = TypeVar("T")

DAMAGED_STATE_FILE = "damaged-state.db"
# A snapshot arrives as a file with a higher number, so the old one is readable until the switch.
_STATE_FILE = re.compile(r"state-(\d+)\.db")
_PART_OF_STATE = re.compile(r"state-(\d+)\.")
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS position AS SELECT "
    f"{ORIGIN.number} AS applied_index, {ORIGIN.term} AS applied_term, 0 AS log_time_ms",
    f"CREATE TABLE IF NOT EXISTS active_format AS SELECT {FIRST_FORMAT} AS format",
    "CREATE TABLE IF NOT EXISTS digest AS SELECT 0 AS digest",
    "CREATE TABLE IF NOT EXISTS erasure AS SELECT 0 AS requested, 0 AS scrubbed",
    "CREATE TABLE IF NOT EXISTS configuration (encoded BLOB NOT NULL)",
)


class Tables(Protocol):
    """What the database holds beside the log's own position."""

    def migrate(self, db: Sql, from_format: int) -> None:
        """Bring a database to the current schema. This may run on another thread."""

    def open(self, db: Sql, log_time_ms: int) -> None:
        """Use this database from now on: at start-up, and whenever the state is replaced."""

    def flush(self) -> None:
        """Put into the database all that is only in memory. It is about to be committed."""


def state_files(disk: Files) -> list[str]:
    """Oldest first."""
    matches = filter(None, map(_STATE_FILE.fullmatch, disk.names()))
    return [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def state_file(index: int | str) -> str:
    return f"state-{index}.db"


def set_state_aside(disk: Files) -> None:
    """An operator may yet want it, if every other copy is damaged too."""
    *outdated, newest = state_files(disk)
    for name in outdated:
        remove_database(disk, name)
    disk.rename(newest, DAMAGED_STATE_FILE)
    remove_database(disk, newest)
    disk.sync_names()


def accept_damage(disk: Files) -> None:
    """An operator's last resort: take the state as it is, even one that was set aside."""
    name = (state_files(disk) or [state_file(ORIGIN.number)])[-1]
    if DAMAGED_STATE_FILE in disk.names():
        remove_database(disk, name)
        disk.rename(DAMAGED_STATE_FILE, name)
    trust_database(disk, name)


def read_position(db: Sql) -> tuple[Position, int]:
    ((index, term, log_time_ms),) = db.execute("SELECT * FROM position")
    return Position(index, term), log_time_ms


def _stored_format(db: Sql) -> int:
    ((found,),) = db.execute("PRAGMA user_version")
    if found > FORMAT_VERSION:
        raise FatalError(
            f"the state database has format {found} and this release reads up to "
            f"format {FORMAT_VERSION}: upgrade this node"
        )
    return max(int(found), FIRST_FORMAT)  # A new database has 0.


class Store:
    """Raises DamagedError if it cannot be opened. `on_damage` hears of any that is found later."""

    applied: Position
    log_time_ms: int
    active_format: int  # The highest of any entry applied so far.
    digest: int  # Of every outcome so far.
    # The entry of the last redaction, and of the last that this file has been scrubbed after.
    erase_through: int
    scrubbed_through: int
    configuration: Configuration | None  # The last one applied.

    def __init__(self, disk: Disk, tables: Tables) -> None:
        self._disk, self._tables = disk, tables
        self.on_damage: Callable[[], None] = lambda: None
        self.damage: DamagedError | None = None
        self._writing, self._pauses, self._replacements = False, 0, 0
        # Each gets the pages that a checkpoint has changed. For the bulk lane only.
        self.page_listeners: list[set[int]] = []
        self._database: Database | None = None
        try:
            self._use(self._open_newest())
            if self.damage:
                raise self.damage
        except Exception:
            if self._database:
                self._database.close()
            raise

    @property
    def database(self) -> Database:
        assert self._database
        return self._database

    @property
    def checkpointed(self) -> Position:
        return self.database.position

    @property
    def installed_index(self) -> int:
        return int(self.database.name.removeprefix("state-").removesuffix(".db"))

    @property
    def paused(self) -> bool:
        """Nothing may be applied now. Unless it is damaged, reads go on."""
        return self._pauses > 0 or self.damage is not None

    @property
    def is_being_replaced(self) -> bool:
        return self._replacements > 0

    def pause(self) -> Callable[[], None]:
        """Until the result is called."""

        def resume() -> None:
            self._pauses -= 1

        self._pauses += 1
        return resume

    def note_scrubbed(self, index: int) -> None:
        with contextlib.suppress(DamagedError):  # It has been reported.
            if not self.paused:
                self.begin()
                self.db.execute("UPDATE erasure SET scrubbed = ?", (index,))
                self.scrubbed_through = index

    def begin(self) -> None:
        self._check_transaction()
        if not self._writing:
            self.db.execute("BEGIN")
            self._writing = True

    def activate(self, log_format: int) -> None:
        assert log_format > self.active_format, "the active format only rises"
        self.db.execute("UPDATE active_format SET format = ?", (log_format,))
        self.active_format = log_format

    def configure(self, configuration: Configuration) -> None:
        self.db.execute("DELETE FROM configuration")
        self.db.execute(
            "INSERT INTO configuration VALUES (?)", (configuration.SerializeToString(),)
        )
        self.configuration = configuration

    def commit(self) -> None:
        if self.damage:
            return
        self._check_transaction()
        with contextlib.suppress(DamagedError):  # It has been reported.
            if self._writing:
                self._tables.flush()
                self.db.execute(
                    "UPDATE position SET applied_index = ?, applied_term = ?, log_time_ms = ?",
                    (*self.applied, self.log_time_ms),
                )
                self.db.execute("UPDATE digest SET digest = ?", (self.digest,))
                self.database.commit()
                self._writing = False
                self.wal_bytes = self._disk.size(f"{self.database.name}-wal")

    def checkpoint(self, done: Callable[[bool], None]) -> None:
        """Make all that has been applied durable. `done` gets False if the state is lost first."""
        self.commit()
        self._pauses += 1
        position = self.applied

        def job(database: Database) -> bool:
            changed, database.position = database.checkpoint(), position
            for pages in self.page_listeners:
                pages |= changed
            return True

        def finished(is_done: bool | None) -> None:
            self._pauses -= 1
            self.wal_bytes = 0
            done(bool(is_done))

        self.run(job, finished)

    def run(self, job: Callable[[Database], T], done: Callable[[T | None], None]) -> None:
        """On the bulk lane. `done` gets None if the database is damaged, or has been replaced."""
        # Asked now too: by its turn, a damaged one may have been discarded and `damage` cleared.
        database, was_damaged = self.database, self.damage is not None

        def attempt() -> T | DamagedError | None:
            try:
                return None if database.is_closed or was_damaged or self.damage else job(database)
            except DamagedError as damage:
                return damage

        def finished(result: T | DamagedError | None) -> None:
            is_current = database is self.database
            if isinstance(result, DamagedError):
                if is_current:
                    self.report(result)
                result = None
            done(result if is_current and not self.damage else None)

        self._disk.run(Lane.BULK, attempt, finished)

    def report(self, damage: DamagedError) -> None:
        """From now on nothing is read from it or written to it."""
        if not self.damage and self._database:
            self.damage = DamagedError(str(damage))  # Its traceback would keep statements open.
            self._database.refuse_statements(damage)
            self.on_damage()

    def install(
        self, source: str, checksums: PageChecksums, index: int, done: Callable[[bool], None]
    ) -> None:
        """Durably replace the state with a copy that is ahead of it. `done` gets whether it did."""
        self.commit()

        def job() -> Database | None:
            adopt_database(self._disk, source, name := state_file(index), checksums)
            try:
                return self._open(name)
            except DamagedError:
                remove_database(self._disk, name)
                self._disk.sync_names()
                return None

        self._replace(job, done, remove_old=True)

    def discard(self, done: Callable[[], None]) -> None:
        """Replace a damaged state with an empty one."""

        def job() -> Database:
            set_state_aside(self._disk)
            return self._open_newest()

        self._replace(job, lambda _: done(), remove_old=False)

    def _replace(
        self, job: Callable[[], Database | None], done: Callable[[bool], None], remove_old: bool
    ) -> None:
        def finished(database: Database | None) -> None:
            self._pauses -= 1
            self._replacements -= 1
            if database:
                old = self.database
                with contextlib.suppress(DamagedError):  # It has been reported.
                    self._use(database)
                self._disk.run(Lane.BULK, lambda: close(old), lambda _: None)
            done(database is not None)

        def close(old: Database) -> None:
            old.close()
            if remove_old:
                remove_database(self._disk, old.name)
                self._disk.remove(DAMAGED_STATE_FILE)

        self._pauses += 1
        self._replacements += 1
        self._disk.run(Lane.BULK, job, finished)

    def _open_newest(self) -> Database:
        disk, found = self._disk, state_files(self._disk)[-1:]
        parts = filter(None, map(_PART_OF_STATE.match, disk.names()))
        disk.sync_names()  # The newest must be durable before the one that it replaces goes.
        for name in sorted({state_file(part[1]) for part in parts} - set(found)):
            remove_database(disk, name)
        return self._open(found[0] if found else state_file(ORIGIN.number))

    def _open(self, name: str) -> Database:
        """A kill leaves the database in its old format or in the new one, never between."""
        database: Database | None = None

        def on_damage(damage: DamagedError) -> None:
            if database and database is self._database:
                self.report(damage)

        db = (database := Database(self._disk, name, on_damage)).db
        try:
            found = _stored_format(db)
            db.execute("BEGIN")
            for statement in _SCHEMA:
                db.execute(statement)
            if found < FORMAT_VERSION:
                self._tables.migrate(db, found)
                db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
            database.commit()
            database.checkpoint()
        except Exception:
            database.close()
            raise
        return database

    def _use(self, database: Database) -> None:
        self._database, self.db = database, database.db
        self.damage, self._writing, self.wal_bytes = None, False, 0
        self.applied, self.log_time_ms = read_position(self.db)
        database.position = self.applied
        self.active_format = self.db.execute("SELECT * FROM active_format").get
        self.digest = self.db.execute("SELECT * FROM digest").get
        self.erase_through, self.scrubbed_through = self.db.execute("SELECT * FROM erasure").get
        encoded = self.db.execute("SELECT * FROM configuration").get
        self.configuration = Configuration.FromString(encoded) if encoded else None
        self.begin()
        self._tables.open(self.db, self.log_time_ms)
        self.commit()

    def _check_transaction(self) -> None:
        # SQLite may roll back by itself when a statement fails, even one that only reads.
        if self._writing and not self.db.in_transaction:
            raise FatalError("storage error: SQLite rolled back entries that had been applied")
