"""The connections to other nodes, and which messages wait for the disk."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.tuning import Tuning
from raftcast.protos.peer_pb2 import Card, Hello, PeerMessage, Pulse, Reports

# peer.proto keeps the names that it was released with.
Heartbeat = Pulse
NodeInfo = Card

# A message that promises anything of its sender's log or vote is sent only after its journal
# revision is synced. The others must not wait, or a slow disk would look like a crash.
WAITS_FOR_SYNC: dict[str | None, bool] = {
    "append_reply": True,
    "vote_request": True,  # The candidate has voted for itself.
    "vote_grant": True,
    "snapshot_part": True,
    "snapshot_reply": True,  # It must not overtake the append_reply before it.
    "append": False,  # The leader syncs meanwhile, and counts itself only up to what it has synced.
    "read_index_request": False,
    "read_index_reply": False,
    "read_round": False,
    "read_round_echo": False,
    "pulse": False,
    "pre_vote_request": False,
    "pre_vote_grant": False,
    "forward": False,
    "take_over": False,
    "hand_over_to": False,
    "member_change": False,
    "change_refusal": False,
    "feed": False,  # It holds only what is synced.
    "reports": False,
}
# To `Network.connect`: whichever node answers.
ANYBODY = ""


class Network(Protocol):
    """Each link delivers in order, and loses frames only by going down."""

    def send(self, peer: str, frame: bytes) -> None: ...
    def buffered_bytes(self, peer: str) -> int: ...

    def connect(self, addresses: Mapping[str, Sequence[str]]) -> None:
        """Keep links to these peers, trying each one's addresses in turn. Others may dial too."""

    def probe(
        self, peer: str, address: str, done: Callable[[bool | str], None], folder_id: str = ""
    ) -> None:
        """`done` gets whether that peer answers there, or else what is wrong with what does."""


class Receiver(Protocol):
    """The replica, as a network sees it."""

    def hello(self, dialed: str | None) -> Hello: ...
    def admits(self, peer: str, cluster_id: str, dials_voter: bool) -> bool: ...
    def link_up(self, peer: str) -> None: ...
    def link_down(self, peer: str) -> None: ...
    def receive(self, peer: str, message: PeerMessage) -> None: ...
    def wake(self) -> None: ...


@dataclass
class Link:
    # Set once the peer has shown, on this connection, that it is a member.
    heartbeat: Heartbeat | None = None
    term: int = 0
    heard_at: float = 0.0
    configuration_index: int | None = None  # The latest that it has said it has, member or not.
    reports: Sequence[Reports.Report] = ()
    # Frames, each with the journal revision that must be durable before it leaves.
    held: deque[tuple[int, bytes]] = field(default_factory=deque)
    held_bytes: int = 0


class Links:
    def __init__(self, network: Network, journal: Journal, tuning: Tuning) -> None:
        self._network, self._journal, self._tuning = network, journal, tuning
        self.up: dict[str, Link] = {}

    def heartbeats(self) -> dict[str, Heartbeat]:
        return {peer: link.heartbeat for peer, link in self.up.items() if link.heartbeat}

    def heartbeat_of(self, peer: str | None) -> Heartbeat | None:
        return link.heartbeat if peer and (link := self.up.get(peer)) else None

    def congested(self, peer: str) -> bool:
        waiting = self.up[peer].held_bytes + self._network.buffered_bytes(peer)
        return waiting >= self._tuning.send_buffer_bytes

    def socket_is_full(self, peer: str) -> bool:
        """Like `congested`, for messages that do not wait for the disk."""
        return self._network.buffered_bytes(peer) >= self._tuning.send_buffer_bytes

    def send(self, peer: str, message: PeerMessage) -> None:
        if (link := self.up.get(peer)) is None:
            return
        message.term = self._journal.term
        frame = message.SerializeToString()
        if WAITS_FOR_SYNC[message.WhichOneof("kind")]:
            link.held.append((self._journal.revision, frame))
            link.held_bytes += len(frame)
        else:
            self._network.send(peer, frame)

    def offer(self, peer: str | None, message: PeerMessage) -> None:
        """For what is sent again if it is lost: it goes only to a member that has room for it."""
        if peer and self.heartbeat_of(peer) and not self.socket_is_full(peer):
            self.send(peer, message)

    def release_synced(self) -> None:
        for peer, link in self.up.items():
            while link.held and link.held[0][0] <= self._journal.synced_revision:
                _, frame = link.held.popleft()
                link.held_bytes -= len(frame)
                self._network.send(peer, frame)
