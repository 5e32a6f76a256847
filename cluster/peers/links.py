"""The connections to the other voters, and the rule that promises wait for the disk."""

from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.tuning import Tuning
from raftcast.protos.peer_pb2 import Card, PeerMessage, Pulse

# peer.proto keeps the names that it was released with.
Heartbeat = Pulse
NodeInfo = Card


class Network(Protocol):
    """Each link delivers in order, and loses frames only by going down."""

    def send(self, peer: str, frame: bytes) -> None: ...
    def buffered_bytes(self, peer: str) -> int: ...


class Receiver(Protocol):
    """The replica, as a network sees it."""

    @property
    def cluster_id(self) -> str: ...
    def admits(self, peer: str, cluster_id: str) -> bool: ...
    def link_up(self, peer: str) -> None: ...
    def link_down(self, peer: str) -> None: ...
    def receive(self, peer: str, message: PeerMessage) -> None: ...
    def wake(self) -> None: ...


@dataclass
class Link:
    # Set once the peer has shown, on this connection, that it is not of another cluster.
    heartbeat: Heartbeat | None = None
    term: int = 0
    # Frames, each with the journal revision that must be durable before it leaves.
    held: deque[tuple[int, bytes]] = field(default_factory=deque)
    held_bytes: int = 0


class Links:
    def __init__(self, network: Network, journal: Journal, tuning: Tuning) -> None:
        self._network, self._journal, self._tuning = network, journal, tuning
        self.up: dict[str, Link] = {}

    def heartbeats(self) -> dict[str, Heartbeat]:
        return {peer: link.heartbeat for peer, link in self.up.items() if link.heartbeat}

    def congested(self, peer: str) -> bool:
        waiting = self.up[peer].held_bytes + self._network.buffered_bytes(peer)
        return waiting >= self._tuning.send_buffer_bytes

    def backed_up(self, peer: str) -> bool:
        """Like `congested`, for messages that do not wait for the disk."""
        return self._network.buffered_bytes(peer) >= self._tuning.send_buffer_bytes

    def send_now(self, peer: str, message: PeerMessage) -> None:
        """For a message that promises nothing about this node's log or vote."""
        if peer in self.up:
            self._network.send(peer, self._encode(message))

    def send_after_sync(self, peer: str, message: PeerMessage) -> None:
        if link := self.up.get(peer):
            frame = self._encode(message)
            link.held.append((self._journal.revision, frame))
            link.held_bytes += len(frame)

    def release_synced(self) -> None:
        for peer, link in self.up.items():
            while link.held and link.held[0][0] <= self._journal.synced_revision:
                _, frame = link.held.popleft()
                link.held_bytes -= len(frame)
                self._network.send(peer, frame)

    def _encode(self, message: PeerMessage) -> bytes:
        message.term = self._journal.term
        return message.SerializeToString()
