"""Which node to try next, and how long to wait."""

import contextlib
import random
import re
import time
from collections.abc import Iterable
from typing import NamedTuple, Self

from raftcast.client._stream import TlsMismatch
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable, ValidationError
from raftcast.core.names import quoted
from raftcast.protos.session_pb2 import Welcome

SHORTEST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
_FULL_SECONDS = 30.0
_MAX_ADVERTISED = 5  # The most voters that a cluster has.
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

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}" if self.scheme else str(self.address)


class Endpoints:
    """The user's endpoints, in order, and then those that the cluster advertises."""

    def __init__(self, given: Iterable[str], discover: bool, has_authority: bool) -> None:
        self._given = [Endpoint.parse(text) for text in given]
        if not self._given:
            raise ValidationError("at least one endpoint is needed")
        if has_authority and (plain := [each for each in self._given if each.scheme == "ws"]):
            raise ValidationError(
                f"{plain[0]} has no TLS: with an authority to trust, write wss://"
            )
        self._discover = discover
        self._advertised: list[Endpoint] = []
        self._epoch = ""
        self._failures: dict[Endpoint, RaftcastError] = {}
        self._has_connected = False
        self._left_full_at: list[float] = []

    def in_order(self, after: Endpoint | None = None) -> list[Endpoint]:
        """Every endpoint once, ending with `after`."""
        known = list(dict.fromkeys(self._given + self._advertised))
        start = known.index(after) + 1 if after in known else 0
        return known[start:] + known[:start]

    def check_cluster(self, endpoint: Endpoint, epoch: str) -> None:
        # Seen from here, an advertised address such as 127.0.0.1:7402 may be another cluster's.
        if endpoint not in self._given and epoch != self._epoch:
            raise Unavailable("it belongs to another cluster")

    def on_welcome(self, endpoint: Endpoint, welcome: Welcome) -> None:
        self.check_cluster(endpoint, welcome.epoch)
        self._failures.clear()
        self._has_connected = True
        if self._discover:
            earlier = self._advertised if welcome.epoch == self._epoch else []
            advertised = []
            for text in welcome.http_endpoints if endpoint.scheme else welcome.endpoints:
                with contextlib.suppress(ValidationError):
                    advertised.append(Endpoint(Address.parse(text), endpoint.scheme))
            # Through a proxy, the nodes' own addresses are seldom reachable, or meant to be used.
            ports = {each.address.port for each in advertised}
            if endpoint.scheme and (endpoint.path or endpoint.address.port not in ports):
                advertised = []
            # A node that has just started may not have heard from all the others.
            self._advertised = list(dict.fromkeys(advertised + earlier))[:_MAX_ADVERTISED]
            self._epoch = welcome.epoch

    def on_failure(self, endpoint: Endpoint, error: RaftcastError) -> None:
        self._failures[endpoint] = error

    def may_leave_full_node(self) -> bool:
        """Until as many have been left lately as there are others. The refusal then stands."""
        now = time.monotonic()
        self._left_full_at = [at for at in self._left_full_at if now - at < _FULL_SECONDS]
        if may_leave := len(self._left_full_at) < len(self.in_order()) - 1:
            self._left_full_at.append(now)
        return may_leave

    def check_trust(self) -> None:
        """Raise if TLS failed on every node, unless this client has connected before."""
        failures = self._failures.values()
        if not self._has_connected and all(isinstance(each, TlsMismatch) for each in failures):
            raise Unauthenticated(self.explain_failures())

    def explain_failures(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for endpoint, error in self._failures.items():
            by_reason.setdefault(str(error), []).append(str(endpoint))
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in by_reason.items())
