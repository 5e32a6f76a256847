"""Copies the state while it changes, for a snapshot or a backup.

It goes through the database's pages, and again through any that a checkpoint has since changed.
Once none is left, the copy equals the last checkpoint. So however long it takes, it is up to date
when it ends, and neither the journal nor the WAL is held back for it. Every page is checked.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from raftcast.cluster.storage.database import Database
from raftcast.cluster.storage.disk import Disk, Lane
from raftcast.cluster.storage.journal import Position
from raftcast.cluster.storage.page_checksums import PAGE_SIZE
from raftcast.cluster.storage.store import Store
from raftcast.core.limits import MIB

# A full disk stops the node, so a copy must leave space for the journal and the state to grow.
_SPARE_BYTES = 64 * MIB


def space_for_copy(store: Store) -> int:
    return store.database.size_bytes + _SPARE_BYTES


class Pages(NamedTuple):
    numbers: list[int]
    data: bytes
    position: Position  # The last entry in the database that they are from.
    # With the last pages: the digest of the checksums of the whole copy.
    digest: bytes | None


class StateCopy:
    def __init__(self, store: Store, disk: Disk) -> None:
        self._store, self._disk, self._database = store, disk, store.database
        self._next = 0  # The first page that has never been read.
        self._changed: set[int] = set()

    def start(self, least_index: int, started: Callable[[], None]) -> None:
        """The copy will reach that entry, which has been applied. `started` may then `read`."""
        if self._store.checkpointed.number < least_index:
            self._store.checkpoint(lambda _: started())
        else:
            started()

    def read(
        self,
        most_bytes: int,
        done: Callable[[Pages | None], None],
        on_lane: Callable[[Database, Pages], None] = lambda _database, _pages: None,
    ) -> None:
        """`done` gets None if the state is damaged, or has been replaced."""
        store, count = self._store, max(1, most_bytes // PAGE_SIZE)

        def job(database: Database) -> Pages | None:
            if database is not self._database:
                return None
            if not self._next:
                store.page_listeners.append(self._changed)
            numbers = self._take(count, len(database.in_file))
            is_whole = self._next == len(database.in_file) and not self._changed
            digest = database.in_file.digest() if is_whole else None
            pages = Pages(numbers, database.read_pages(numbers), database.position, digest)
            on_lane(database, pages)
            return pages

        store.run(job, done)

    def close(self) -> None:
        def job() -> None:
            listeners = self._store.page_listeners
            listeners[:] = [each for each in listeners if each is not self._changed]

        self._disk.run(Lane.BULK, job, lambda _: None)

    def _take(self, count: int, page_count: int) -> list[int]:
        numbers = [*range(self._next, min(self._next + count, page_count))]
        self._next += len(numbers)
        self._changed.difference_update(numbers)
        again = sorted(itertools.islice(self._changed, count - len(numbers)))
        self._changed.difference_update(again)
        return numbers + again
