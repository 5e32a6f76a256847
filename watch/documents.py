"""The state of documents: their tables, and the recent versions in memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import InternalError, LimitExceeded
from raftcast.core.formats import FORMAT_VERSION
from raftcast.core.sql import Sql
from raftcast.core.steps import STEP_ITEMS, Steps, finish, pieces
from raftcast.core.wire import field_header, number_tag, varint
from raftcast.delivery.subscription import HistoryGoneError
from raftcast.delivery.table import SubscriptionTable
from raftcast.leases.leases import Lease, Leases
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import Change, Changes, PublishResponse
from raftcast.state.checks import Checks
from raftcast.state.groups import Prepared
from raftcast.state.operation import Context, Subject
from raftcast.state.settings import Settings
from raftcast.watch.edits import file_conflict
from raftcast.watch.leased_keys import LeasedKeys
from raftcast.watch.prefixes import WatchedPrefixes
from raftcast.watch.promotions import Promotions
from raftcast.watch.read_cache import ReadCache
from raftcast.watch.recent import RecentEvents
from raftcast.watch.redaction import Redaction
from raftcast.watch.retention import Retention
from raftcast.watch.schemas import Schemas
from raftcast.watch.tables import Document, Tables, document_name
from raftcast.watch.versions import Draft, check_size, draft_version

_SPAN_VERSIONS = 1000
_DUE_KEY_ROWS, _ROWS_PER_VERSION = 3000, 10  # For each entry: about 50 ms.
_VERSION_TAG = number_tag(Change.VERSION_FIELD_NUMBER)
assert number_tag(PublishResponse.VERSION_FIELD_NUMBER) == _VERSION_TAG


class Span(NamedTuple):
    """Consecutive versions, encoded as the `changes` of a Changes message."""

    encoded: bytes
    last_version: int


class _Named(Protocol):
    project: str
    branch: str


class Documents(Subject):
    """The tables and memory hold the same bytes for a version, so memory serves what it has."""

    def __init__(
        self,
        subscriptions: SubscriptionTable,
        recent_events: int,
        checks: Checks,
        leases: Leases,
        erase_old_bytes: Callable[[], None],
    ) -> None:
        self.leases = leases
        leases.on_end.append(self._on_lease_ended)
        self._subscriptions, self._recent_events = subscriptions, recent_events
        self.checks, self._erase_old_bytes = checks, erase_old_bytes
        self.prefixes = WatchedPrefixes(subscriptions.wake)
        self._changed: dict[str, None] = {}
        self.versions_made = 0  # Since the node started.

    def named_in(self, request: _Named) -> Document:
        return self.tables.find(document_name(request.project, request.branch))

    # For apply

    def open(self, db: Sql, settings: Settings, _log_time_ms: int) -> None:
        self.tables, self.schemas, self.promotions = Tables(db), Schemas(db), Promotions(db)
        self._retention, self.leased = Retention(self.tables, settings), LeasedKeys(db)
        # Entries inside a snapshot were never applied here, so memory would have a gap.
        self._forget_recent()
        self._subscriptions.wake_all()

    def _forget_recent(self) -> None:
        self.cache, self.recent = ReadCache(), RecentEvents(self._recent_events)

    def prepare_redaction(self, name: str, key: str) -> Steps[Redaction]:
        """Readers are kept from its versions before any is altered."""
        yield from (redaction := Redaction(self.tables, name, key)).find()
        self.tables.mark_redacted(self.tables.find(name), max(redaction.versions, default=0))
        self._forget_recent()
        yield from redaction.erase()
        return redaction

    def finish_redaction(self, redaction: Redaction) -> None:
        tables = self.tables
        tables.mark_unsaved(document := tables.find(redaction.name))
        document.history_bytes = redaction.history_bytes
        self.promotions.note_redaction(redaction.name, redaction.key, tables.order.last_position)
        self.cache = ReadCache()
        self._erase_old_bytes()

    def possible_copies(self, document: Document, key: str) -> list[str]:
        """One that has been redacted since it was linked has only its current value left."""
        tables = self.tables

        def current(each: Document) -> bytes | None:
            return tables.content(each, each.version).value(key)

        linked = self.promotions.linked_to(document.name, key)
        safe = None, current(document)
        return [
            name
            for name, is_redacted in sorted(linked.items())
            if tables.may_have_held(other := tables.find(name), key)
            and not (is_redacted and current(other) in safe)
        ]

    def write_ahead(self, draft: Draft) -> Steps[Draft]:
        """Write its cells. No read sees them while the document is at an earlier version."""
        yield from self._retention.free_for_large_write(len(draft.values))
        document = self.tables.find(draft.name)
        for piece in pieces(draft.values):
            cells = {key: (draft.version, value) for key, value in piece}
            self.tables.cells.add([(document.cell_set, cells)])
            yield
        return draft._replace(is_written=True)

    def add_version(self, draft: Draft, is_joined_to_next: bool = False) -> None:
        document, keys = self.tables.find(draft.name), len(draft.values)
        document.key_count, document.content_bytes = draft.key_count, draft.content_bytes
        document.has_file = draft.has_file
        if draft.removed_ms is not None:
            self.tables.add_removal(document, draft.change, draft.removed_ms)
        elif draft.is_written:
            self.tables.add_written_version(document, draft.change)
            keys = min(keys, STEP_ITEMS)  # The rest of the pruning is left to later.
        else:
            sizes = [(key, None if value is None else len(value)) for key, value in draft.values]
            self.tables.add_version(document, draft.change, sizes)
        if document.id in self.leased.counts:
            # A file is the whole content, so no key may go from it.
            is_whole = draft.has_file or draft.removed_ms is not None
            self.leased.detach(document.id, None if is_whole else [key for key, _ in draft.values])
        if is_joined_to_next:
            self.tables.order.join_last_to_next()
        self._retention.after_publish(document, keys, len(draft.change))
        self.recent.add(document.name, document.version, draft.change)
        self._changed[document.name] = None
        self.versions_made += 1

    def add_prepared(self, writes: Sequence[Prepared]) -> list[Outcome]:
        """Publishes that only set keys. A change and an answer both begin with the version."""
        tables, recent, changed = self.tables, self.recent, self._changed
        after_publish, outcomes = self._retention.after_publish, list[Outcome]()
        leased = self.leased.counts
        for name, _, body, sizes in writes:
            if (document := tables.find(name)).has_file:
                outcomes.append(file_conflict(document))
                continue
            key_count, content_bytes = document.key_count, document.content_bytes
            for key, size in sizes:
                if (old_size := tables.value_size(document, key)) is None:
                    key_count, old_size = key_count + 1, -len(key.encode())
                content_bytes += size - old_size
            try:
                check_size(key_count, content_bytes)
            except LimitExceeded as refusal:
                outcomes.append(refusal)
                continue
            document.key_count, document.content_bytes = key_count, content_bytes
            outcomes.append(numbered := _VERSION_TAG + varint(version := document.version + 1))
            tables.add_version(document, change := numbered + body, sizes)
            if document.id in leased:
                self.leased.detach(document.id, [key for key, _ in sizes])
            after_publish(document, len(sizes), len(change))
            recent.add(name, version, change)
            changed[name] = None
            self.versions_made += 1
        return outcomes

    def _on_lease_ended(self, lease: Lease) -> int:
        return self.leased.mark_due(lease.id, lease.holder, self.leases.unix_ms(lease))

    def _delete_due_keys(self) -> None:
        """A document that a postponed write has reserved cannot change, and waits for that."""
        allowance, least_id = _DUE_KEY_ROWS, 0
        while allowance > 0 and (due := self.leased.next_due(least_id)):
            allowance -= _ROWS_PER_VERSION + len(due.keys)
            if document := self.tables.find_unreserved(due.document_id):
                context = Context(
                    Command(author=due.holder, time_ms=due.unix_ms), 0, FORMAT_VERSION
                )
                values, comment = dict.fromkeys(due.keys), "their lease has ended"
                self.add_version(
                    finish(draft_version(self.tables, document, values, context, comment))
                )
            else:
                least_id = due.document_id + 1

    def end_entry(self) -> None:
        if self.leased.may_be_due:
            self._delete_due_keys()
        self.recent.trim()
        self.tables.flush_if_large()

    def pass_time(self, log_time_ms: int) -> None:
        self._retention.catch_up(log_time_ms)

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._retention.on_settings_changed(log_time_ms)

    def on_format_activated(self) -> None:
        self.tables.order.start()

    def flush(self) -> None:
        self.tables.flush()

    def announce(self) -> None:
        for name in self._changed:
            self._subscriptions.wake(name)
        self.prefixes.announce(self._changed, self.tables.order.last_position)
        self._changed.clear()

    # For watchers

    def why_gone(self, name: str, version: int) -> str | None:
        """For one who would be sent that version, and then the later ones."""
        document = self.tables.find(name)
        if version <= document.redacted_through:
            return f"version {document.redacted_through} of {name} has been redacted"
        if version < document.oldest_version and not self.recent.holds(name, version):
            return f"version {version} of {name} has been pruned"
        return None

    def span_after(self, name: str, after_version: int) -> Span:
        if reason := self.why_gone(name, first := after_version + 1):
            raise HistoryGoneError(reason)
        if self.recent.holds(name, first):
            return _span(self.recent.starting_at(name, first), after_version)
        document = self.tables.find(name)
        rows = self.tables.changes(
            document, first, _SPAN_VERSIONS, limits.RUN_BYTES, newest_first=False
        )
        if not rows or rows[-1][0] != after_version + len(rows):
            raise InternalError(f"the version chain of {name} has a gap after {after_version}")
        return _span((change for _, change in rows), after_version)


def _span(changes: Iterable[bytes], after_version: int) -> Span:
    parts: list[bytes] = []
    size = 0
    for change in changes:
        parts += field_header(Changes.CHANGES_FIELD_NUMBER, len(change)), change
        if (size := size + len(change)) >= limits.RUN_BYTES:
            break
    return Span(b"".join(parts), after_version + len(parts) // 2)
