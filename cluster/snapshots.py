"""Brings a follower up to date with a copy of the state, when the log no longer can.

A few parts travel at a time, so neither side holds more than those in memory. A transfer that
fails in any way just ends: the follower is then still behind, and the leader starts another.
"""

import hashlib
import logging
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.data_folder import TRANSFER_PREFIX
from raftcast.cluster.storage.disk import Disk, Lane
from raftcast.cluster.storage.journal import Journal, Position
from raftcast.cluster.storage.page_checksums import PAGE_SIZE, PageChecksums
from raftcast.cluster.storage.state_copy import Pages, StateCopy
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.limits import MIB
from raftcast.protos.peer_pb2 import PeerMessage, SnapshotPart, SnapshotReply

log = logging.getLogger(__name__)

_INCOMING_FILE = f"{TRANSFER_PREFIX}in"
_PARTS_IN_FLIGHT = 4
# The leader's journal must outlast the install, so little is left to sync by then.
_UNSYNCED_BYTES = 32 * MIB


@dataclass(eq=False)
class _Outgoing:
    transfer: int
    copy: StateCopy
    sent_bytes: int = 0
    written_bytes: int = 0
    is_reading: bool = True
    last_index: int | None = None  # Once its last part has been sent.


class SnapshotSender:
    def __init__(
        self,
        store: Store,
        disk: Disk,
        links: Links,
        rng: random.Random,
        tuning: Tuning,
        wake: Callable[[], None],
    ) -> None:
        self._store, self._disk, self._links = store, disk, links
        self._rng, self._part_bytes, self._wake = rng, tuning.snapshot_part_bytes, wake
        self._transfers: dict[str, _Outgoing] = {}

    def is_sending_to(self, peer: str) -> bool:
        return peer in self._transfers

    def needed_index(self, peer: str) -> int | None:
        """Where the peer will take up the log, if it is being sent a snapshot."""
        if outgoing := self._transfers.get(peer):
            return outgoing.last_index or self._store.checkpointed.number
        return None

    def start(self, peer: str, least_index: int) -> None:
        """Nothing happens during a checkpoint, so that a slow disk's queue cannot grow."""
        if peer not in self._transfers and not self._store.paused:
            log.info("sending a snapshot to %s", peer)
            copy = StateCopy(self._store, self._disk)
            outgoing = self._transfers[peer] = _Outgoing(self._rng.getrandbits(63), copy)
            copy.start(least_index, partial(self._read, peer, outgoing))

    def on_reply(self, peer: str, reply: SnapshotReply) -> None:
        outgoing = self._transfers.get(peer)
        if outgoing is None or outgoing.transfer != reply.transfer:
            return
        if not reply.HasField("next_offset"):
            self.stop(peer)
        else:
            outgoing.written_bytes = reply.next_offset
            if not outgoing.is_reading:
                self._read(peer, outgoing)

    def stop(self, peer: str) -> None:
        if outgoing := self._transfers.pop(peer, None):
            outgoing.copy.close()

    def stop_all(self) -> None:
        for peer in list(self._transfers):
            self.stop(peer)

    def _read(self, peer: str, outgoing: _Outgoing) -> None:
        in_flight = outgoing.sent_bytes - outgoing.written_bytes
        outgoing.is_reading = (
            self._transfers.get(peer) is outgoing
            and outgoing.last_index is None
            and in_flight < _PARTS_IN_FLIGHT * self._part_bytes
        )
        if outgoing.is_reading:
            outgoing.copy.read(self._part_bytes, partial(self._send, peer, outgoing))
        self._wake()

    def _send(self, peer: str, outgoing: _Outgoing, pages: Pages | None) -> None:
        if self._transfers.get(peer) is not outgoing:
            return
        if pages is None:
            self.stop(peer)
            return
        part = (message := PeerMessage()).snapshot_part
        part.transfer, part.offset, part.data = outgoing.transfer, outgoing.sent_bytes, pages.data
        part.last_index, part.last_term = pages.position
        part.pages.extend(pages.numbers)
        outgoing.sent_bytes += len(pages.data)
        if pages.digest:
            part.size, part.sha256 = outgoing.sent_bytes, pages.digest
            outgoing.last_index = part.last_index
        self._links.send(peer, message)
        self._read(peer, outgoing)


