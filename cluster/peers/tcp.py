"""The real network between nodes: one authenticated TCP connection for each pair."""

import asyncio
import logging
import math
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from google.protobuf.message import DecodeError

from raftcast.cluster.peers.framing import FrameReader, ProtocolError, framed
from raftcast.cluster.peers.handshake import MAX_HANDSHAKE_FRAME_BYTES, Handshake, dials_first
from raftcast.cluster.peers.links import ANYBODY, Receiver
from raftcast.cluster.tuning import MAX_PEER_FRAME_BYTES
from raftcast.core.acceptor import Acceptor
from raftcast.core.addresses import Address
from raftcast.protos.peer_pb2 import Hello, PeerMessage

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 0.1
# A founder that is not dialed asks this often whether the members have changed meanwhile.
_ASK_SECONDS = 1.0
_DIAL_TIMEOUT_SECONDS = 2.0
# Peers send a heartbeat ten times a second. This also bounds a handshake.
_SILENCE_SECONDS = 3.0
_SPARE_SOCKETS = 40  # Beside the links. Idle ones make way, so that they cannot lock a peer out.
_WARNING_PERIOD_SECONDS = 10.0
_NO_HANDSHAKE = "it did not finish the handshake; is it a node, with the same secret and TLS?"


class PeerTls(NamedTuple):
    listening: ssl.SSLContext
    dialing: ssl.SSLContext


class _Dial(NamedTuple):
    peer: str
    address: str
    first_secret: int  # Only trying tells which a peer has.
    is_probe: bool = False
    folder_id: str = ""  # If only that one will do.


def _with_tls(tls: PeerTls | None) -> dict[str, Any]:
    return {"ssl": tls.dialing, "ssl_handshake_timeout": _SILENCE_SECONDS} if tls else {}


