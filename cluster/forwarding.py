"""Carries batches to the leader's log: this node's own, and those of the nodes below it.

A batch enters the log only in the term in which it was first sent. A voter's link to the leader
either delivers it or breaks. A relay cannot tell that one was lost further up, so it sends it
again, and the leader takes it once.
"""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.message import DecodeError

from raftcast.cluster.engine import Engine
from raftcast.cluster.handover import Handover
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.proposals import PROCESS_ID_BYTES, Proposals
from raftcast.cluster.relays.route import Route
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.log_pb2 import Batch
from raftcast.protos.peer_pb2 import PeerMessage

_KEPT_PROCESSES = 4096  # Far more than can start while one batch is being sent again.


def _is_batch(payload: bytes) -> bool:
    """An entry that this release cannot read would stop every node, at every start."""
    try:
        batch = Batch.FromString(payload)
    except DecodeError:
        return False
    return 0 < batch.format <= FORMAT_VERSION and not batch.HasField("configuration")


class _Sent(NamedTuple):
    batch_id: bytes
    message: PeerMessage
    at: float


@dataclass
class Forwarding:
    engine: Engine
    journal: Journal
    links: Links
    membership: Membership
    route: Route
    handover: Handover
    proposals: Proposals
    clock: Clock
    tuning: Tuning

    def __post_init__(self) -> None:
        self._sent: _Sent | None = None  # On a relay.
        # On the leader: the number of each process's latest batch in that term.
        self._seen_term, self._seen = 0, OrderedDict[bytes, bytes]()

    def forward(self, upstream: str, batch: Batch) -> None:
        self.links.send(upstream, message := PeerMessage(forward=batch.SerializeToString()))
        if self.membership.is_relay:
            self._sent = _Sent(batch.id, message, self.clock.now())

    def on_forward(self, message: PeerMessage) -> None:
        if message.term != self.journal.term:
            return
        if not self.engine.is_leader:
            self.links.offer(self.route.upstream, message)
        elif _is_batch(message.forward):
            self.append(message.forward)

    def on_heartbeat_timer(self) -> None:
        if not (sent := self._sent):
            return
        if sent.message.term != self.journal.term or not self.proposals.is_in_flight(sent.batch_id):
            self._sent = None
        elif (now := self.clock.now()) - sent.at > self.tuning.resend_seconds:
            self._sent = sent._replace(at=now)
            self.links.offer(self.route.upstream, sent.message)

    def append(self, payload: bytes) -> None:
        # Each node has one batch in flight, so only batches that timed out can pile up.
        uncommitted = self.journal.last.number - self.journal.commit_index
        most = self.tuning.uncommitted_entries + len(self.membership.known.relays)
        if uncommitted < most and self._is_new(payload) and not self.handover.holds_back(payload):
            self.engine.append(payload)

    def _is_new(self, payload: bytes) -> bool:
        """Note it. One that its process has since followed with another was given up."""
        batch_id = Batch.FromString(payload).id
        process, count = batch_id[:PROCESS_ID_BYTES], batch_id[PROCESS_ID_BYTES:]
        if self.journal.term != self._seen_term:
            self._seen_term, self._seen = self.journal.term, OrderedDict()
        if process in self._seen and count <= self._seen[process]:
            return False
        self._seen[process] = count
        self._seen.move_to_end(process)
        if len(self._seen) > _KEPT_PROCESSES:
            self._seen.popitem(last=False)
        return True
