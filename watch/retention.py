"""Prunes version chains, a bounded amount at a time."""

from raftcast.core import limits
from raftcast.protos.watch_pb2 import Change
from raftcast.state.settings import CATCH_UP_WORK, Settings, pruning_work
from raftcast.watch.tables import Document, Tables


class Retention:
    def __init__(self, tables: Tables, settings: Settings) -> None:
        self._tables, self._settings = tables, settings

    def after_publish(self, document: Document, key_count: int, size: int) -> None:
        """Pruning more than was added keeps up, however fast versions come."""
        self._prune(document, 4 * pruning_work(key_count, size))

    def on_settings_changed(self) -> None:
        self._tables.mark_overdue(*self._bounds())
        self.catch_up()

    def catch_up(self) -> None:
        allowance = CATCH_UP_WORK
        while allowance > 0 and (document := self._tables.first_overdue()):
            allowance = self._prune(document, allowance) - 1
            self._tables.save(document)

    def _bounds(self) -> tuple[int, int]:
        bound = self._settings.bound
        return bound(limits.VERSION_RETAIN), bound(limits.VERSION_RETAIN_BYTES)

    def _prune(self, document: Document, allowance: int) -> int:
        """Return what is left of the allowance. The newest version always stays."""
        max_versions, max_bytes = self._bounds()
        while True:
            older = document.version - document.oldest_version
            too_much = older >= max_versions or document.history_bytes > max_bytes
            document.overdue = older > 0 and too_much
            if not document.overdue or allowance <= 0:
                return allowance
            encoded = self._tables.pop_oldest_version(document)
            change = Change.FromString(encoded)
            # Nothing can now read what this version replaced, nor needs to know what it deleted.
            unreadable = dict.fromkeys(sorted(change.changed), change.version - 1)
            unreadable |= dict.fromkeys(change.deleted, change.version)
            self._tables.drop_cells(document, unreadable)
            allowance -= pruning_work(len(unreadable), len(encoded))
