"""The real network between nodes: one authenticated TCP connection for each pair."""

import asyncio
import logging
import math
import socket
import ssl
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from google.protobuf.message import DecodeError

from raftcast.cluster.peers.framing import FrameReader, ProtocolError, framed
from raftcast.cluster.peers.handshake import MAX_HANDSHAKE_FRAME_BYTES, Handshake, dials
from raftcast.cluster.peers.links import Receiver
from raftcast.cluster.tuning import MAX_PEER_FRAME_BYTES
from raftcast.core.acceptor import Acceptor
from raftcast.core.addresses import Address
from raftcast.protos.peer_pb2 import PeerMessage

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 0.1
_DIAL_TIMEOUT_SECONDS = 2.0
# Peers send a heartbeat ten times a second. This also bounds a handshake.
_SILENCE_SECONDS = 3.0
_MAX_SOCKETS = 40  # Idle ones make way, so that they cannot lock a peer out.
_WARNING_PERIOD_SECONDS = 10.0
_NO_HANDSHAKE = "it did not finish the handshake; is it a node, with the same secret and TLS?"


class PeerTls(NamedTuple):
    listening: ssl.SSLContext
    dialing: ssl.SSLContext


def _with_tls(tls: PeerTls | None) -> dict[str, Any]:
    return {"ssl": tls.dialing, "ssl_handshake_timeout": _SILENCE_SECONDS} if tls else {}


class TcpNetwork:
    """`guard` runs a call into the replica, and exits the process if it raises.

    `tls` is asked for each connection, since the certificate may have been reloaded.
    """

    def __init__(
        self,
        node: str,
        addresses: Mapping[str, Address],
        secrets: Sequence[bytes],
        guard: Callable[[Callable[[], None]], None],
        tls: Callable[[], PeerTls | None] = lambda: None,
    ) -> None:
        self._tls = tls
        self._node, self._addresses, self.secrets, self.guard = node, addresses, secrets, guard
        self.failed_dials = Counter[str]()
        self._links: dict[str, _Connection] = {}
        self._handshaking: dict[_Connection, None] = {}
        self._warned_at: dict[str | None, float] = {}
        self._acceptor = Acceptor(lambda: _MAX_SOCKETS)
        self._let_go: dict[str, Callable[[], None]] = {}
        self.replica: Receiver

    def send(self, peer: str, frame: bytes) -> None:
        self._links[peer].send(frame)

    def buffered_bytes(self, peer: str) -> int:
        return self._links[peer].transport.get_write_buffer_size()

    def use_secrets(self, secrets: Sequence[bytes]) -> None:
        if secrets != self.secrets:
            self.secrets = secrets
            for connection in [*self._handshaking]:
                connection.transport.abort()
            for connection in self._links.values():
                connection.prove_secrets()

    async def run(self, replica: Receiver, listener: socket.socket) -> None:
        self.replica = replica
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    self._acceptor.run(
                        listener, lambda: _Connection(self, None), self._listening_tls
                    )
                )
                tasks.create_task(self._drop_silent())
                for peer in self._addresses:
                    if dials(self._node, peer):
                        tasks.create_task(self._keep_dialing(peer))
        finally:
            for connection in [*self._links.values(), *self._handshaking]:
                connection.transport.abort()

    def _listening_tls(self) -> ssl.SSLContext | None:
        return tls.listening if (tls := self._tls()) else None

    async def _keep_dialing(self, peer: str) -> None:
        loop = asyncio.get_running_loop()
        while True:
            options = _with_tls(self._tls())
            try:
                async with asyncio.timeout(_DIAL_TIMEOUT_SECONDS):
                    # The name is resolved each time: a container comes back with a new address.
                    _, connection = await loop.create_connection(
                        lambda: _Connection(self, peer), *self._addresses[peer], **options
                    )
                await connection.closed.wait()
            except ssl.SSLCertVerificationError as error:
                self.warn(peer, "", f"its certificate is refused: {error.verify_message}")
            except (ssl.SSLError, ConnectionResetError):
                self.warn(peer, "", _NO_HANDSHAKE)
            except OSError:
                pass  # It is down, which the log has said already.
            await asyncio.sleep(_REDIAL_SECONDS)

    async def _drop_silent(self) -> None:
        # Counts rounds, not seconds, so that a pause of this process does not time its peers out.
        rounds = 6
        while True:
            await asyncio.sleep(_SILENCE_SECONDS / rounds)
            for connection in [*self._links.values(), *self._handshaking]:
                connection.silent_rounds += 1
                if connection.silent_rounds > rounds:
                    if connection.peer and not connection.shares_secret:
                        log.warning("%s no longer shares a secret with this node", connection.peer)
                    connection.transport.abort()

    def begin(self, connection: "_Connection") -> Handshake:
        self._handshaking[connection] = None
        cluster_id = self.replica.cluster_id
        voters = list(self._addresses)
        # Only trying tells which secret a peer has.
        first = self.failed_dials[connection.dialed or ""] % len(self.secrets)
        secrets = [*self.secrets[first:], *self.secrets[:first]]
        return Handshake(secrets, self._node, voters, cluster_id, connection.dialed)

    def establish(self, connection: "_Connection", peer: str, cluster_id: str) -> None:
        if not self.replica.admits(peer, cluster_id):
            raise ProtocolError(f"{peer} belongs to another cluster")
        if previous := self._links.get(peer):
            previous.transport.abort()
            self.end(previous)
        self._handshaking.pop(connection, None)
        connection.peer, self._links[peer] = peer, connection
        if not connection.dialed:
            self._let_go[peer] = self._acceptor.hold(connection.transport)
        log.info("connected to %s", peer)
        self.replica.link_up(peer)

    def end(self, connection: "_Connection") -> None:
        self._handshaking.pop(connection, None)
        if peer := connection.peer:
            connection.peer = None
            del self._links[peer]
            self._let_go.pop(peer, lambda: None)()
            log.warning("lost the connection to %s", peer)
            self.replica.link_down(peer)

    def warn(self, dialed: str | None, caller: str, reason: str) -> None:
        now = asyncio.get_running_loop().time()
        if now - self._warned_at.get(dialed, -math.inf) > _WARNING_PERIOD_SECONDS:
            self._warned_at[dialed] = now
            whom = f"to {dialed} at {self._addresses[dialed]}" if dialed else f"from {caller}"
            log.warning("gave up the peer connection %s: %s", whom, reason)


