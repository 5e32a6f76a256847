"""A real folder whose background jobs, failures and power cuts the simulation controls."""

import contextlib
from collections import deque

from raftcast.cluster.disk import LOCK_FILE, Folder, Lane

JOB_SECONDS = 0.0003


class Crash(BaseException):
    """The process dies here."""


class SimDisk(Folder):
    def __init__(self, path, now, synced):
        """`synced` maps each file written through this interface to its durable content."""
        super().__init__(path)
        self._now, self._synced, self._connections = now, synced, []
        self.jobs = {lane: deque() for lane in Lane}
        self.stalled = set()
        self.job_seconds = JOB_SECONDS
        self.before_step = lambda step, name: None

    def crash_after(self, steps):
        remaining = iter(range(steps))

        def burn(step, name):
            if next(remaining, None) is None:
                raise Crash(f"{step} {name}")

        self.before_step = burn

    def run(self, lane, job, done):
        self.jobs[lane].append((self._now() + self.job_seconds, job, done))

    def write(self, name, offset, data):
        self.before_step("write", name)
        self._synced.setdefault(name, None)
        super().write(name, offset, data)

    def sync(self, name):
        self.before_step("sync", name)
        self._synced[name] = self.read(name)

    def sync_names(self):
        pass

    def rename(self, old, new):
        self.before_step("rename", new)
        super().rename(old, new)
        self._synced.pop(new, None)
        if old in self._synced:
            durable = self._synced.pop(old)
            if not new.endswith(".db") or durable != self.read(new):
                self._synced[new] = durable

    def remove(self, name):
        self.before_step("remove", name)
        self._synced.pop(name, None)
        super().remove(name)

    def connect(self, name):
        self.before_step("connect", name)
        self._connections.append(super().connect(name))
        return self._connections[-1]

    def halt(self, power_cut, rng):
        """Leave the files as a kill, or a power cut, would."""
        image = {name: self.read(name) for name in self.names() if name != LOCK_FILE}
        for connection in self._connections:
            connection.close()
        self.close()
        for name in self.names():
            (self.path / name).unlink()
        for name, data in image.items():
            with contextlib.suppress(FileNotFoundError):
                (self.path / name).write_bytes(
                    self._survivor(name, data, rng) if power_cut else data
                )

    def _survivor(self, name, data, rng):
        # Only checkpoints write to a database's main file, and SQLite syncs those.
        if name.endswith(("-wal", "-shm")):
            raise FileNotFoundError(name)
        durable = self._synced.get(name, data) or b""
        if data == durable or rng.random() < 0.5:
            return durable
        # Torn: the unsynced bytes reached the disk only up to some point.
        same = next(
            (n for n, (a, b) in enumerate(zip(data, durable, strict=False)) if a != b), len(durable)
        )
        torn_at = rng.randint(same, max(same, len(data.rstrip(b"\0"))))
        return data[:torn_at] + durable[torn_at:]
