"""A node's certificate, tried out before use, so that a bad one is refused with the cause."""

import asyncio
import contextlib
import functools
import logging
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

import grpc

from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.tcp import PeerTls
from raftcast.core.certificates import read_certificates, read_pem
from raftcast.core.errors import FatalError
from raftcast.server.grpc.serving import running

log = logging.getLogger(__name__)

_HANDSHAKE_TURNS = 3
_TRIAL_SECONDS = 10.0
_UNSUITABLE_PURPOSE = 26  # OpenSSL's X509_V_ERR_INVALID_PURPOSE.


class TlsFiles(NamedTuple):
    certificate: Path
    key: Path
    authority: Path


class Tls:
    """The certificate in use. Each port asks for it when a connection opens."""

    def __init__(self, files: TlsFiles, peer_host: str, advertised_hosts: set[str]) -> None:
        self._load = functools.partial(_Certificate, files, peer_host, advertised_hosts)
        self._current = self._given_to_grpc = self._load()
        # gRPC does not keep this alive by itself.
        self.grpc = grpc.dynamic_ssl_server_credentials(
            self._current.grpc,
            self._news_for_grpc,  # type: ignore[arg-type]  # The stubs leave out its None.
        )
        for host in sorted(advertised_hosts - self._current.named_hosts):
            log.warning("clients are told of %s, which the certificate does not name", host)

    def http(self) -> ssl.SSLContext:
        return self._current.http

    def peers(self) -> PeerTls:
        return self._current.peers

    def expiry(self) -> datetime:
        return self._current.expiry

    async def check_grpc(self) -> None:
        await self._current.check_grpc()

    def check_peers(self, membership: Membership) -> None:
        self._current.check_peers(membership)

    async def reload(self, membership: Membership) -> None:
        """Nothing changes if this raises."""
        new = await asyncio.to_thread(self._load)
        new.check_peers(membership)
        await new.check_grpc()
        new.check_replaces(self._current)
        self._current = new

    def _news_for_grpc(self) -> grpc.ServerCertificateConfiguration | None:
        """On a thread of gRPC's, which would parse the key for each connection if given it."""
        given, self._given_to_grpc = self._given_to_grpc, self._current
        return None if given is self._given_to_grpc else self._given_to_grpc.grpc


class _Certificate:
    """One reading of the files.

    Peers show each other their certificates. Clients show none: they have tokens.
    """

    def __init__(self, files: TlsFiles, peer_host: str, advertised_hosts: set[str]) -> None:
        self._files, self._host = files, peer_host
        self._pair, self._authority = contents = self._read()
        self.http = self._context(ssl.PROTOCOL_TLS_SERVER, ssl.CERT_NONE)
        self.peers = PeerTls(
            listening=self._context(ssl.PROTOCOL_TLS_SERVER, ssl.CERT_REQUIRED),
            dialing=self._context(ssl.PROTOCOL_TLS_CLIENT, ssl.CERT_REQUIRED),
        )
        if self._read() != contents:  # Python's TLS reads for itself, and gRPC's must get the same.
            raise FatalError(f"the certificate {files.certificate} changed while it was being read")
        self.grpc = grpc.ssl_server_certificate_configuration([self._pair])
        self.expiry = self._check(self.http)
        self.named_hosts = {host for host in advertised_hosts if self._trusts(self, host)}

    def check_peers(self, membership: Membership) -> None:
        """A cluster's only member dials nobody, so it can do without clientAuth."""
        if membership.known.by_id.keys() != {membership.identity.node}:
            self._check(self.peers.listening)

    def check_replaces(self, old: "_Certificate") -> None:
        if lost := ", ".join(sorted(old.named_hosts - self.named_hosts)):
            raise FatalError(
                f"the certificate {self._files.certificate} does not name {lost}, "
                "which clients are told of"
            )
        if not old._trusts(self, self._host):
            log.warning("the certificate has a new authority, which peers and clients must trust")

    async def check_grpc(self) -> None:
        """gRPC has a TLS library of its own, which takes fewer kinds of key than Python's."""
        server, credentials = grpc.aio.server(), grpc.ssl_server_credentials([self._pair])
        target = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
        trust = grpc.ssl_channel_credentials(self._authority)
        options = [("grpc.ssl_target_name_override", self._host), ("grpc.enable_http_proxy", 0)]
        try:
            async with (
                running(server, None),
                grpc.aio.secure_channel(target, trust, options) as channel,
            ):
                call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/a/b")
                await call(b"", timeout=_TRIAL_SECONDS)  # A refusal proves the handshake.
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                raise self._unusable("gRPC cannot shake hands") from None
            if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                raise FatalError(f"gRPC could not try the certificate: {error.details()}") from None

    def _read(self) -> tuple[tuple[bytes, bytes], bytes]:
        certificate, key, authority = self._files
        return (read_pem(key), read_certificates(certificate)), read_certificates(authority)

    def _unusable(self, cause: str) -> FatalError:
        return FatalError(
            f"{cause} with the certificate {self._files.certificate}: its key and its "
            "authority's must be RSA, P-256 or P-384"
        )

    def _check(self, listening: ssl.SSLContext) -> datetime:
        """Return when the certificate expires."""
        certificate, authority = self._files.certificate, self._files.authority
        try:
            return self._dial(self._host, listening)
        except ssl.SSLCertVerificationError as error:
            needs_usage = error.verify_code == _UNSUITABLE_PURPOSE
            advice = "; a node's needs both serverAuth and clientAuth" if needs_usage else ""
            raise FatalError(
                f"the certificate {certificate} is not valid for {self._host} under the authority "
                f"{authority}: {error.verify_message.rstrip('.')}{advice}"
            ) from None
        except ssl.SSLError as error:
            raise self._unusable(f"TLS fails ({error.reason})") from None

    def _trusts(self, other: "_Certificate", host: str) -> bool:
        try:
            self._dial(host, other.http)
        except ssl.SSLCertVerificationError:
            return False
        return True

    def _context(self, protocol: "ssl._SSLMethod", verification: ssl.VerifyMode) -> ssl.SSLContext:
        certificate, key, authority = self._files

        def refuse_to_prompt() -> NoReturn:
            raise FatalError(f"the key {key} is encrypted: give one that needs no password")

        context = ssl.SSLContext(protocol)
        context.verify_mode = verification
        context.load_verify_locations(authority)
        try:
            context.load_cert_chain(certificate, key, refuse_to_prompt)
        except ssl.SSLError as error:
            cause = (error.reason or "it holds no key in PEM form").lower().replace("_", " ")
            raise FatalError(f"the key {key} cannot be used with {certificate}: {cause}") from None
        return context

    def _dial(self, host: str, listening: ssl.SSLContext) -> datetime:
        """Shake hands in memory, and return when the certificate expires."""
        to_listener, to_dialer = ssl.MemoryBIO(), ssl.MemoryBIO()
        dialer = self.peers.dialing.wrap_bio(to_dialer, to_listener, server_hostname=host)
        listener = listening.wrap_bio(to_listener, to_dialer, server_side=True)
        for end in (dialer, listener) * _HANDSHAKE_TURNS:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()
        not_after = str((dialer.getpeercert() or {})["notAfter"])
        return datetime.fromtimestamp(ssl.cert_time_to_seconds(not_after), UTC)
