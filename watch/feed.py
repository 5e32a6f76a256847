"""The history that watchers read: the version chain, and the recent events in memory."""

from raftcast.core import limits
from raftcast.core.errors import InternalError
from raftcast.delivery.subscription import HistoryGoneError
from raftcast.watch.read_cache import ReadCache
from raftcast.watch.recent import RecentEvents, Run, encode_for_run
from raftcast.watch.tables import Tables

_RUN_VERSIONS = 1000


class Feed:
    """Where both hold a version they hold the same bytes, so memory serves it."""

    def __init__(self, recent_events: int) -> None:
        self._recent_events = recent_events
        self.cache = ReadCache()
        self.tables: Tables
        self.recent: RecentEvents

    def open(self, tables: Tables) -> None:
        # Entries inside a snapshot were never applied here, so memory would have a gap.
        self.tables, self.recent = tables, RecentEvents(self._recent_events)

    def can_resume(self, name: str, after_version: int) -> bool:
        document = self.tables.find(name)
        return (
            after_version == document.version
            or document.retains(after_version + 1)
            or self.recent.holds(name, after_version + 1)
        )

    def run_after(self, name: str, after_version: int) -> Run:
        first = after_version + 1
        if self.recent.holds(name, first):
            return self.recent.run_from(name, first)
        document = self.tables.find(name)
        if not document.retains(first):
            raise HistoryGoneError(f"version {first} has been pruned")
        rows = self.tables.changes(
            document, first, _RUN_VERSIONS, limits.RUN_BYTES, newest_first=False
        )
        if not rows or rows[-1][0] != after_version + len(rows):
            raise InternalError(f"the version chain of {name} has a gap after {after_version}")
        return Run(b"".join(encode_for_run(change) for _, change in rows), rows[-1][0])
