"""How two nodes prove the cluster secret to each other, before either reads anything else.

    dialer    Hello ->            proof ->
    listener            <- Hello            <- proof

A proof is an HMAC over its sender's side and both Hellos, whose nonces make it good for this
connection only. The listener proves nothing until the dialer has.
"""

import hmac
import secrets
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from raftcast.cluster.peers.framing import ProtocolError
from raftcast.core.names import quoted
from raftcast.protos.peer_pb2 import Hello

PROTOCOL = 1
MAX_HANDSHAKE_FRAME_BYTES = 4096


class Handshake:
    """`dialed` names the node that this one called; None on the listening side."""

    def __init__(
        self, secret: bytes, node: str, voters: Sequence[str], cluster_id: str, dialed: str | None
    ) -> None:
        self._secret, self._dialed = secret, dialed
        self._own = Hello(
            protocol=PROTOCOL,
            node=node,
            voters=sorted(voters),
            cluster_id=cluster_id,
            nonce=secrets.token_bytes(16),
        )
        self._sent = self._own.SerializeToString()
        self._received: bytes | None = None
        self.proven = False

    def opening(self) -> bytes | None:
        return self._sent if self._dialed else None

    def feed(self, frame: bytes) -> bytes | None:
        """Take the other side's next frame, and return the answer to send."""
        is_dialer = self._dialed is not None
        if self._received is None:
            self._received = frame
            return self._proof(of_dialer=True) if is_dialer else self._sent
        if not hmac.compare_digest(frame, self._proof(of_dialer=not is_dialer)):
            raise ProtocolError("it does not have this cluster's secret")
        self.proven = True
        return None if is_dialer else self._proof(of_dialer=False)

    def peer(self) -> Hello:
        """Once it is proven: who the other side is, if it is a node that belongs here."""
        try:
            hello = Hello.FromString(self._received or b"")
        except DecodeError:
            raise ProtocolError("it does not speak the peer protocol") from None
        if hello.protocol != PROTOCOL:
            raise ProtocolError(f"it speaks peer protocol {hello.protocol}, not {PROTOCOL}")
        if list(hello.voters) != list(self._own.voters):
            raise ProtocolError(f"its voters are {quoted(','.join(hello.voters))}")
        callers = [voter for voter in self._own.voters if dials(voter, self._own.node)]
        if hello.node not in ([self._dialed] if self._dialed else callers):
            raise ProtocolError(f"it is node {quoted(hello.node)}: check --peers on both")
        return hello

    def _proof(self, *, of_dialer: bool) -> bytes:
        hellos = [self._sent, self._received or b""]
        if self._dialed is None:
            hellos.reverse()
        transcript = b"".join(len(hello).to_bytes(4) + hello for hello in hellos)
        side = b"raftcast dialer" if of_dialer else b"raftcast listener"
        return hmac.digest(self._secret, side + transcript, "sha256")


def dials(node: str, peer: str) -> bool:
    """Each pair of nodes has one connection, which the lower id opens."""
    return node < peer
