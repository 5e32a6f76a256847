"""Rids a node's files of what has been deleted from its rows, after a redaction.

The state is copied with its unused bytes zeroed, while apply goes on. Apply pauses only for the
last pages, and the copy then takes the state's place as a snapshot would. Last, the journal is
trimmed past the redaction. The request is in the state, so a node that was away does it too.
"""

import logging
from collections.abc import Callable

from raftcast.cluster.storage.data_folder import DAMAGED_JOURNAL_FILE, TRANSFER_PREFIX
from raftcast.cluster.storage.database import Database
from raftcast.cluster.storage.disk import Disk, Lane
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.page_checksums import PageChecksums
from raftcast.cluster.storage.scrub import Scrubber
from raftcast.cluster.storage.state_copy import Pages, StateCopy, space_for_copy
from raftcast.cluster.storage.store import DAMAGED_STATE_FILE, Store
from raftcast.core.clock import Clock
from raftcast.core.limits import MIB

log = logging.getLogger(__name__)

_COPY = f"{TRANSFER_PREFIX}scrubbed"
_PART_BYTES = 1 * MIB
_RETRY_SECONDS = 60.0
# So that trimming the journal does not cost a follower that is a moment behind a snapshot.
_WAIT_FOR_FOLLOWERS_SECONDS = 2.0


class _Rewrite:
    """`done` gets whether the scrubbed copy is now the state."""

    def __init__(self, store: Store, disk: Disk, done: Callable[[bool], None]) -> None:
        self._store, self._disk, self._done = store, disk, done
        self._copy, self._checksums = StateCopy(store, disk), PageChecksums()
        self._scrubber = Scrubber()
        self._resume: Callable[[], None] | None = None
        self._copy.start(store.applied.number, self._read)

    def _read(self) -> None:
        self._copy.read(_PART_BYTES, self._on_read, self._write)

    def _write(self, database: Database, pages: Pages) -> None:
        """On the bulk lane, with no checkpoint since those pages were read."""
        clean = self._scrubber.scrub(database, pages.numbers, pages.data)
        data = b"".join(map(clean.__getitem__, numbers := sorted(clean)))
        self._checksums.write_pages(self._disk, _COPY, numbers, data)
        self._disk.sync(_COPY)  # One large sync would hold up the journal's.

    def _on_read(self, pages: Pages | None) -> None:
        store = self._store
        if pages is None:
            self._finish(False)
        elif not pages.digest:
            self._read()
        elif not self._resume and not store.paused:
            store.checkpoint(lambda _: self._read())
            self._resume = store.pause()
        elif store.is_being_replaced or store.applied.number == store.installed_index:
            self._finish(False)  # A state's file is named after its entry.
        elif not self._resume:
            self._read()
        else:
            assert pages.position == store.applied, "nothing was applied during the pause"
            store.install(_COPY, self._checksums, store.applied.number, self._finish)

    def _finish(self, is_installed: bool) -> None:
        self._copy.close()
        if self._resume:
            self._resume()
        self._disk.run(Lane.BULK, lambda: self._disk.remove(_COPY), lambda _: None)
        self._done(is_installed)


class Erasure:
    """`needed_index` is as for the Compactor. `drop_transfer` removes any unfinished snapshot."""

    def __init__(
        self,
        store: Store,
        journal: Journal,
        disk: Disk,
        clock: Clock,
        needed_index: Callable[[], int],
        drop_transfer: Callable[[], None],
        wake: Callable[[], None],
    ) -> None:
        self._store, self._journal, self._disk, self._clock = store, journal, disk, clock
        self._needed_index, self._drop_transfer, self._wake = needed_index, drop_transfer, wake
        self.erased_through = 0  # The entry of the last redaction of which no file has a trace.
        self._is_busy, self._not_before = False, clock.now()
        self._trim_by: float | None = None
        self._trimmed: tuple[int, int] | None = None  # That entry, and the journal's revision.

    def request(self) -> None:
        """For apply."""
        store = self._store
        store.erase_through = store.applied.number + 1
        store.db.execute("UPDATE erasure SET requested = ?", (store.erase_through,))

    def advance(self) -> None:
        """Not while the state is being refilled: what was set aside may be needed until then."""
        store, now = self._store, self._clock.now()
        if self._trimmed and self._journal.synced_revision >= self._trimmed[1]:
            self.erased_through, self._trimmed = self._trimmed[0], None
        index = store.erase_through
        if store.scrubbed_through < self.erased_through:  # It took a snapshot that has traces.
            self.erased_through = 0
        if index <= self.erased_through or self._is_busy or self._trimmed or store.paused:
            return
        if store.scrubbed_through < index:
            if now >= self._not_before and store.applied.number > store.installed_index:
                self._rewrite()
            return
        self._trim_by = self._trim_by or now + _WAIT_FOR_FOLLOWERS_SECONDS
        if self._needed_index() >= index or now > self._trim_by:
            self._is_busy, self._trim_by = True, None
            store.checkpoint(lambda is_durable: self._remove_leftovers(index, is_durable))

    def _rewrite(self) -> None:
        store, index = self._store, self._store.erase_through
        if (needed := space_for_copy(store)) > self._disk.free_bytes():
            log.warning("erasing what was redacted needs %d MiB in the data folder", needed // MIB)
            self._not_before = self._clock.now() + _RETRY_SECONDS
            return

        def done(is_installed: bool) -> None:
            self._is_busy = False
            if is_installed:
                store.note_scrubbed(index)
            self._wake()

        self._is_busy = True
        _Rewrite(store, self._disk, done)

    def _remove_leftovers(self, index: int, is_durable: bool) -> None:
        def remove(_database: Database) -> bool:
            for name in (DAMAGED_STATE_FILE, DAMAGED_JOURNAL_FILE):
                self._disk.remove(name)
            self._disk.sync_names()
            return True

        def trim(is_removed: bool | None) -> None:
            self._is_busy = False
            if is_removed:
                self._journal.trim_before(index)
                self._trimmed = index, self._journal.revision
            self._wake()

        if is_durable:
            self._drop_transfer()
            self._store.run(remove, trim)
        else:
            trim(False)
