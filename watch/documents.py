"""The state of documents: their tables, and the recent versions in memory."""

import sqlite3
from typing import Protocol

from raftcast.core import limits
from raftcast.core.errors import InternalError
from raftcast.delivery.subscription import HistoryGoneError
from raftcast.delivery.table import SubscriptionTable
from raftcast.state.operation import Subject
from raftcast.state.settings import Settings
from raftcast.watch.read_cache import ReadCache
from raftcast.watch.recent import RecentEvents, Span, encode_for_run
from raftcast.watch.retention import Retention
from raftcast.watch.tables import Document, Tables, document_name
from raftcast.watch.versions import Draft

_RUN_VERSIONS = 1000


class _Named(Protocol):
    project: str
    branch: str


class Documents(Subject):
    """The tables and memory hold the same bytes for a version, so memory serves what it has."""

    def __init__(self, subscriptions: SubscriptionTable, recent_events: int) -> None:
        self._subscriptions, self._recent_events = subscriptions, recent_events
        self._changed: dict[str, None] = {}
        self.cache = ReadCache()
        self.versions_made = 0  # Since the node started.

    def named_in(self, request: _Named) -> Document:
        return self.tables.find(document_name(request.project, request.branch))

    # For apply

    def open(self, db: sqlite3.Connection, settings: Settings, _log_time_ms: int) -> None:
        self.tables = Tables(db)
        self._retention = Retention(self.tables, settings)
        # Entries inside a snapshot were never applied here, so memory would have a gap.
        self.recent = RecentEvents(self._recent_events)
        self._subscriptions.wake_all()

    def add_version(self, draft: Draft) -> None:
        document = draft.document
        document.key_count, document.content_bytes = draft.key_count, draft.content_bytes
        if draft.removed_ms is None:
            self.tables.add_version(document, draft.change, draft.cells)
        else:
            self.tables.add_removal(document, draft.change, draft.removed_ms)
        self._retention.after_publish(document, len(draft.cells), len(draft.change))
        self.recent.add(document.name, document.version, draft.change)
        self._changed[document.name] = None
        self.versions_made += 1

    def pass_time(self, log_time_ms: int) -> None:
        self._retention.catch_up(log_time_ms)

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._retention.on_settings_changed(log_time_ms)

    def on_format_activated(self) -> None:
        self.tables.start_positions()

    def flush(self) -> None:
        self.tables.flush()

    def announce(self) -> None:
        for name in self._changed:
            self._subscriptions.wake(name)
        self._changed.clear()

    # For watchers

    def can_resume(self, name: str, after_version: int) -> bool:
        document = self.tables.find(name)
        return (
            after_version == document.version
            or document.retains(after_version + 1)
            or self.recent.holds(name, after_version + 1)
        )

    def run_after(self, name: str, after_version: int) -> Span:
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
        return Span(b"".join(encode_for_run(change) for _, change in rows), rows[-1][0])
