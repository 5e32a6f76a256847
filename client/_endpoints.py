"""Which node to try next, and how long to wait."""

import contextlib
import hashlib
import math
import os
import random
import re
import time
from collections.abc import Iterable
from typing import NamedTuple, Self

from raftcast.client._proxies import grpc_proxy, websocket_proxy, without_login
from raftcast.client._stream import TlsMismatch
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable, ValidationError
from raftcast.core.names import quoted
from raftcast.protos.cluster_pb2 import StatusResponse
from raftcast.protos.session_pb2 import Welcome

SHORTEST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
_FULL_SECONDS = 30.0
_SHUN_FULL_SECONDS = 600.0  # Or spreading would keep returning to a node that has no room.
_MAX_ADVERTISED = 1024
# Each may take seconds to fail, so a round of a cluster with many relays tries only some.
_ADVERTISED_IN_A_ROUND = 8
_TRIES_FOR_A_MOVE = 3
_URL = re.compile(
    r"(?P<scheme>wss?)://(?P<host>\[[^\]]*\]|[^/:@]+)(?::(?P<port>\d+))?(?P<path>(?:/[\w.~%-]*)*)",
    re.ASCII | re.IGNORECASE,
)
_DEFAULT_PORTS = {"ws": 80, "wss": 443}


def backoff_seconds(failures: int) -> float:
    ceiling = min(SHORTEST_BACKOFF_SECONDS * 2.0 ** min(failures, 10), LONGEST_BACKOFF_SECONDS)
    return random.uniform(max(ceiling / 2, SHORTEST_BACKOFF_SECONDS), ceiling)


class Endpoint(NamedTuple):
    address: Address
    scheme: str = ""  # ws, wss, or none for gRPC.
    path: str = ""  # Where a proxy serves the node's HTTP port.

    @classmethod
    def parse(cls, text: str) -> Self:
        if "/" not in text:
            return cls(Address.parse(text))
        if not (url := _URL.fullmatch(text.strip())):
            raise ValidationError(
                f"{quoted(text)} is not an endpoint: write HOST:PORT for gRPC, or ws://HOST:PORT "
                "or wss://HOST:PORT for the HTTP port"
            )
        scheme = url["scheme"].lower()
        port = url["port"] or _DEFAULT_PORTS[scheme]
        return cls(Address.parse(f"{url['host']}:{port}"), scheme, url["path"].rstrip("/"))

    def with_proxy(self) -> str:
        """For an error, which may well be the proxy's."""
        proxy = (websocket_proxy if self.scheme else grpc_proxy)(self.address)
        return f"{self} through the proxy {without_login(proxy)}" if proxy else str(self)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}" if self.scheme else str(self.address)


