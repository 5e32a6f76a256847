"""The replicated state: a SQLite database that also records the last entry applied to it.

The journal is the durable record, so a transaction stays open across many entries and a commit
syncs nothing. After a crash the state is simply behind, but never behind the last checkpoint.
Whatever waits for the disk runs on the bulk lane.
"""

import contextlib
import re
import sqlite3
from collections.abc import Callable

from raftcast.cluster.storage.disk import Disk, Files, Lane
from raftcast.cluster.storage.journal import ORIGIN, Position
from raftcast.core.errors import FatalError
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION

# A snapshot arrives as a file with a higher number, so the old one is readable until the switch.
_STATE_FILE = re.compile(r"state-(\d+)\.db")
_CACHE_KIB = 8192

# Brings a database of that earlier format to the current schema, inside the caller's transaction.
Migrate = Callable[[sqlite3.Connection, int], None]


def state_files(disk: Disk) -> list[str]:
    """Oldest first."""
    matches = filter(None, map(_STATE_FILE.fullmatch, disk.names()))
    return [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def remove_database(disk: Files, name: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        disk.remove(name + suffix)


def state_file(index: int) -> str:
    return f"state-{index}.db"


def _connect(disk: Disk, name: str) -> sqlite3.Connection:
    db = disk.connect(name)
    _stored_format(db)
    db.execute("PRAGMA journal_mode=WAL")
    db.execute("PRAGMA synchronous=NORMAL")
    db.execute("PRAGMA checkpoint_fullfsync=ON")
    db.execute("PRAGMA wal_autocheckpoint=0")
    db.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
    # Debian's build would zero all that is pruned, through the WAL, just when space is short.
    db.execute("PRAGMA secure_delete=OFF")
    return db


def _stored_format(db: sqlite3.Connection) -> int:
    ((found,),) = db.execute("PRAGMA user_version").fetchall()
    if found > FORMAT_VERSION:
        raise FatalError(
            f"the state database has format {found} and this release reads up to "
            f"format {FORMAT_VERSION}: upgrade this node"
        )
    return max(int(found), FIRST_FORMAT)  # A new database has 0.


def _open(disk: Disk, name: str, migrate: Migrate) -> sqlite3.Connection:
    """A kill leaves the database in its old format or in the new one, never between."""
    db = _connect(disk, name)
    db.execute("BEGIN")
    db.execute(
        "CREATE TABLE IF NOT EXISTS position AS SELECT "
        f"{ORIGIN.number} AS applied_index, {ORIGIN.term} AS applied_term, 0 AS log_time_ms"
    )
    db.execute(f"CREATE TABLE IF NOT EXISTS active_format AS SELECT {FIRST_FORMAT} AS format")
    if (found := _stored_format(db)) < FORMAT_VERSION:
        migrate(db, found)
        db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
    db.execute("COMMIT")
    # A killed process leaves writes that can be read but are not yet durable.
    _checkpoint(db)
    return db


def _checkpoint(db: sqlite3.Connection) -> bool:
    """Return whether all is durable. A reader in another process can prevent that."""
    ((blocked, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    # The first write to a fresh WAL syncs its header. Doing it here keeps that off the loop.
    db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
    return not blocked


def read_position(db: sqlite3.Connection) -> tuple[Position, int]:
    ((index, term, log_time_ms),) = db.execute("SELECT * FROM position").fetchall()
    return Position(index, term), log_time_ms


class Store:
    active_format: int  # The highest of any entry applied so far.

    def __init__(self, disk: Disk, migrate: Migrate) -> None:
        self._disk, self._migrate = disk, migrate
        *outdated, self._name = state_files(disk) or [state_file(ORIGIN.number)]
        self._use(_open(disk, self._name, migrate))
        disk.sync_names()
        for name in outdated:
            remove_database(disk, name)
        self.before_commit: Callable[[], None] = lambda: None
        self._writing = False
        self._pauses = self._copies = 0
        self._wal_bytes = self._wal_bytes_at_checkpoint = 0

    @property
    def paused(self) -> bool:
        """Nothing may be applied now. Reads go on."""
        return self._pauses > 0

    @property
    def busy(self) -> bool:
        return self._pauses + self._copies > 0

    @property
    def wal_growth_bytes(self) -> int:
        """From the last checkpoint, even one that was blocked, to the last commit."""
        return self._wal_bytes - self._wal_bytes_at_checkpoint

    @property
    def size_bytes(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.db.execute(query).fetchall()[0][0])

    def begin(self) -> None:
        self._check_transaction()
        if not self._writing:
            self.db.execute("BEGIN")
            self._writing = True

    def activate(self, log_format: int) -> None:
        assert log_format > self.active_format, "the active format only rises"
        self.db.execute("UPDATE active_format SET format = ?", (log_format,))
        self.active_format = log_format

    def commit(self) -> None:
        self._check_transaction()
        if self._writing:
            self.before_commit()
            self.db.execute(
                "UPDATE position SET applied_index = ?, applied_term = ?, log_time_ms = ?",
                (*self.applied, self.log_time_ms),
            )
            self.db.execute("COMMIT")
            self._writing = False
            self._wal_bytes = self._disk.size(f"{self._name}-wal")

    def checkpoint(self, done: Callable[[bool], None]) -> None:
        """Make all that has been applied durable. `done` gets whether that succeeded."""
        self.commit()
        self._pauses += 1
        name = self._name

        def job() -> bool:
            with contextlib.closing(_connect(self._disk, name)) as db:
                return _checkpoint(db)

        def finished(durable: bool) -> None:
            self._wal_bytes = self._wal_bytes_at_checkpoint = 0 if durable else self._wal_bytes
            self._pauses -= 1
            done(durable)

        self._disk.run(Lane.BULK, job, finished)

    def copy_to(self, target: str, done: Callable[[Position], None]) -> None:
        """Write a consistent copy, while apply goes on. `done` gets its last entry."""
        self.commit()
        self._copies += 1
        name = self._name

        def job() -> Position:
            with (
                contextlib.closing(_connect(self._disk, name)) as source,
                contextlib.closing(self._disk.connect(target)) as copy,
            ):
                copy.execute("PRAGMA journal_mode=OFF")
                copy.execute("PRAGMA synchronous=OFF")
                source.execute("BEGIN")
                position, _ = read_position(source)
                source.backup(copy)
                return position

        def finished(position: Position) -> None:
            self._copies -= 1
            done(position)

        self._disk.run(Lane.BULK, job, finished)

    def install(self, source: str, position: Position, done: Callable[[], None]) -> None:
        """Durably replace the state with a copy that is ahead of it."""
        self.commit()
        self._pauses += 1
        name = state_file(position.number)

        def job() -> sqlite3.Connection:
            self._disk.sync(source)
            self._disk.rename(source, name)
            return _open(self._disk, name, self._migrate)

        def finished(db: sqlite3.Connection) -> None:
            old_db, old_name = self.db, self._name
            self._name = name
            self._use(db)
            self._wal_bytes = self._wal_bytes_at_checkpoint = 0
            self._pauses -= 1
            done()

            def discard() -> None:
                old_db.close()
                remove_database(self._disk, old_name)

            self._disk.run(Lane.BULK, discard, lambda _: None)

        self._disk.run(Lane.BULK, job, finished)

    def _use(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.applied, self.log_time_ms = read_position(db)
        ((self.active_format,),) = db.execute("SELECT * FROM active_format").fetchall()

    def _check_transaction(self) -> None:
        # SQLite may roll back by itself when a statement fails, even one that only reads.
        if self._writing and not self.db.in_transaction:
            raise FatalError("storage error: SQLite rolled back entries that had been applied")
