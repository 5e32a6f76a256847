"""One SQLite database, with its WAL and its pages' checksums.

Between checkpoints its main file does not change, so it can be read and checked page by page.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import apsw

from raftcast.cluster.storage.checked_vfs import CheckedVfs
from raftcast.cluster.storage.disk import Files, read_or_damage
from raftcast.cluster.storage.journal import ORIGIN
from raftcast.cluster.storage.page_checksums import (
    PAGE_SIZE,
    ChecksumFile,
    PageChecksums,
    checksums_file,
    compute_checksums,
)
from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.limits import MIB

_CACHE_KIB = 8192
# The header's field for the application's use counts commits. It is read without any table.
_COMMIT_NUMBER = "application_id"
_COMMIT_NUMBER_OFFSET = 68
_COMMIT_NUMBERS = 2**31
# What SQLite makes of a damaged header or schema, on a connection that checks no pages.
_CORRUPTION = apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ReadOnlyError


def remove_database(disk: Files, name: str) -> None:
    for each in (f"{name}-wal", f"{name}-shm", name, checksums_file(name)):
        disk.remove(each)


def adopt_database(disk: Files, source: str, name: str, checksums: PageChecksums) -> None:
    """Durably give its name to a file that has no WAL."""
    disk.sync(source)
    commit = int.from_bytes(disk.read(source, _COMMIT_NUMBER_OFFSET, 4))
    ChecksumFile(disk, name).rewrite(commit, checksums)
    disk.rename(source, name)


def trust_database(disk: Files, name: str) -> None:
    """Make it count as one that has never had checksums."""
    with _as_damage(), contextlib.closing(disk.connect(name)) as db:
        db.pragma(_COMMIT_NUMBER, 0)
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    disk.remove(checksums_file(name))


def check_structure(db: apsw.Connection) -> None:
    """All that can be checked of a database that came without checksums."""
    with _as_damage():
        ((verdict,),) = db.execute("PRAGMA quick_check(1)").fetchall()
    if verdict != "ok":
        raise DamagedError(f"the state is malformed ({' '.join(str(verdict).split())})")


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (*_CORRUPTION, UnicodeDecodeError) as error:
        raise DamagedError(f"the state is unreadable ({error})") from None


class Database:
    """`db` and `commit` are for the node's thread, and the rest for the bulk lane.

    `on_damage` hears of a bad page that `db` has read.
    """

    def __init__(self, disk: Files, name: str, on_damage: Callable[[DamagedError], None]) -> None:
        self._disk, self.name = disk, name
        self._file = ChecksumFile(disk, name)
        self._uncheckpointed: dict[int, int] = {}  # Where each page is in the WAL.
        self.position = ORIGIN  # The last entry that its main file holds.
        self._commit, self.checkpoints, self.is_closed = 0, 0, False
        with contextlib.ExitStack() as connections, _as_damage():
            self._connections = connections
            self.in_file = self._recover()
            self._vfs = CheckedVfs(PageChecksums(self.in_file.values), on_damage)
            self.db = self._connect(self._vfs.name)
            self.db.pragma("cache_size", -_CACHE_KIB)
            self._connections = connections.pop_all()

    @property
    def size_bytes(self) -> int:
        return len(self._vfs.checksums) * PAGE_SIZE

    @property
    def uncheckpointed_bytes(self) -> int:
        return (len(self._uncheckpointed) + len(self._vfs.uncommitted)) * PAGE_SIZE

    def commit(self) -> None:
        self._commit = (self._commit + 1) % _COMMIT_NUMBERS
        self.db.execute(f"PRAGMA {_COMMIT_NUMBER}={self._commit}", can_cache=False)
        self.db.execute("COMMIT")
        written = self._vfs.on_committed()
        self._file.append(self._commit, self._vfs.checksums, written)
        self._uncheckpointed |= written

    def checkpoint(self) -> set[int]:
        """Make every commit durable, while nothing writes. Return the pages that changed."""
        self._verify_wal()
        self._file.sync()
        with _as_damage():
            self._empty_wal()
        self.checkpoints += 1
        changed, self._uncheckpointed = set(self._uncheckpointed), {}
        for number in changed:
            self.in_file.set(number, self._vfs.checksums.values[number])
        self._file.shorten(self._commit, self.in_file)
        return changed

    def read_pages(self, numbers: Sequence[int]) -> bytes:
        """As of the last checkpoint."""
        return self.in_file.read_pages(self._disk, self.name, numbers)

    def are_checksums_intact(self) -> bool:
        """If their file is not, the next checkpoint writes it again."""
        return self._file.scan()

    def refuse_statements(self, damage: DamagedError) -> None:
        """SQLite may have rolled back at the error, so not even its cache can be trusted."""

        def refuse(*_statement: Any) -> NoReturn:
            raise DamagedError(str(damage))

        if not self.is_closed:
            self.db.exec_trace = refuse

    def close(self) -> None:
        self.is_closed = True
        with contextlib.suppress(DamagedError):  # Closing rolls back, which may read a bad page.
            self._connections.close()

    def _connect(self, *vfs: str) -> apsw.Connection:
        db = self._disk.connect(self.name, *vfs)
        self._connections.callback(db.close, True)
        db.execute("PRAGMA synchronous=NORMAL")
        db.execute("PRAGMA checkpoint_fullfsync=ON")
        db.execute("PRAGMA temp_store=MEMORY")  # No folder but the node's own may be writable.
        db.wal_autocheckpoint(0)
        return db

    def _connect_plainly(self) -> None:
        self._plain = self._connect()
        self._plain.pragma("journal_mode", "WAL")
        self._commit = self._plain.pragma(_COMMIT_NUMBER)

    def _recover(self) -> PageChecksums:
        """A killed process leaves commits that can be read, but are not yet durable."""
        self._connect_plainly()
        if self._file.exists():
            checksums = self._file.load(self._commit) or self._load_without_wal()
            self._file.sync()
            self._empty_wal()
        else:
            if self._commit:  # Only a new database has none, and one of format 1.
                raise DamagedError(f"the checksums of {self.name} are missing")
            self._empty_wal()
            check_structure(self._plain)
            checksums = compute_checksums(self._disk, self.name)
        if self._disk.size(self.name) < len(checksums) * PAGE_SIZE:
            raise DamagedError(f"{self.name} has been cut short")
        self._file.rewrite(self._commit, checksums)
        return checksums

    def _load_without_wal(self) -> PageChecksums:
        """The WAL is ahead of the checksums, so no checkpoint has begun. The journal has it all."""
        self._connections.close()
        self._disk.remove(f"{self.name}-wal")
        self._connect_plainly()
        if checksums := self._file.load(self._commit):
            return checksums
        raise DamagedError(f"{self.name} does not match its checksums")

    def _verify_wal(self) -> None:
        """While its damage can still be mended from the journal."""
        start, data = 0, memoryview(b"")
        for offset, number in sorted((at, number) for number, at in self._uncheckpointed.items()):
            if offset + PAGE_SIZE > start + len(data):
                start = offset
                data = memoryview(read_or_damage(self._disk, f"{self.name}-wal", start, MIB))
            self._vfs.checksums.verify(number, data[offset - start : offset - start + PAGE_SIZE])

    def _empty_wal(self) -> None:
        ((_, frames, copied),) = self._plain.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if copied != frames:
            raise FatalError(f"storage error: a reader of {self.name} holds up its checkpoint")
        # Or a power cut could bring back the first few of its frames, and undo the later ones.
        self._disk.sync(f"{self.name}-wal")