class Endpoints:
    """The user's endpoints, in order, and then those that the cluster advertises.

    With `spread`, the order is a random one of this client's own, by rendezvous hashing: a node
    that comes or goes changes no other's place in it, so only that node's share of clients move.
    """

    def __init__(
        self, given: Iterable[str], discover: bool, spread: bool, has_authority: bool
    ) -> None:
        self._given = [Endpoint.parse(text) for text in given]
        if not self._given:
            raise ValidationError("at least one endpoint is needed")
        if has_authority and (plain := [each for each in self._given if each.scheme == "ws"]):
            raise ValidationError(
                f"{plain[0]} has no TLS: with an authority to trust, write wss://"
            )
        self._discover, self._salt = discover, os.urandom(16) if spread else None
        self._advertised: list[Endpoint] = []
        self._epoch = ""
        self._failures: dict[Endpoint, RaftcastError] = {}
        self.has_connected = self._reaches_advertised = False
        self._not_ready: set[Endpoint] = set()
        self._shunned_until: dict[Endpoint, float] = {}
        self._left_full_at: list[float] = []

    def in_order(self, after: Endpoint | None = None) -> list[Endpoint]:
        """The endpoints of one round, each once, ending with `after`."""
        given, advertised = self._ranked(self._given), self._advertised[:_ADVERTISED_IN_A_ROUND]
        is_spreading = self._salt and self._reaches_advertised
        known = list(dict.fromkeys(advertised + given if is_spreading else given + advertised))
        start = known.index(after) + 1 if after in known else 0
        return known[start:] + known[:start]

    def better_than(self, current: Endpoint) -> list[Endpoint]:
        """Where to try to move, best first.

        A given endpoint that no node advertises comes last. It may be a second name for a node,
        which would then get two shares. It is still tried, since the others may be out of reach.
        """
        advertised, now = set(self._advertised), time.monotonic()
        order = self._advertised + self._ranked(e for e in self._given if e not in advertised)
        better = [
            each
            for each in (order[: order.index(current)] if current in order else order)
            if each not in self._not_ready and self._shunned_until.get(each, -math.inf) < now
        ]
        given = [each for each in better if each in self._given]
        return list(dict.fromkeys(better[:_TRIES_FOR_A_MOVE] + given[:_TRIES_FOR_A_MOVE]))

    def check_cluster(self, endpoint: Endpoint, epoch: str) -> None:
        # Seen from here, an advertised address such as 127.0.0.1:7402 may be another cluster's.
        if endpoint not in self._given and epoch != self._epoch:
            raise Unavailable("it belongs to another cluster")

    def on_welcome(self, endpoint: Endpoint, welcome: Welcome) -> None:
        self.check_cluster(endpoint, welcome.epoch)
        self._failures.clear()
        self.has_connected = True
        self._reaches_advertised |= endpoint not in self._given
        if self._discover:
            # A node that has just started may not have heard from all the others.
            earlier = self._advertised if welcome.epoch == self._epoch else []
            texts = welcome.http_endpoints if endpoint.scheme else welcome.endpoints
            self._learn(endpoint, texts, earlier)
            self._epoch = welcome.epoch

    def on_status(self, endpoint: Endpoint, status: StatusResponse) -> None:
        """The welcome is old by now, and nodes may have been added or removed."""
        ready = {
            n.http_address if endpoint.scheme else n.grpc_address: n.ready for n in status.nodes
        }
        self._not_ready = set(_parsed((text for text in ready if not ready[text]), endpoint.scheme))
        if self._discover:
            self._learn(endpoint, ready, self._advertised if "" in ready else [])

    def _learn(self, source: Endpoint, texts: Iterable[str], earlier: list[Endpoint]) -> None:
        advertised = _parsed(texts, source.scheme)
        # Through a proxy, the nodes' own addresses are seldom reachable, or meant to be used.
        ports = {each.address.port for each in advertised}
        if source.scheme and (source.path or source.address.port not in ports):
            advertised = []
        most = min(max(len(advertised), _ADVERTISED_IN_A_ROUND), _MAX_ADVERTISED)
        self._advertised = self._ranked(list(dict.fromkeys(advertised + earlier))[:most])

    def _ranked(self, endpoints: Iterable[Endpoint]) -> list[Endpoint]:
        if not (salt := self._salt):
            return list(endpoints)
        # Workers that were forked with one client must differ too.
        return sorted(
            endpoints,
            key=lambda each: hashlib.sha256(salt + f"{os.getpid()} {each}".encode()).digest(),
        )

    def on_failure(self, endpoint: Endpoint, error: RaftcastError) -> None:
        self._failures[endpoint] = error

    def may_leave_full_node(self, endpoint: Endpoint) -> bool:
        """Until as many have been left lately as there are others. The refusal then stands."""
        now = time.monotonic()
        self._left_full_at = [at for at in self._left_full_at if now - at < _FULL_SECONDS]
        if may_leave := len(self._left_full_at) < len(self.in_order()) - 1:
            self._left_full_at.append(now)
            self._shunned_until = {e: at for e, at in self._shunned_until.items() if at > now}
            self._shunned_until[endpoint] = now + _SHUN_FULL_SECONDS
        return may_leave

    def check_trust(self) -> None:
        """Raise if TLS failed on every node, unless this client has connected before."""
        failures = self._failures.values()
        if not self.has_connected and all(isinstance(each, TlsMismatch) for each in failures):
            raise Unauthenticated(self.explain_failures())

    def explain_failures(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for endpoint, error in self._failures.items():
            by_reason.setdefault(str(error), []).append(endpoint.with_proxy())
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in by_reason.items())


def _parsed(addresses: Iterable[str], scheme: str) -> list[Endpoint]:
    endpoints = []
    for text in addresses:
        with contextlib.suppress(ValidationError):
            endpoints.append(Endpoint(Address.parse(text), scheme))
    return endpoints
