"""How two nodes prove the cluster secret to each other, before either reads anything else.

    dialer    Hello ->            proof ->
    listener            <- Hello            <- proof

A proof is an HMAC over its sender's side and both Hellos, whose nonces make it good for this
connection only. The listener proves nothing until the dialer has.

While the secret is rotated a node has two. The dialer proves one of them, and the listener answers
with the same. Later both prove all that they have, on the open connection, so that it can outlive
the secret that opened it: closing it would fail the writes in flight.
"""

import hmac
from collections.abc import Sequence
from secrets import token_bytes

from google.protobuf.message import DecodeError

from raftcast.cluster.peers.framing import ProtocolError
from raftcast.core.names import quoted
from raftcast.protos.peer_pb2 import Hello

PROTOCOL = 1
MAX_HANDSHAKE_FRAME_BYTES = 4096
_MAX_SECRETS = 2


class Handshake:
    """A dialer uses the first of `secrets`, and a listener accepts any."""

    def __init__(self, secrets: Sequence[bytes], own: Hello, *, is_dialer: bool) -> None:
        self._secrets, self._is_dialer = secrets[:1] if is_dialer else secrets, is_dialer
        self._own = Hello(protocol=PROTOCOL, nonce=token_bytes(16))
        self._own.MergeFrom(own)
        self._sent = self._own.SerializeToString()
        self._received: bytes | None = None
        self._peers_proofs: Sequence[bytes] = ()
        self.proven = False

    def opening(self) -> bytes | None:
        return self._sent if self._is_dialer else None

    def feed(self, frame: bytes) -> bytes | None:
        """Take the other side's next frame, and return the answer to send."""
        is_dialer = self._is_dialer
        if self._received is None:
            self._received = frame
            return self.own_proof(self._secrets[0]) if is_dialer else self._sent
        self.take_proofs([frame])
        if (secret := self.shared_secret(self._secrets)) is None:
            raise ProtocolError("it does not have this cluster's secret")
        self.proven = True
        return None if is_dialer else self.own_proof(secret)

    def own_proof(self, secret: bytes) -> bytes:
        return self._proof(secret, of_dialer=self._is_dialer)

    def take_proofs(self, proofs: Sequence[bytes]) -> None:
        """They replace the other side's earlier ones."""
        self._peers_proofs = proofs[:_MAX_SECRETS]

    def shared_secret(self, secrets: Sequence[bytes]) -> bytes | None:
        """The first of these that the other side has proved."""
        for secret in secrets:
            expected = self._proof(secret, of_dialer=not self._is_dialer)
            if any(hmac.compare_digest(proof, expected) for proof in self._peers_proofs):
                return secret
        return None

    def peer(self) -> Hello:
        """Once it is proven: who the other side is, if it is a node that belongs here."""
        try:
            hello = Hello.FromString(self._received or b"")
        except DecodeError:
            raise ProtocolError("it does not speak the peer protocol") from None
        if hello.protocol != PROTOCOL:
            raise ProtocolError(f"it speaks peer protocol {hello.protocol}, not {PROTOCOL}")
        own = self._own
        dialer, listener = (own, hello) if self._is_dialer else (hello, own)
        if own.cluster_id and hello.cluster_id not in ("", own.cluster_id) and dialer.is_probe:
            raise ProtocolError(f"it belongs to another cluster, {quoted(hello.cluster_id)}")
        if dialer.dialed not in ("", listener.node):
            raise ProtocolError(
                f"it is node {quoted(hello.node)}: check the addresses on both"
                if self._is_dialer
                else f"it is node {quoted(hello.node)}, and expects {quoted(hello.dialed)} here"
            )
        if not (own.members_changed or hello.members_changed) and hello.voters != own.voters:
            raise ProtocolError(f"its voters are {quoted(','.join(hello.voters))}")
        if hello.node == own.node and not dialer.is_probe:
            raise ProtocolError("it has this node's id")
        return hello

    def makes_link(self, peer: Hello) -> bool:
        """Founders keep to one way of dialing, which a firewall or a proxy may count on.

        The other way only finds out whether the members have changed.
        """
        dialer, listener = (self._own, peer) if self._is_dialer else (peer, self._own)
        is_allowed = dialer.members_changed or listener.members_changed
        return not dialer.is_probe and (is_allowed or dials_first(dialer.node, listener.node))

    def _proof(self, secret: bytes, *, of_dialer: bool) -> bytes:
        hellos = [self._sent, self._received or b""]
        if not self._is_dialer:
            hellos.reverse()
        transcript = b"".join(len(hello).to_bytes(4) + hello for hello in hellos)
        side = b"raftcast dialer" if of_dialer else b"raftcast listener"
        return hmac.digest(secret, side + transcript, "sha256")


def dials_first(node: str, peer: str) -> bool:
    """Each pair of nodes has one connection. If both open one, that of the lower id stays."""
    return node < peer
