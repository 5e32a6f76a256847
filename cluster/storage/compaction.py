"""Trims the journal, once the state that replaces its entries is durable."""

import bisect
from collections.abc import Callable

from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning


class Compactor:
    """`needed_index` gives the oldest entry that a connected follower still depends on."""

    def __init__(
        self,
        journal: Journal,
        store: Store,
        tuning: Tuning,
        needed_index: Callable[[], int],
        wake: Callable[[], None],
    ) -> None:
        self._journal, self._store, self._tuning = journal, store, tuning
        self._needed_index, self._wake = needed_index, wake
        self._checkpointed, self._is_waiting = journal.first_index, False

    def compact_if_due(self) -> None:
        applied, tuning = self._store.applied.number, self._tuning
        since = max(self._checkpointed, self._journal.first_index)
        grown = not self._fits(since, applied, tuning.compact_entries, tuning.compact_bytes)
        grown |= self._store.wal_bytes > tuning.compact_wal_bytes
        if grown and not self._is_waiting and not self._store.paused:
            # A checkpoint pauses apply, so it first waits for the lane's earlier jobs.
            self._is_waiting = True
            self._store.run(lambda _: True, self._checkpoint)

    def _checkpoint(self, is_sound: bool | None) -> None:
        self._is_waiting = False
        if is_sound and not self._store.paused:
            self._checkpointed = self._store.applied.number
            self._store.checkpoint(self._trim)

    def _trim(self, is_durable: bool) -> None:
        if not is_durable:
            return
        journal, tuning, applied = self._journal, self._tuning, self._checkpointed
        first = journal.first_index + bisect.bisect_left(
            range(journal.first_index, applied),
            True,
            key=lambda index: self._fits(index, applied, tuning.keep_entries, tuning.keep_bytes),
        )
        needed = max(self._needed_index(), journal.first_index)
        if self._fits(needed, applied, tuning.hold_entries, tuning.hold_bytes):
            first = min(first, needed)
        journal.trim_before(first)
        self._wake()

    def _fits(self, after: int, through: int, entries: int, size: int) -> bool:
        return through - after <= entries and self._journal.bytes_between(after, through) <= size
