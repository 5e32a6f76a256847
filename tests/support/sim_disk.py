"""A real folder whose background jobs, failures and power cuts the simulation controls."""

import sqlite3
from collections import deque
from dataclasses import dataclass
from functools import partial

from raftcast.cluster.storage.disk import LOCK_FILE, Folder, Lane

JOB_SECONDS = 0.0003


class Crash(BaseException):
    """The process dies here."""


@dataclass(eq=False)
class File:
    synced: bytes | None = b""  # None: SQLite looks after it.
    last: bytes = b""  # Its content when it lost its name.


class Medium:
    """What has reached the disk itself. It outlives the processes that use it."""

    def __init__(self):
        self.files, self.synced_names = {}, {}

    def write_back(self):
        """Time passes, and all that was written becomes durable."""
        self.files, self.synced_names = {}, {}


class SimDisk(Folder):
    def __init__(self, path, now, medium, is_old=False):
        super().__init__(path)
        self._now, self._medium, self._connections = now, medium, []
        for name in set(self.names()) - medium.files.keys():  # From before the simulation looked.
            synced = None if ".db" in name else self.read(name)
            medium.files[name] = medium.synced_names[name] = File(synced)
        self.jobs = {lane: deque() for lane in Lane}
        self.stalled, self._is_old = set(), is_old
        self.job_seconds = JOB_SECONDS
        self.before_step = lambda step, name: None

    def fail_after(self, steps, error):
        remaining = iter(range(steps))

        def burn(step, name):
            if next(remaining, None) is None:
                raise error

        self.before_step = burn

    def crash_after(self, steps):
        self.fail_after(steps, Crash())

    def run(self, lane, job, done):
        # By name, since a node of the last release has lanes of its own.
        self.jobs[Lane[lane.name]].append((self._now() + self.job_seconds, job, done))

    def write(self, name, offset, data):
        self._medium.files.setdefault(name, File())
        try:
            self.before_step("write", name)
        except OSError:
            super().write(name, offset, data[: len(data.rstrip(b"\0")) // 2])
            raise
        super().write(name, offset, data)

    def sync(self, name):
        self.before_step("sync", name)
        self._descriptor(name)
        self._medium.files.setdefault(name, File()).synced = self.read(name)

    def sync_names(self):
        self.before_step("sync_names", "")
        files = self._medium.files
        self._medium.synced_names = {n: files.setdefault(n, File(None)) for n in self.names()}

    def rename(self, old, new):
        self.before_step("rename", new)
        files = self._medium.files
        file = files.setdefault(old, File(None))
        if new.endswith(".db") and file.synced == self.read(old):
            file.synced = None
        self._unname(new)
        self._unname(old)
        files[new] = file
        super().rename(old, new)

    def remove(self, name):
        self.before_step("remove", name)
        self._unname(name)
        super().remove(name)

    def connect(self, name, *vfs):
        self.before_step("connect", name)
        if self._is_old:
            db = sqlite3.connect(self.path / name, isolation_level=None)
        else:
            db = super().connect(name, *vfs)
        self._connections.append(db)
        db.execute("PRAGMA synchronous=OFF")  # What survives is decided here, not by the real disk.
        db.set_authorizer(partial(self._note_synchronous, name))
        return db

    def halt(self, power_cut, rng):
        """Leave the files as a kill, or a power cut, would."""
        image = {name: self.read(name) for name in self.names() if name != LOCK_FILE}
        for connection in self._connections:
            connection.close()
        self.close()
        if power_cut:
            image = self._survivors(image, rng)
            self._medium.write_back()
        else:
            for name in image:
                self._medium.files.setdefault(name, File(None))
        for name in self.names():
            (self.path / name).unlink()
        for name, data in image.items():
            (self.path / name).write_bytes(data)

    def _note_synchronous(self, name, action, pragma, value, *_):
        if (action, pragma) != (sqlite3.SQLITE_PRAGMA, "synchronous"):
            return sqlite3.SQLITE_OK
        if value == "OFF":  # Its checkpoints will sync nothing.
            self._medium.files.setdefault(name, File()).synced = b""
        return sqlite3.SQLITE_IGNORE

    def _unname(self, name):
        if (file := self._medium.files.pop(name, None)) and (self.path / name).exists():
            file.last = self.read(name)

    def _survivors(self, image, rng):
        """Each name that changed since the folder was synced shows its old file or its new one."""
        files, synced_names, survivors = self._medium.files, self._medium.synced_names, {}
        for name in sorted((image.keys() | synced_names.keys()) - {LOCK_FILE}):
            now = files.setdefault(name, File(None)) if name in image else None
            file, share = rng.choice([now, synced_names.get(name)]), rng.random()
            if file and not name.endswith("-shm"):
                data = image[name] if file is now else file.last
                survivors[name] = _torn(name, data, file.synced, max(0, 2 * share - 1))
        return survivors


def _torn(name, data, synced, share):
    """The content, with that share of the unsynced bytes."""
    if name.endswith("-wal"):
        return data[: int(share * len(data))]
    if synced is None or synced == data:  # Only checkpoints write a database, and they sync it.
        return data
    pairs = enumerate(zip(data, synced, strict=False))
    same = next((n for n, (new, old) in pairs if new != old), len(synced))
    torn_at = same + int(share * max(0, len(data.rstrip(b"\0")) - same))
    return data[:torn_at] + synced[torn_at:]