@dataclass
class _Incoming:
    transfer: int
    received_bytes: int = 0
    unsynced_bytes: int = 0
    checksums: PageChecksums = field(default_factory=PageChecksums)
    # A node of format 1 sends the file from start to end, and the digest of that.
    file_digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def write(self, disk: Disk, part: SnapshotPart) -> None:
        data, first = part.data, part.offset // PAGE_SIZE
        if part.offset == 0:
            disk.remove(_INCOMING_FILE)
        numbers = part.pages[:] or range(first, first + len(data) // PAGE_SIZE)
        self.checksums.write_pages(disk, _INCOMING_FILE, numbers, data)
        if not part.pages:
            self.file_digest.update(data)
        self.unsynced_bytes += len(data)
        if self.unsynced_bytes >= _UNSYNCED_BYTES:
            self.unsynced_bytes = 0
            disk.sync(_INCOMING_FILE)

    def matches(self, last: SnapshotPart) -> bool:
        return last.sha256 == (self.checksums.digest() if last.pages else self.file_digest.digest())


class SnapshotReceiver:
    """`caught_up` is called with a leader, and the index up to which this node now matches it."""

    def __init__(
        self,
        store: Store,
        disk: Disk,
        journal: Journal,
        links: Links,
        installed: Callable[[Position], None],
        caught_up: Callable[[str, int], None],
        wake: Callable[[], None],
    ) -> None:
        self._store, self._disk, self._journal, self._links = store, disk, journal, links
        self._installed, self._caught_up, self._wake = installed, caught_up, wake
        self._incoming: _Incoming | None = None
        self._unwritten_parts = 0
        self.is_installing = False

    def on_part(self, leader: str, part: SnapshotPart) -> None:
        if self._end_if_redundant(leader, part):
            return
        if part.offset == 0 and not (self.is_installing or self._unwritten_parts):
            self._incoming = _Incoming(part.transfer)
        incoming, place = self._incoming, (part.transfer, part.offset)
        if not incoming or (incoming.transfer, incoming.received_bytes) != place:
            self.end(leader, part)
            return
        incoming.received_bytes += len(part.data)
        self._unwritten_parts += 1
        self._disk.run(
            Lane.BULK,
            partial(incoming.write, self._disk, part),
            lambda _: self._written(leader, part, incoming),
        )

    def end(self, leader: str, part: SnapshotPart) -> None:
        self._reply(leader, SnapshotReply(transfer=part.transfer))

    def drop(self) -> None:
        """Give up any transfer, and remove what it has left."""
        if not self.is_installing:
            self._incoming = None
            self._disk.run(Lane.BULK, lambda: self._disk.remove(_INCOMING_FILE), lambda _: None)

    def _written(self, leader: str, part: SnapshotPart, incoming: _Incoming) -> None:
        self._unwritten_parts -= 1
        if incoming is not self._incoming:
            self.end(leader, part)
            return
        if (written := part.offset + len(part.data)) != part.size:
            self._reply(leader, SnapshotReply(transfer=part.transfer, next_offset=written))
            return
        self._incoming = None
        if not incoming.matches(part):
            log.warning("the snapshot from %s failed its checksum", leader)
            self.end(leader, part)
        elif (
            self._store.damage
            or self._store.is_being_replaced
            or part.last_index < self._journal.first_index
        ):
            self.end(leader, part)
        elif not self._end_if_redundant(leader, part):
            self._install(leader, part, incoming.checksums)

    def _install(self, leader: str, part: SnapshotPart, checksums: PageChecksums) -> None:
        position = Position(part.last_index, part.last_term)

        def finished(is_installed: bool) -> None:
            self.is_installing = False
            if is_installed:
                log.info("installed a snapshot from %s, up to entry %d", leader, position.number)
                self._installed(position)
                self._caught_up(leader, position.number)
            self.end(leader, part)

        self.is_installing = True
        self._store.install(_INCOMING_FILE, checksums, position.number, finished)

    def _end_if_redundant(self, leader: str, part: SnapshotPart) -> bool:
        """A node whose state and log cover the snapshot would only go back by installing it."""
        has_state = self._store.applied.number >= self._journal.first_index
        is_redundant = has_state and self._journal.holds(part.last_index, part.last_term)
        if is_redundant:
            self._caught_up(leader, part.last_index)
            self.end(leader, part)
        return is_redundant

    def _reply(self, leader: str, reply: SnapshotReply) -> None:
        self._links.send(leader, PeerMessage(snapshot_reply=reply))
        self._wake()