class TcpNetwork:
    """`guard` runs a call into the replica, and exits the process if it raises.

    `tls` is asked for each connection, since the certificate may have been reloaded.
    """

    def __init__(
        self,
        node: str,
        secrets: Sequence[bytes],
        guard: Callable[[Callable[[], None]], None],
        tls: Callable[[], PeerTls | None] = lambda: None,
    ) -> None:
        self._tls = tls
        self._node, self.secrets, self.guard = node, secrets, guard
        self._wanted: Mapping[str, Sequence[str]] = {}
        self._wanted_changed = asyncio.Event()
        self._probes: set[asyncio.Task[None]] = set()
        self._links: dict[str, _Connection] = {}
        self._handshaking: dict[_Connection, None] = {}
        self._warned_at: dict[str | None, float] = {}
        self._acceptor = Acceptor(lambda: len(self._let_go) + _SPARE_SOCKETS)
        self._let_go: dict[str, Callable[[], None]] = {}
        self.replica: Receiver

    def send(self, peer: str, frame: bytes) -> None:
        self._links[peer].send(frame)

    def buffered_bytes(self, peer: str) -> int:
        return self._links[peer].transport.get_write_buffer_size()

    def connect(self, addresses: Mapping[str, Sequence[str]]) -> None:
        self._wanted = addresses
        self._wanted_changed.set()

    def probe(
        self, peer: str, address: str, done: Callable[[bool | str], None], folder_id: str = ""
    ) -> None:
        async def probe() -> None:
            found: bool | str = False
            for first in range(len(self.secrets)):
                found = await self._dial(
                    _Dial(peer, address, first, is_probe=True, folder_id=folder_id)
                )
                if found != _NO_HANDSHAKE:
                    break
            self.guard(lambda: done(found))

        self._probes.add(task := asyncio.create_task(probe()))
        task.add_done_callback(self._probes.discard)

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
                await self._dial_wanted(tasks)
        finally:
            for connection in [*self._links.values(), *self._handshaking]:
                connection.transport.abort()

    def _listening_tls(self) -> ssl.SSLContext | None:
        return tls.listening if (tls := self._tls()) else None

    async def _dial_wanted(self, tasks: asyncio.TaskGroup) -> None:
        dialers: dict[tuple[str, ...], asyncio.Task[None]] = {}
        while True:
            wanted = {(peer, *each) for peer, each in self._wanted.items() if peer and each}
            wanted |= {(ANYBODY, address) for address in self._wanted.get(ANYBODY, ())}
            for target in dialers.keys() - wanted:
                dialers.pop(target).cancel()
            for target in wanted - dialers.keys():
                dialers[target] = tasks.create_task(self._keep_dialing(*target))
            self._close_unwanted()
            await self._wanted_changed.wait()
            self._wanted_changed.clear()

    def _close_unwanted(self) -> None:
        for peer, connection in self._links.items() if ANYBODY not in self._wanted else ():
            if connection.dial and peer not in self._wanted:
                connection.is_wanted = False
                connection.transport.close()

    async def _keep_dialing(self, peer: str, *addresses: str) -> None:
        failures = 0
        while True:
            if not (self.replica.hello(peer).members_changed or dials_first(self._node, peer)):
                await asyncio.sleep(_ASK_SECONDS)
            if link := self._links.get(peer):
                await link.closed.wait()
            else:
                first_secret, place = divmod(failures, len(addresses))
                dial = _Dial(peer, addresses[place], first_secret % len(self.secrets))
                if isinstance(found := await self._dial(dial), str):
                    self.warn(dial, "", found)
                failures += found is not True
                if found is True and peer == ANYBODY:
                    await asyncio.sleep(_ASK_SECONDS)
            await asyncio.sleep(_REDIAL_SECONDS)

    async def _dial(self, dial: _Dial) -> bool | str:
        """Once the connection has closed: whether the peer answered, or what was wrong."""
        try:
            async with asyncio.timeout(_DIAL_TIMEOUT_SECONDS):
                # The name is resolved each time: a container comes back with a new address.
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(self, dial),
                    *Address.parse(dial.address),
                    **_with_tls(self._tls()),
                )
        except ssl.SSLCertVerificationError as error:
            return f"its certificate is refused: {error.verify_message}"
        except (ssl.SSLError, ConnectionResetError):
            return _NO_HANDSHAKE
        except OSError:
            return False  # It is down, which the log has said already.
        await connection.closed.wait()
        return connection.complaint or True

    async def _drop_silent(self) -> None:
        # Counts rounds, not seconds, so that a pause of this process does not time its peers out.
        rounds = 6
        while True:
            await asyncio.sleep(_SILENCE_SECONDS / rounds)
            self._close_unwanted()
            for connection in [*self._links.values(), *self._handshaking]:
                connection.silent_rounds += 1
                if connection.silent_rounds > rounds:
                    if connection.peer and not connection.shares_secret:
                        log.warning("%s no longer shares a secret with this node", connection.peer)
                    connection.transport.abort()

    def begin(self, connection: "_Connection") -> Handshake:
        self._handshaking[connection] = None
        dial = connection.dial
        hello, first = self.replica.hello(dial and dial.peer), dial.first_secret if dial else 0
        hello.is_probe = dial is not None and dial.is_probe
        secrets = [*self.secrets[first:], *self.secrets[:first]]
        return Handshake(secrets, hello, is_dialer=dial is not None)

    def establish(self, connection: "_Connection", hello: Hello) -> None:
        peer = hello.node
        if not self.replica.admits(peer, hello.cluster_id, hello.dials_voter):
            raise ProtocolError(f"{peer} belongs to another cluster")
        if previous := self._links.get(peer):
            if previous.folder_id != hello.folder_id:
                raise ProtocolError(f"another node with the id {peer} is connected: stop one")
            is_preferred = bool(connection.dial) == dials_first(self._node, peer)
            is_asking = (
                not connection.dial.peer
                if connection.dial
                else not hello.dialed and hello.members_changed
            )
            if is_asking or (not is_preferred and bool(connection.dial) != bool(previous.dial)):
                connection.transport.close()
                return
            previous.transport.abort()
            self.end(previous)
        self._handshaking.pop(connection, None)
        connection.peer, connection.folder_id, self._links[peer] = peer, hello.folder_id, connection
        if not connection.dial:
            self._let_go[peer] = self._acceptor.hold(connection.transport)
        log.info("connected to %s", peer)
        self.replica.link_up(peer)

    def end(self, connection: "_Connection") -> None:
        self._handshaking.pop(connection, None)
        if peer := connection.peer:
            connection.peer = None
            del self._links[peer]
            self._let_go.pop(peer, lambda: None)()
            if connection.is_wanted:
                log.warning("lost the connection to %s", peer)
            self.replica.link_down(peer)

    def warn(self, dial: _Dial | None, caller: str, reason: str) -> None:
        now, dialed = asyncio.get_running_loop().time(), dial.peer if dial else None
        if now - self._warned_at.get(dialed, -math.inf) > _WARNING_PERIOD_SECONDS:
            self._warned_at[dialed] = now
            whom = f"to {dialed or 'the node'} at {dial.address}" if dial else f"from {caller}"
            log.warning("gave up the peer connection %s: %s", whom, reason)


class _Connection(asyncio.Protocol):
    def __init__(self, network: TcpNetwork, dial: _Dial | None) -> None:
        self._network, self.dial = network, dial
        self.folder_id, self.complaint, self.is_wanted = "", "", True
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
        if not self._handshake.proven:
            self.complaint = self.complaint or _NO_HANDSHAKE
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
            self.complaint = str(error)
            if not self.dial:  # Otherwise its dialer does.
                self._network.warn(None, self._caller, self.complaint)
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
            if self.dial and self.dial.folder_id not in ("", hello.folder_id):
                raise ProtocolError("it has another data folder")
            if not self._handshake.makes_link(hello):
                self.transport.close()
                return
            self._network.establish(self, hello)
            self.shares_secret = True
            if len(self._network.secrets) > 1:
                self.prove_secrets()
