"""Which node to try next, and how long to wait."""

import contextlib
import random
from collections.abc import Iterable

from raftcast.client._grpc import TlsMismatch
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unauthenticated, Unavailable, ValidationError
from raftcast.protos.session_pb2 import Welcome

SHORTEST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
_MAX_ADVERTISED = 5  # The most voters that a cluster has.


def backoff_seconds(failures: int) -> float:
    ceiling = min(SHORTEST_BACKOFF_SECONDS * 2.0 ** min(failures, 10), LONGEST_BACKOFF_SECONDS)
    return random.uniform(max(ceiling / 2, SHORTEST_BACKOFF_SECONDS), ceiling)


class Endpoints:
    """The user's endpoints, in order, and then those that the cluster advertises."""

    def __init__(self, given: Iterable[str], discover: bool) -> None:
        self._given = [Address.parse(text) for text in given]
        if not self._given:
            raise ValidationError("at least one endpoint is needed")
        self._discover = discover
        self._advertised: list[Address] = []
        self._epoch = ""
        self._failures: dict[Address, RaftcastError] = {}
        self._has_connected = False

    def in_order(self, after: Address | None = None) -> list[Address]:
        """Every endpoint once, ending with `after`."""
        known = list(dict.fromkeys(self._given + self._advertised))
        start = known.index(after) + 1 if after in known else 0
        return known[start:] + known[:start]

    def check_cluster(self, endpoint: Address, epoch: str) -> None:
        # Seen from here, an advertised address such as 127.0.0.1:7402 may be another cluster's.
        if endpoint not in self._given and epoch != self._epoch:
            raise Unavailable("it belongs to another cluster")

    def on_welcome(self, endpoint: Address, welcome: Welcome) -> None:
        self.check_cluster(endpoint, welcome.epoch)
        self._failures.clear()
        self._has_connected = True
        if self._discover:
            earlier = self._advertised if welcome.epoch == self._epoch else []
            advertised = []
            for text in welcome.endpoints:
                with contextlib.suppress(ValidationError):
                    advertised.append(Address.parse(text))
            # A node that has just started may not have heard from all the others.
            self._advertised = list(dict.fromkeys(advertised + earlier))[:_MAX_ADVERTISED]
            self._epoch = welcome.epoch

    def on_failure(self, endpoint: Address, error: RaftcastError) -> None:
        self._failures[endpoint] = error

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