class _Connection(asyncio.Protocol):
    def __init__(self, network: TcpNetwork, dialed: str | None) -> None:
        self._network, self.dialed = network, dialed
        self._reader = FrameReader()
        self.peer: str | None = None
        self.silent_rounds = 0
        self.shares_secret = False
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._caller = str((transport.get_extra_info("peername") or ["?"])[0])
        self._handshake = self._network.begin(self)
        if opening := self._handshake.opening():
            self.send(opening)

    def connection_lost(self, _error: Exception | None) -> None:
        if self.dialed and not self._handshake.proven:
            self._network.failed_dials[self.dialed] += 1
            self._network.warn(self.dialed, self._caller, _NO_HANDSHAKE)
        self.closed.set()
        self._network.guard(lambda: self._network.end(self))

    def resume_writing(self) -> None:
        self._network.replica.wake()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        if self.shares_secret:  # A peer that no longer does has as long as a silent one.
            self.silent_rounds = 0
        self._network.guard(self._read_frames)

    def send(self, frame: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(framed(frame))

    def prove_secrets(self) -> None:
        proofs = map(self._handshake.own_proof, self._network.secrets)
        self.send(PeerMessage(secret_proofs=proofs).SerializeToString())
        self._compare_secrets()

    def _compare_secrets(self) -> None:
        self.shares_secret = self._handshake.shared_secret(self._network.secrets) is not None

    def _read_frames(self) -> None:
        try:
            while not self.transport.is_closing() and (frame := self._take_frame()) is not None:
                if not self.peer:
                    self._advance_handshake(frame)
                elif (message := self._decode(frame)).secret_proofs:
                    self._handshake.take_proofs(message.secret_proofs)
                    self._compare_secrets()
                else:
                    self._network.replica.receive(self.peer, message)
        except ProtocolError as error:
            self._network.warn(self.dialed, self._caller, str(error))
            self.transport.close()

    def _take_frame(self) -> bytes | None:
        return self._reader.take(MAX_PEER_FRAME_BYTES if self.peer else MAX_HANDSHAKE_FRAME_BYTES)

    @staticmethod
    def _decode(frame: bytes) -> PeerMessage:
        try:
            return PeerMessage.FromString(frame)
        except DecodeError:
            raise ProtocolError("it sent a frame that is not a peer message") from None

    def _advance_handshake(self, frame: bytes) -> None:
        if answer := self._handshake.feed(frame):
            self.send(answer)
        if self._handshake.proven:
            hello = self._handshake.peer()
            self._network.establish(self, hello.node, hello.cluster_id)
            self.shares_secret = True
            if len(self._network.secrets) > 1:
                self.prove_secrets()
