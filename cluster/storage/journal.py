"""The Raft log, term and vote: changed in memory, then synced all together or not at all.

On disk it is checksummed records, one for each sync, and a marker.

A record that is cut short or fails its checksum is either a torn write, which was never
acknowledged, or damage to a record that was. The marker tells them apart. It holds the number of
the last synced record, in a file of its own, and is written after the sync: so it may be behind,
but is never ahead. Syncing it too would double the cost of a commit, so that is done once a second,
and a power cut can put it back by that much. The cut may also tear it, so each sync leaves a copy.
"""

import struct
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from raftcast.cluster.storage.disk import Disk, Lane, read_or_damage, replace_file
from raftcast.cluster.storage.records import intact_bodies, with_checksum
from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch, Configuration, JournalRecord

JOURNAL_FILE = "journal"
MARKER_FILE = "journal.mark"

# Preallocated zeros. A sync that does not grow the file need not wait for the file system's log.
_RESERVE_BYTES = 16_384
_SEQUENCE = struct.Struct("<Q")
_MARKER_BYTES = len(with_checksum(_SEQUENCE.pack(0)))


class Entry(NamedTuple):
    """The fields are in the order that PySyncObj expects."""

    payload: bytes
    number: int
    term: int


class Position(NamedTuple):
    number: int
    term: int


ORIGIN = Position(1, 0)  # Where PySyncObj's logs begin.


# Such an entry is told by its first bytes, so that no other need be decoded when it is appended.
_CONFIGURATION_TAG = Batch(configuration={}).SerializeToString()[:-1]


def configuration_entry(configuration: Configuration) -> bytes:
    rest = Batch(format=FORMAT_VERSION)
    return Batch(configuration=configuration).SerializeToString() + rest.SerializeToString()


class _Scan(NamedTuple):
    offset: int
    checksum_so_far: int
    end: int
    checksum: int


class JournalFile:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._end = self._file_size = 0
        self._checksum = 0  # Of the whole file, up to its end.
        self._scan: _Scan | None = None
        both = self._read(MARKER_FILE)
        markers = *intact_bodies(both[:_MARKER_BYTES]), *intact_bodies(both[_MARKER_BYTES:])
        self._sequence: int = max((_SEQUENCE.unpack(marker)[0] for marker in markers), default=0)

    def load(self) -> list[JournalRecord]:
        records = [
            JournalRecord.FromString(body) for body in intact_bodies(self._read(JOURNAL_FILE))
        ]
        if not records:
            raise DamagedError("the journal is missing or unreadable")
        if records[-1].sequence < self._sequence:
            raise DamagedError(
                f"the journal is intact up to record {records[-1].sequence}, "
                f"but record {self._sequence} had been synced"
            )
        self._sequence = records[-1].sequence
        return records

    def store(self, record: JournalRecord, *, rewrite: bool) -> None:
        """Make `record` durable. The first call must rewrite, which drops any torn tail."""
        self._sequence += 1
        record.sequence = self._sequence
        data = with_checksum(record.SerializeToString())
        offset = 0 if rewrite else self._end
        self._end = offset + len(data)
        self._checksum = zlib.crc32(data, 0 if rewrite else self._checksum)
        if rewrite or self._end > self._file_size:
            data += bytes(_RESERVE_BYTES)
            self._file_size = offset + len(data)
        if rewrite:
            self._scan = None
            replace_file(self._disk, JOURNAL_FILE, data)
        else:
            self._disk.write(JOURNAL_FILE, offset, data)
            self._disk.sync(JOURNAL_FILE)
        self._disk.write(MARKER_FILE, 0, with_checksum(_SEQUENCE.pack(self._sequence)))

    def sync_marker(self) -> None:
        self._disk.write(MARKER_FILE, _MARKER_BYTES, with_checksum(_SEQUENCE.pack(self._sequence)))
        self._disk.sync(MARKER_FILE)

    def scan(self, most_bytes: int) -> bool:
        """Read on through the file. Return False if it is not what was written."""
        offset, so_far, end, expected = self._scan or (0, 0, self._end, self._checksum)
        size = min(most_bytes, end - offset)
        try:
            so_far = zlib.crc32(read_or_damage(self._disk, JOURNAL_FILE, offset, size), so_far)
        except DamagedError:
            return False
        self._scan = _Scan(offset + size, so_far, end, expected) if offset + size < end else None
        return self._scan is not None or so_far == expected

    def _read(self, name: str) -> bytes:
        return self._disk.read(name) if name in self._disk.names() else b""


