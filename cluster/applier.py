"""Turns committed entries into state, once each, in order."""

import contextlib
import logging
import zlib
from collections.abc import Iterable
from typing import Protocol

from raftcast.cluster.digests import Digests
from raftcast.cluster.log_time import QuorumContact
from raftcast.cluster.postponing import PostponedCommands
from raftcast.cluster.proposals import Applied, Proposals
from raftcast.cluster.storage.journal import Entry, Journal, Position
from raftcast.cluster.storage.store import Store, Tables
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError, FatalError, Unavailable
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch

log = logging.getLogger(__name__)


class Machine(Tables, Protocol):
    """What the commands mean. It must be deterministic. If it raises, the process exits."""

    @property
    def postponed(self) -> PostponedCommands: ...

    def apply(self, command: bytes, entry_format: int) -> Applied:
        """Use that format's rules. A refusal is returned, and must leave the database as it was."""

    def pass_time(self, log_time_ms: int) -> None:
        """Log time has advanced: do a bounded amount of expiring and pruning."""

    def on_new_leader(self) -> None:
        """This entry is the first of its term."""

    def on_format_activated(self) -> None:
        """This entry is the first of its format."""

    def end_entry(self) -> None:
        """Write the rows that were buffered while this entry was applied."""

    def announce(self) -> None:
        """Tell local subscribers of what has been applied since the last call."""


def _fold(outcomes: Iterable[Applied], digest: int) -> int:
    """A refusal counts by its code, since releases may word it differently."""
    for outcome in outcomes:
        each = outcome if isinstance(outcome, list) else [outcome]
        joined = b"|".join([o if isinstance(o, bytes) else o.code.encode() for o in each])
        digest = zlib.crc32(joined + b";", digest)
    return digest


class Applier:
    def __init__(
        self,
        machine: Machine,
        journal: Journal,
        store: Store,
        proposals: Proposals,
        contact: QuorumContact,
        digests: Digests,
        clock: Clock,
        tuning: Tuning,
    ) -> None:
        self._machine, self._journal, self._store = machine, journal, store
        self._proposals, self._contact, self._clock = proposals, contact, clock
        self._digests = digests
        self._slice_seconds = tuning.apply_slice_seconds

    @property
    def has_work(self) -> bool:
        return (
            self._journal.first_index <= self._store.applied.number < self._journal.durable_index
            and not self._store.paused
        )

    def apply_some(self) -> None:
        if not self.has_work:
            return
        deadline = self._clock.now() + self._slice_seconds
        with contextlib.suppress(DamagedError):  # The store has noted it.
            self._store.begin()
            while True:
                self._apply(self._journal.entry(self._store.applied.number + 1))
                if not self.has_work or self._clock.now() > deadline:
                    break
            self._machine.announce()

    def _apply(self, entry: Entry) -> None:
        """Or take one step towards it, if it resumes a command that is not yet prepared here."""
        store, batch = self._store, Batch.FromString(entry.payload)
        postponed = self._machine.postponed
        if tickets := batch.resumed[:]:
            for ticket in (ticket for ticket in tickets if ticket in postponed.unprepared):
                postponed.take_step(ticket)
                return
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
        if entry.term != store.applied.term:
            self._machine.on_new_leader()
        if batch.HasField("configuration"):
            store.configure(batch.configuration)
        if batch.log_time_ms > store.log_time_ms:
            store.log_time_ms = batch.log_time_ms
            self._machine.pass_time(store.log_time_ms)
            self._contact.on_log_time()

        resumed = [(t, o) for t in tickets if (o := postponed.resume(t)) is not None]
        outcomes: list[Applied]
        if store.log_time_ms <= batch.deadline_ms:
            outcomes = [self._machine.apply(command, batch.format) for command in batch.commands]
        else:  # Its sender has long given up, and its idempotency key may have expired.
            outcomes = [Unavailable("the write reached the log too late") for _ in batch.commands]
        self._machine.end_entry()
        store.applied = Position(entry.number, entry.term)
        if store.active_format > FIRST_FORMAT:
            store.digest = _fold([*(outcome for _, outcome in resumed), *outcomes], store.digest)
        self._digests.on_applied()

        for ticket, outcome in resumed:
            self._proposals.resolve_postponed(ticket, outcome)
        if self._proposals.is_own(batch):
            self._contact.on_own_batch()
            self._proposals.resolve(outcomes)
        else:
            self._proposals.on_applied_term(entry.term)
