"""Reads a node's files again and again, slowly, to find damage while other copies are sound."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from raftcast.cluster.storage.database import Database
from raftcast.cluster.storage.disk import Disk
from raftcast.cluster.storage.identity import IDENTITY_FILE, FolderIdentity
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.page_checksums import PAGE_SIZE
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.limits import MIB

log = logging.getLogger(__name__)

_STEP_BYTES = 1 * MIB
# Files that have lain unused are the likeliest to be damaged, so the first pass is quick.
_FIRST_PASS_SECONDS = 0.02


@dataclass
class Scan:
    """All but the state is in memory too, so those files are simply written again."""

    store: Store
    journal: Journal
    identity: Callable[[], FolderIdentity]
    disk: Disk
    clock: Clock
    tuning: Tuning
    mended: Callable[[], None]
    passes: int = 0
    _next_page: int = 0

    def start(self) -> None:
        self.clock.call_later(_FIRST_PASS_SECONDS, self._scan_state)
        self.clock.call_later(self.tuning.scan_seconds, self._scan_journal)

    def _scan_state(self) -> None:
        def job(database: Database) -> tuple[int, bool]:
            end = min(self._next_page + _STEP_BYTES // PAGE_SIZE, len(database.in_file))
            database.read_pages(range(self._next_page, end))
            next_page = end % len(database.in_file)
            return next_page, bool(next_page) or database.are_checksums_intact()

        def scanned(result: tuple[int, bool] | None) -> None:
            self._next_page, checksums_are_intact = result or (0, True)
            self.passes += bool(result) and not self._next_page
            if not checksums_are_intact:
                self.store.checkpoint(lambda _: self._note("the file of the state's checksums"))
            pause = self.tuning.scan_seconds if self.passes else _FIRST_PASS_SECONDS
            self.clock.call_later(pause, self._scan_state)

        self.store.run(job, scanned)

    def _scan_journal(self) -> None:
        def scanned(is_intact: bool) -> None:
            self.clock.call_later(self.tuning.scan_seconds, self._scan_journal)
            if not is_intact:
                self._note("the journal")
            if not (identity := self.identity()).is_intact_on(self.disk):
                identity.save(self.disk)
                self._note(f"{IDENTITY_FILE} or its copy")

        self.journal.scan(self.disk, _STEP_BYTES, scanned)

    def _note(self, file: str) -> None:
        log.warning("%s is damaged, and is written again from memory", file)
        self.mended()
