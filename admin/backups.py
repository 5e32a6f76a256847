"""Streams a backup: a copy of the state, made while apply goes on, and read a part at a time.

Each page is checked as it leaves the state, and again as it leaves the copy.
"""

import hashlib
import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from raftcast.cluster.replica import Replica
from raftcast.cluster.storage.data_folder import TRANSFER_PREFIX
from raftcast.cluster.storage.disk import Disk, Lane
from raftcast.cluster.storage.journal import ORIGIN
from raftcast.cluster.storage.page_checksums import PAGE_SIZE, PageChecksums
from raftcast.cluster.storage.state_copy import Pages, StateCopy, space_for_copy
from raftcast.core.backup_file import Header
from raftcast.core.clock import Clock
from raftcast.core.errors import Conflict, DamagedError, Unavailable
from raftcast.core.limits import MIB
from raftcast.delivery.subscription import Cursor, Reading
from raftcast.protos.cluster_pb2 import BackupPart

log = logging.getLogger(__name__)

_COPY = f"{TRANSFER_PREFIX}backup"
_PART_BYTES = 1 * MIB
_KEEPALIVE_SECONDS = 1.0
# A client that has stopped reading must not keep the copy, and block the next backup, for ever.
_STALL_SECONDS = 60.0


@dataclass
class Backups:
    """A node makes one at a time."""

    replica: Replica
    disk: Disk
    clock: Clock
    wake: Callable[[Hashable], None]
    current: "BackupCursor | None" = None


class BackupCursor(Cursor):
    """It holds one part, and fetches the next when that has been taken."""

    kind = "backup"

    def __init__(self, backups: Backups, client_format: int) -> None:
        self._backups, self._client_format = backups, client_format
        self._own, store = backups.replica.membership.identity, backups.replica.store
        if backups.current:
            raise Conflict(f"{self._own.node} is already sending a backup")
        if not backups.replica.repair.has_state:
            raise Unavailable(backups.replica.repair.explain())
        if store.applied == ORIGIN:
            raise Unavailable("this node holds no data")
        if (free := backups.disk.free_bytes()) < (needed := space_for_copy(store)):
            raise Unavailable(
                f"a backup needs {needed // MIB:,} MiB in this node's data folder, "
                f"and {free // MIB:,} MiB are free"
            )
        self._part: bytes | None = b""  # An empty one is a keepalive.
        self._digest, self._offset, self._is_last = hashlib.sha256(), 0, False
        self._checksums, self._failure = PageChecksums(), ""
        self._read_at, self._time_ms = backups.clock.now(), backups.clock.unix_ms()

    def attach(self) -> None:
        self._backups.current = self
        self._copy = StateCopy(store := self._backups.replica.store, self._backups.disk)
        self._copy.start(store.applied.number, self._copy_more)
        self._backups.clock.call_later(_KEEPALIVE_SECONDS, self._on_timer)

    def detach(self) -> None:
        if self._is_current:
            self._backups.current, disk = None, self._backups.disk
            self._copy.close()
            # The lane keeps its order: this follows the copy, and comes before the next one.
            disk.run(Lane.BULK, lambda: disk.remove(_COPY), lambda _: None)

    def has_more(self) -> bool:
        return self._part is not None

    def read(self) -> Reading | None:
        if self._part is None:
            return None
        if self._failure:
            raise Unavailable(self._failure)
        data, self._part, self._read_at = self._part, None, self._backups.clock.now()
        if data and not self._is_last:
            self._backups.disk.run(Lane.BULK, self._read_copy, self._on_read)
        return Reading([BackupPart(data=data).SerializeToString()], 0, len(data), self._is_last)

    def keepalive(self) -> bytes:
        return BackupPart().SerializeToString()

    @property
    def _is_current(self) -> bool:
        return self._backups.current is self

    def _on_timer(self) -> None:
        if self._part is None:
            self._offer(b"")
        elif self._backups.clock.now() - self._read_at > _STALL_SECONDS:
            self._fail(f"the backup stood still for {_STALL_SECONDS:g} s")
        if self._is_current:
            self._backups.clock.call_later(_KEEPALIVE_SECONDS, self._on_timer)

    def _copy_more(self) -> None:
        if self._is_current:
            self._copy.read(_PART_BYTES, self._write_copy)

    def _write_copy(self, pages: Pages | None) -> None:
        disk = self._backups.disk
        if pages is None:
            self._fail("this node's state was damaged or replaced during the backup")
        elif self._is_current:
            disk.run(
                Lane.BULK,
                lambda: self._checksums.write_pages(disk, _COPY, pages.numbers, pages.data),
                lambda _: self._on_copied(pages) if pages.digest else self._copy_more(),
            )

    def _on_copied(self, last: Pages) -> None:
        if self._is_current:
            assert self._checksums.digest() == last.digest, "the copy is the last checkpoint"
            own, size = self._own, len(self._checksums) * PAGE_SIZE
            header = Header(own.cluster_id, own.node, last.position.number, self._time_ms, size)
            self._digest.update(head := header.encode(self._client_format))
            self._offer(head)

    def _read_copy(self) -> bytes | None:
        first = self._offset // PAGE_SIZE
        numbers = range(first, min(first + _PART_BYTES // PAGE_SIZE, len(self._checksums)))
        try:
            data = self._checksums.read_pages(self._backups.disk, _COPY, numbers)
        except DamagedError:
            return None
        self._digest.update(data)
        return data

    def _on_read(self, data: bytes | None) -> None:
        if data is None:
            self._fail("this node's disk damaged the backup's copy of the state")
        else:
            self._offset, self._is_last = self._offset + len(data), not data
            self._offer(data or self._digest.digest())

    def _fail(self, reason: str) -> None:
        log.warning("%s", reason)
        self._failure = reason
        self.detach()
        self._offer(b"")

    def _offer(self, part: bytes) -> None:
        self._part = part
        self._backups.wake(self)
