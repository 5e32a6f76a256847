"""Prunes version chains, a bounded amount at a time."""

from raftcast.core import limits
from raftcast.protos.watch_pb2 import Change
from raftcast.state.settings import CATCH_UP_WORK, Settings, pruning_work
from raftcast.watch.tables import Document, Tables

_SWEEP_ROWS = 100  # Each may hold a large value.


class Retention:
    def __init__(self, tables: Tables, settings: Settings) -> None:
        self._tables, self._settings = tables, settings

    def after_publish(self, document: Document, key_count: int, size: int) -> None:
        """Prunes more than was added, so it keeps up at any rate of publishing."""
        allowance = self._prune(document, 4 * pruning_work(key_count, size), *self._bounds())
        if document.last_removal:
            self._sweep(allowance)

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._tables.mark_overdue(*self._bounds())
        self.catch_up(log_time_ms)

    def catch_up(self, log_time_ms: int) -> None:
        tables, allowance = self._tables, CATCH_UP_WORK
        while allowance > 0 and (document := tables.first_overdue()):
            allowance = self._prune(document, allowance, *self._bounds()) - 1
            tables.save(document)
        keeps_all = not self._settings.values[limits.VERSION_RETAIN]
        deleted_by = -1 if keeps_all else log_time_ms - limits.DELETED_HISTORY_MS
        while allowance > 0 and (document := tables.first_deleted_by(deleted_by)):
            allowance = self._prune(document, allowance, 1, 0) - 1
            tables.save(document)
        self._sweep(CATCH_UP_WORK)

    def _sweep(self, allowance: int) -> None:
        while allowance > 0 and (freed := self._tables.sweep(_SWEEP_ROWS)):
            allowance -= pruning_work(*freed)

    def _bounds(self) -> tuple[int, int]:
        bound = self._settings.bound
        return bound(limits.VERSION_RETAIN), bound(limits.VERSION_RETAIN_BYTES)

    def _prune(self, document: Document, allowance: int, max_versions: int, max_bytes: int) -> int:
        """Return what is left of the allowance. The newest version always stays."""
        while True:
            older = document.version - document.oldest_version
            too_much = older >= max_versions or document.history_bytes > max_bytes
            document.overdue = older > 0 and too_much
            if not document.overdue or allowance <= 0:
                return allowance
            cell_set = self._tables.cell_set_at(document, document.oldest_version)
            encoded = self._tables.pop_oldest_version(document)
            change = Change.FromString(encoded)
            # Nothing can now read what this version replaced, nor needs to know what it deleted.
            unreadable = dict.fromkeys(sorted(change.changed), change.version - 1)
            unreadable |= dict.fromkeys(() if change.removed else change.deleted, change.version)
            self._tables.drop_cells(cell_set, unreadable)
            if document.oldest_version <= document.last_removal:
                self._tables.abandon_cells_before(document, document.oldest_version)
            allowance -= pruning_work(len(unreadable), len(encoded))
