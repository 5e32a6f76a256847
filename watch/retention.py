"""Prunes version chains, a bounded amount at a time."""

from raftcast.core import limits
from raftcast.core.steps import STEP_ITEMS, Steps
from raftcast.state.settings import CATCH_UP_WORK, Settings, pruning_work
from raftcast.watch.content import count_keys
from raftcast.watch.tables import Document, Tables

_SWEEP_ROWS = 100  # Each may hold a large value.


class Retention:
    def __init__(self, tables: Tables, settings: Settings) -> None:
        self._tables, self._settings = tables, settings
        self._read_bounds()

    def after_publish(self, document: Document, key_count: int, size: int) -> None:
        """Prunes more than was added, so it keeps up at any rate of publishing."""
        max_versions, max_bytes = self._bounds
        older = document.version - document.oldest_version
        if older >= max_versions or document.history_bytes > max_bytes or document.overdue:
            self._prune(document, 4 * pruning_work(key_count, size), max_versions, max_bytes)
            self._tables.flush_if_large()
        if document.last_removal:
            self._sweep(4 * pruning_work(key_count, size))

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._read_bounds()
        self._tables.mark_overdue(*self._bounds)
        self.catch_up(log_time_ms)

    def catch_up(self, log_time_ms: int) -> None:
        tables, allowance = self._tables, CATCH_UP_WORK
        while allowance > 0 and (document := tables.first_overdue()):
            allowance = self._prune(document, allowance, *self._bounds) - 1
        keeps_all = not self._settings.values[limits.VERSION_RETAIN]
        deleted_by = -1 if keeps_all else log_time_ms - limits.DELETED_HISTORY_MS
        while allowance > 0 and (document := tables.first_deleted_by(deleted_by)):
            allowance = self._prune(document, allowance, 1, 0) - 1
        self._sweep(CATCH_UP_WORK)
        for _ in range(CATCH_UP_WORK // STEP_ITEMS):
            if not tables.cells.free_some():
                break

    def free_for_large_write(self, keys: int) -> Steps[None]:
        """So that large writes cannot leave cells to be freed faster than that is done."""
        cells = self._tables.cells
        for _ in range(keys // STEP_ITEMS * 2):
            if not cells.free_some() and self._sweep(STEP_ITEMS) > 0:
                return
            yield

    def _sweep(self, allowance: int) -> int:
        while allowance > 0 and (freed := self._tables.cells.sweep(_SWEEP_ROWS)):
            allowance -= pruning_work(*freed)
        return allowance

    def _read_bounds(self) -> None:
        bound = self._settings.bound
        self._bounds = bound(limits.VERSION_RETAIN), bound(limits.VERSION_RETAIN_BYTES)

    def _prune(self, document: Document, allowance: int, max_versions: int, max_bytes: int) -> int:
        """Return what is left of the allowance. The newest version always stays."""
        self._tables.mark_unsaved(document)
        while True:
            older = document.version - document.oldest_version
            too_much = older >= max_versions or document.history_bytes > max_bytes
            document.overdue = older > 0 and too_much
            if not document.overdue or allowance <= 0:
                return allowance
            change = self._tables.prune_oldest_version(document)
            allowance -= pruning_work(count_keys(change), len(change))
