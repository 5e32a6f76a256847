"""Brings a follower up to date with a copy of the database, when the log no longer can.

One part travels at a time, so neither side holds more than a part in memory. A transfer that
fails in any way just ends: the follower is then still behind, and the leader starts another.
"""

import hashlib
import logging
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.data_folder import TRANSFER_PREFIX
from raftcast.cluster.storage.disk import Disk, Lane
from raftcast.cluster.storage.journal import Journal, Position
from raftcast.cluster.storage.store import Store, remove_database
from raftcast.cluster.tuning import Tuning
from raftcast.protos.peer_pb2 import PeerMessage, SnapshotPart, SnapshotReply

log = logging.getLogger(__name__)

_INCOMING_FILE = f"{TRANSFER_PREFIX}in"


def _outgoing_file(transfer: int) -> str:
    return f"{TRANSFER_PREFIX}out-{transfer:x}"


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
        self._headers: dict[str, SnapshotPart] = {}
        self._copying: set[str] = set()

    def is_sending_to(self, peer: str) -> bool:
        return peer in self._headers or peer in self._copying

    def start(self, peer: str) -> None:
        log.info("sending a snapshot to %s", peer)
        header = self._headers[peer] = SnapshotPart(transfer=self._rng.getrandbits(63))
        self._copying.add(peer)
        name = _outgoing_file(header.transfer)

        def measure() -> tuple[int, bytes]:
            size, digest = 0, hashlib.sha256()
            while data := self._disk.read(name, size, self._part_bytes):
                size += len(data)
                digest.update(data)
            return size, digest.digest()

        def copied(position: Position) -> None:
            header.last_index, header.last_term = position
            self._copying.discard(peer)
            if self._headers.get(peer) is header:
                self._disk.run(Lane.BULK, measure, measured)

        def measured(result: tuple[int, bytes]) -> None:
            header.size, header.sha256 = result
            self._send_part(peer, header, 0)

        self._store.copy_to(name, copied)

    def on_reply(self, peer: str, reply: SnapshotReply) -> None:
        header = self._headers.get(peer)
        if header is None or header.transfer != reply.transfer:
            return
        if reply.HasField("next_offset"):
            self._send_part(peer, header, reply.next_offset)
        else:
            self.stop(peer)

    def stop(self, peer: str) -> None:
        if header := self._headers.pop(peer, None):
            name = _outgoing_file(header.transfer)
            self._disk.run(Lane.BULK, lambda: remove_database(self._disk, name), lambda _: None)

    def stop_all(self) -> None:
        for peer in list(self._headers):
            self.stop(peer)

    def _send_part(self, peer: str, header: SnapshotPart, offset: int) -> None:
        def send(data: bytes) -> None:
            if self._headers.get(peer) is header:
                message = PeerMessage(snapshot_part=header)
                message.snapshot_part.offset, message.snapshot_part.data = offset, data
                self._links.send(peer, message)
                self._wake()

        if self._headers.get(peer) is header:
            name = _outgoing_file(header.transfer)
            self._disk.run(Lane.BULK, lambda: self._disk.read(name, offset, self._part_bytes), send)


@dataclass
class _Incoming:
    transfer: int
    size: int = 0
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)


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
        self.busy = False

    def on_part(self, leader: str, part: SnapshotPart) -> None:
        if self._end_if_redundant(leader, part):
            return
        if part.offset == 0 and not self.busy:
            self._incoming = _Incoming(part.transfer)
        incoming = self._incoming
        expected = incoming and (incoming.transfer, incoming.size) == (part.transfer, part.offset)
        if self.busy or not incoming or not expected:
            self.end(leader, part)
            return

        def write() -> None:
            if part.offset == 0:
                self._disk.remove(_INCOMING_FILE)
            self._disk.write(_INCOMING_FILE, part.offset, part.data)
            incoming.digest.update(part.data)

        self.busy = True
        self._disk.run(Lane.BULK, write, lambda _: self._written(leader, part, incoming))

    def end(self, leader: str, part: SnapshotPart) -> None:
        self._reply(leader, SnapshotReply(transfer=part.transfer))

    def _written(self, leader: str, part: SnapshotPart, incoming: _Incoming) -> None:
        self.busy = False
        incoming.size += len(part.data)
        if incoming.size < part.size:
            self._reply(leader, SnapshotReply(transfer=part.transfer, next_offset=incoming.size))
        elif incoming.digest.digest() != part.sha256:
            log.warning("the snapshot from %s failed its checksum", leader)
            self.end(leader, part)
        elif not self._end_if_redundant(leader, part):
            self._install(leader, part)

    def _install(self, leader: str, part: SnapshotPart) -> None:
        position = Position(part.last_index, part.last_term)

        def finished() -> None:
            self.busy = False
            log.info("installed a snapshot from %s, up to entry %d", leader, position.number)
            self._installed(position)
            self._caught_up(leader, position.number)
            self.end(leader, part)

        self.busy = True
        self._store.install(_INCOMING_FILE, position, finished)

    def _end_if_redundant(self, leader: str, part: SnapshotPart) -> bool:
        """Installing a snapshot that the log covers would discard the entries after it."""
        is_redundant = self._journal.holds(part.last_index, part.last_term)
        if is_redundant:
            self._caught_up(leader, part.last_index)
            self.end(leader, part)
        return is_redundant

    def _reply(self, leader: str, reply: SnapshotReply) -> None:
        self._links.send(leader, PeerMessage(snapshot_reply=reply))
        self._wake()
