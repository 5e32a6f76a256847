"""A node's files, and the threads on which it waits for them."""

import enum
import errno
import os
import queue
import shutil
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import apsw

from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.replacing import sync_file, sync_folder

T = TypeVar("T")

LOCK_FILE = "lock"
# It keeps other processes out, and the WAL's index in memory, where no disk can damage it.
PLAIN_VFS = "unix-excl"
_DATABASE_BUSY_MS = 1000


class Lane(enum.Enum):
    """Jobs in one lane run in order. Copying a database must not hold up a commit."""

    JOURNAL = enum.auto()
    BULK = enum.auto()


class Files(Protocol):
    """Only what has been synced, or renamed, survives a power cut."""

    def names(self) -> list[str]: ...
    def read(self, name: str, offset: int = 0, size: int = -1) -> bytes: ...
    def write(self, name: str, offset: int, data: bytes) -> None: ...
    def sync(self, name: str) -> None: ...
    def sync_names(self) -> None: ...
    def rename(self, old: str, new: str) -> None: ...
    def remove(self, name: str) -> None: ...
    def connect(self, name: str, vfs: str = PLAIN_VFS) -> apsw.Connection: ...
    def size(self, name: str) -> int: ...
    def free_bytes(self) -> int: ...


class Disk(Files, Protocol):
    def run(self, lane: Lane, job: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run `job` off the node's thread, then `done` on it. An error in either is fatal."""


def replace_file(disk: Files, name: str, data: bytes) -> None:
    """Atomic and durable."""
    draft = f"{name}.tmp"
    disk.remove(draft)
    disk.write(draft, 0, data)
    disk.sync(draft)
    disk.rename(draft, name)


def read_or_damage(disk: Files, name: str, offset: int, size: int) -> bytes:
    """A bad sector can be mended like a wrong byte, where stopping would only meet it again."""
    try:
        return disk.read(name, offset, size)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        raise DamagedError(f"{name} cannot be read ({error.strerror})") from None


class Folder:
    """Files in a real folder that this process alone uses."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._descriptors: dict[str, int] = {}
        import fcntl  # Windows has none, and the command loads this module there too.

        try:
            fcntl.flock(self._descriptor(LOCK_FILE), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise FatalError(f"the data folder {path} is in use by another process") from None

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path))

    def read(self, name: str, offset: int = 0, size: int = -1) -> bytes:
        if (descriptor := self._descriptors.get(name)) is not None:
            # Closing a second descriptor would drop SQLite's locks.
            return os.pread(descriptor, os.fstat(descriptor).st_size if size < 0 else size, offset)
        with (self.path / name).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def write(self, name: str, offset: int, data: bytes) -> None:
        descriptor, written = self._descriptor(name), 0
        while written < len(data):  # A full disk gives a short write first, then the error.
            written += os.pwrite(descriptor, data[written:], offset + written)

    def sync(self, name: str) -> None:
        sync_file(self._descriptor(name))

    def sync_names(self) -> None:
        for path in (self.path, self.path.parent):  # The folder itself may be new.
            if os.access(path, os.R_OK):
                sync_folder(path)

    def rename(self, old: str, new: str) -> None:
        self._release(old)
        self._release(new)
        os.replace(self.path / old, self.path / new)
        self.sync_names()

    def remove(self, name: str) -> None:
        self._release(name)
        (self.path / name).unlink(missing_ok=True)

    def connect(self, name: str, vfs: str = PLAIN_VFS) -> apsw.Connection:
        self._descriptor(name)  # SQLite would create it world-readable.
        db = apsw.Connection(str(self.path / name), vfs=vfs)
        db.set_busy_timeout(_DATABASE_BUSY_MS)
        # Closing must change no file, as the database may be a damaged one.
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        return db

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def close(self) -> None:
        for name in list(self._descriptors):
            self._release(name)

    def _descriptor(self, name: str) -> int:
        if name not in self._descriptors:
            self._descriptors[name] = os.open(self.path / name, os.O_RDWR | os.O_CREAT, 0o600)
        return self._descriptors[name]

    def _release(self, name: str) -> None:
        if name in self._descriptors:
            os.close(self._descriptors.pop(name))


_Jobs = queue.SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None]]]


class ThreadedDisk(Folder):
    """`call_from_thread` runs a callback on the node's thread, and may be called from any other."""

    def __init__(self, path: Path, call_from_thread: Callable[[Callable[[], None]], None]) -> None:
        super().__init__(path)
        self._call_from_thread = call_from_thread
        # The queues stay short: each user of a lane waits for its job before it adds the next.
        self._jobs = {lane: _Jobs() for lane in Lane}
        for lane, jobs in self._jobs.items():
            threading.Thread(target=self._work, args=(jobs,), name=lane.name, daemon=True).start()

    def run(self, lane: Lane, job: Callable[[], T], done: Callable[[T], None]) -> None:
        self._jobs[lane].put((job, done))

    def _work(self, jobs: _Jobs) -> None:
        try:
            while True:
                job, done = jobs.get()
                self._call_from_thread(partial(done, job()))
        except Exception as error:
            self._call_from_thread(partial(_throw, error))


def _throw(error: Exception) -> None:
    raise error
