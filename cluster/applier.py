"""Turns committed entries into state, once each, in order."""

import logging
import sqlite3
from typing import Protocol

from raftcast.cluster.log_time import QuorumContact
from raftcast.cluster.proposals import Outcome, Proposals
from raftcast.cluster.storage.journal import Entry, Journal, Position
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import FatalError, Unavailable
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch

log = logging.getLogger(__name__)


class Machine(Protocol):
    """What the commands mean. It must be deterministic. If it raises, the process exits."""

    def migrate(self, db: sqlite3.Connection, from_format: int) -> None:
        """Bring a database to the current schema. This may run on another thread."""

    def open(self, db: sqlite3.Connection, log_time_ms: int) -> None:
        """Use this database from now on: at start-up, and when a snapshot replaces the state."""

    def apply(self, command: bytes, entry_format: int) -> Outcome | list[Outcome]:
        """Use that format's rules. A refusal is returned, and must leave the database as it was."""

    def pass_time(self, log_time_ms: int) -> None:
        """Log time has advanced: do a bounded amount of expiring and pruning."""

    def on_format_activated(self) -> None:
        """This entry is the first of its format."""

    def flush(self) -> None:
        """Put into the database all that is only in memory. It is about to be committed."""

    def end_entry(self) -> None:
        """Write the rows that were buffered while this entry was applied."""

    def announce(self) -> None:
        """Tell local subscribers of what has been applied since the last call."""


class Applier:
    def __init__(
        self,
        machine: Machine,
        journal: Journal,
        store: Store,
        proposals: Proposals,
        contact: QuorumContact,
        clock: Clock,
        tuning: Tuning,
    ) -> None:
        self._machine, self._journal, self._store = machine, journal, store
        self._proposals, self._contact, self._clock = proposals, contact, clock
        self._slice_seconds = tuning.apply_slice_seconds

    @property
    def has_work(self) -> bool:
        # With one voter, PySyncObj commits an entry before it is synced.
        durable = min(self._journal.commit_index, self._journal.synced_index)
        return self._store.applied.number < durable and not self._store.paused

    def apply_some(self) -> None:
        if not self.has_work:
            return
        self._store.begin()
        deadline = self._clock.now() + self._slice_seconds
        while True:
            self._apply(self._journal.entry(self._store.applied.number + 1))
            if not self.has_work or self._clock.now() > deadline:
                break
        self._machine.announce()

    def _apply(self, entry: Entry) -> None:
        store, batch = self._store, Batch.FromString(entry.payload)
        assert entry.number == store.applied.number + 1, "entries are applied once each, in order"
        if batch.format > FORMAT_VERSION:
            raise FatalError(
                f"log entry {entry.number} has format {batch.format} and this release reads up to "
                f"format {FORMAT_VERSION}: upgrade this node"
            )
        if batch.format > store.active_format:
            store.activate(batch.format)
            self._machine.on_format_activated()
            log.info("format %d is active from entry %d", batch.format, entry.number)
        if batch.log_time_ms > store.log_time_ms:
            store.log_time_ms = batch.log_time_ms
            self._machine.pass_time(store.log_time_ms)
            self._contact.on_log_time()

        outcomes: list[Outcome | list[Outcome]]
        if store.log_time_ms <= batch.deadline_ms:
            outcomes = [self._machine.apply(command, batch.format) for command in batch.commands]
        else:  # Its sender has long given up, and its idempotency key may have expired.
            outcomes = [Unavailable("the write reached the log too late") for _ in batch.commands]
        self._machine.end_entry()
        store.applied = Position(entry.number, entry.term)

        if self._proposals.is_own(batch):
            self._contact.on_own_batch()
            self._proposals.resolve(outcomes)
        else:
            self._proposals.on_applied_term(entry.term)