class Journal:
    """Never empty: its first entry is committed, and stands for all that was trimmed."""

    def __init__(self, file: JournalFile, records: Iterable[JournalRecord]) -> None:
        self._file = file
        self.term, self.vote = 0, ""
        # Not worth a sync of its own: it is saved with the next record.
        self.commit_index = ORIGIN.number
        self.entries: list[Entry] = []
        self.first_index: int  # Kept beside `entries`, since a commit reads them dozens of times.
        self.last: Entry
        self._running_bytes: list[int] = []
        # The one in effect at the first entry, if there is one, and those of the later entries.
        self.configurations: list[Configuration] = []

        # Every change raises the revision. A message is sent only after its revision is synced.
        self.revision = self.synced_revision = self._marker_revision = 0
        self.synced_index = 0
        self.syncing_since: float | None = None
        self._written_index = 0  # Entries up to here are in the file, or on their way.
        self._needs_rewrite = True

        self.reset(ORIGIN, None)
        for number, record in enumerate(records):
            self._replay(record, is_first=number == 0)

    @property
    def durable_index(self) -> int:
        """With one voter, or by an early commit, an entry counts only once it is synced here."""
        return min(self.commit_index, self.synced_index)

    def entry(self, index: int) -> Entry:
        return self.entries[index - self.first_index]

    def holds(self, index: int, term: int) -> bool:
        """Whether this log matches the leader's up to that entry. Committed entries always do."""
        if index <= self.first_index:
            return True
        return index <= self.last.number and self.entry(index).term == term

    def bytes_between(self, after: int, through: int) -> int:
        first = self.first_index
        start, end = max(0, after - first), through - first
        return self._running_bytes[end] - self._running_bytes[start] if end > start else 0

    def set_term(self, term: int, vote: str) -> None:
        assert term >= self.term, "a term never goes back"
        assert term > self.term or self.vote in ("", vote), "a node votes once in a term"
        self.term, self.vote = term, vote
        self.revision += 1

    def append(self, payload: bytes, term: int) -> None:
        assert term >= self.last.term, "the terms in a log never fall"
        self.last = Entry(payload, self.last.number + 1, term)
        self.entries.append(self.last)
        self._running_bytes.append(self._running_bytes[-1] + len(payload))
        if payload.startswith(_CONFIGURATION_TAG):
            self.configurations.append(Batch.FromString(payload).configuration)
        self.revision += 1

    def truncate_from(self, index: int) -> None:
        assert index > self.commit_index, "a committed entry is never removed"
        offset = index - self.first_index
        del self.entries[offset:], self._running_bytes[offset:]
        self.last = self.entries[-1]
        self.configurations = [each for each in self.configurations if each.index < index]
        self._invalidate_from(index)

    def trim_before(self, index: int) -> None:
        assert index <= self.commit_index, "only committed entries are trimmed"
        offset = index - self.first_index
        if offset > 0:
            del self.entries[:offset], self._running_bytes[:offset]
            self.first_index = index
            del self.configurations[: sum(each.index <= index for each in self.configurations[1:])]
            self._needs_rewrite = True
            self.revision += 1

    def reset(self, base: Position, configuration: Configuration | None) -> None:
        """Start again from a committed entry, which the state already includes."""
        self.first_index, self.last = base.number, Entry(b"", *base)
        self.entries[:] = [self.last]
        self._running_bytes = [0]
        self.configurations = [configuration] if configuration else []
        self.commit_index = base.number
        self._needs_rewrite = True
        self._invalidate_from(base.number)

    def sync_now(self) -> None:
        """Block until all is durable. For start-up, before anything else runs."""
        revision = self.revision
        self._take_changes()()
        self._note_synced(revision)

    def sync(self, disk: Disk, clock: Clock, done: Callable[[float], None]) -> None:
        """Start a sync, unless one is running or nothing changed. `done` gets its duration."""
        if self.syncing_since is not None or self.revision == self.synced_revision:
            return
        started = self.syncing_since = clock.now()
        revision = self.revision

        def synced(_: None) -> None:
            self.syncing_since = None
            self._note_synced(revision)
            done(clock.now() - started)

        disk.run(Lane.JOURNAL, self._take_changes(), synced)

    def sync_marker(self, disk: Disk) -> None:
        if self._marker_revision != self.synced_revision:
            self._marker_revision = self.synced_revision
            disk.run(Lane.JOURNAL, self._file.sync_marker, lambda _: None)

    def scan(self, disk: Disk, most_bytes: int, done: Callable[[bool], None]) -> None:
        """Check some of the file. If `done` gets False, the next sync writes it all again."""

        def scanned(is_intact: bool) -> None:
            if not is_intact:
                self._needs_rewrite = True
                self.revision += 1
            done(is_intact)

        disk.run(Lane.JOURNAL, lambda: self._file.scan(most_bytes), scanned)

    def _take_changes(self) -> Callable[[], None]:
        rewrite, self._needs_rewrite = self._needs_rewrite, False
        first = self.first_index if rewrite else self._written_index + 1
        entries = self.entries[first - self.first_index :]
        self._written_index = self.last.number
        record = JournalRecord(
            term=self.term, vote=self.vote, commit_index=self.commit_index, first_index=first
        )
        if rewrite and self.configurations and self.configurations[0].index <= first:
            record.configuration.CopyFrom(self.configurations[0])

        def store() -> None:
            for entry in entries:
                record.entries.add(term=entry.term, payload=entry.payload)
            self._file.store(record, rewrite=rewrite)

        return store

    def _note_synced(self, revision: int) -> None:
        self.synced_revision, self.synced_index = revision, self._written_index

    def _invalidate_from(self, index: int) -> None:
        self._written_index = min(self._written_index, index - 1)
        self.synced_index = min(self.synced_index, index - 1)
        self.revision += 1

    def _replay(self, record: JournalRecord, *, is_first: bool) -> None:
        entries = iter(record.entries)
        if is_first:
            base = Position(record.first_index, next(entries).term)
            self.reset(base, record.configuration if record.HasField("configuration") else None)
        else:
            self.truncate_from(record.first_index)
        for entry in entries:
            self.append(entry.payload, entry.term)
        self.term, self.vote, self.commit_index = record.term, record.vote, record.commit_index
