"""Everything that a client can make this node hold, counted against its token.

Each token has a share of each resource. Together they may hold the node's limit, and beyond that a
quarter more is reserved for tokens that hold little. So one token can use all that the node has to
offer, as a fleet does, and still leaves room for others.
"""

import enum
import logging
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from raftcast.core import limits
from raftcast.core.clock import Clock
from raftcast.core.errors import LimitExceeded
from raftcast.core.names import quoted

log = logging.getLogger(__name__)

_RESERVE = 1 / 4
_LITTLE = 1 / 40  # So ten tokens at least fit in the reserve.
_REPORTED_REFUSALS = 100  # Pairs of an identity and a limit, the most recent.
_LOG_SECONDS = 10.0


class Resource(enum.StrEnum):
    CONNECTIONS = "connections"
    SUBSCRIPTIONS = "subscriptions"
    ROOMS = "rooms"
    REQUEST_BYTES = "request-bytes"
    UNSENT_BYTES = "unsent-bytes"
    GRPC_SOCKETS = "grpc-sockets"
    HTTP_SOCKETS = "http-sockets"


# Looking a member up on its class is slow.
CONNECTIONS, SUBSCRIPTIONS, ROOMS, REQUEST_BYTES, UNSENT_BYTES, GRPC_SOCKETS, HTTP_SOCKETS = (
    Resource
)

DEFAULT_SHARES = {
    CONNECTIONS: limits.MAX_CONNECTIONS,
    SUBSCRIPTIONS: limits.MAX_SUBSCRIPTIONS,
    ROOMS: limits.MAX_FOLLOWED_ROOMS,
    REQUEST_BYTES: limits.MAX_REQUEST_MIB * limits.MIB,
    UNSENT_BYTES: limits.MAX_UNSENT_MIB * limits.MIB,
    GRPC_SOCKETS: limits.MAX_CONNECTIONS,
    HTTP_SOCKETS: limits.MAX_CONNECTIONS,
}


class NoRoom(LimitExceeded):
    """Unlike other limits, this is one node's, so another may have room."""


@dataclass(slots=True, eq=False)
class Account:
    """One token's, on this node. Without tokens, one identity's."""

    accounts: "Accounts"
    key: str
    identity: str
    held: Counter[Resource] = field(default_factory=Counter)
    # See admission.py and budget.py.
    load: int = 0
    held_back: OrderedDict[Callable[[], object], bool] | None = None
    passed: int = 0
    debt_seconds: float = 0.0
    blocked: list[Callable[[], None]] | None = None  # Each waits for its unsent bytes to fall.

    def has_room(self, resource: Resource, amount: int = 0) -> bool:
        accounts, held = self.accounts, self.held[resource] + amount
        total, limit = accounts.totals[resource] + amount, accounts.limits[resource]
        return held <= accounts.shares[resource] and (
            total <= limit
            or (total <= limit * (1 + _RESERVE) and held <= math.ceil(limit * _LITTLE))
        )

    def may_be_sent_more(self) -> bool:
        is_held = self.accounts.totals[UNSENT_BYTES] and self.held[UNSENT_BYTES]
        return not is_held or self.has_room(UNSENT_BYTES)

    def take(self, resource: Resource, amount: int = 1) -> None:
        if not self.has_room(resource, amount):
            raise self.refuse(resource, amount)
        self.add(resource, amount)

    def add(self, resource: Resource, amount: int) -> None:
        """For what is held already, and so cannot be refused."""
        self.held[resource] += amount
        self.accounts.totals[resource] += amount

    def release(self, resource: Resource, amount: int = 1) -> None:
        self.held[resource] -= amount
        self.accounts.totals[resource] -= amount
        assert self.held[resource] >= 0, "only what was taken is released"
        if self.blocked and self.may_be_sent_more():
            blocked, self.blocked = self.blocked, None
            for resume in blocked:
                resume()
        self.close_if_unused()

    def refuse(self, resource: Resource, amount: int = 0) -> NoRoom:
        accounts, share = self.accounts, self.accounts.shares[resource]
        if self.held[resource] + amount > share:
            error = NoRoom(f"a token is limited to {share:,} {resource} on a node")
        else:
            error = NoRoom(f"a node is limited to {accounts.limits[resource]:,} {resource}")
        accounts.note_refusal(self.identity, resource, error)
        return error

    def close_if_unused(self) -> None:
        """Otherwise a client could shed what it holds by connecting again."""
        if not self.held[CONNECTIONS] and not self.load and not self.held.total():
            self.accounts.close(self)


@dataclass(slots=True)
class Refusals:
    count: int = 0
    logged_at: float = -math.inf


class Accounts:
    """`shares` replace the defaults. `ceilings` are what the system allows, reserve and all."""

    def __init__(
        self, clock: Clock, shares: Mapping[Resource, int], ceilings: Mapping[Resource, int]
    ) -> None:
        self._clock = clock
        self.limits = {
            each: min(
                max(default, shares.get(each, 0)), int(ceilings.get(each, 2**62) / (1 + _RESERVE))
            )
            for each, default in DEFAULT_SHARES.items()
        }
        self.shares = {
            each: min(shares.get(each, most), most) for each, most in self.limits.items()
        }
        self.totals = dict.fromkeys(Resource, 0)
        self.by_key: dict[str, Account] = {}
        self.refusals = OrderedDict[tuple[str, str], Refusals]()
        self.refused = 0

    def open(self, key: str, identity: str) -> Account:
        """Something must then be taken from it."""
        if (account := self.by_key.get(key)) is None:
            account = self.by_key[key] = Account(self, key, identity)
        return account

    def close(self, account: Account) -> None:
        if self.by_key.get(account.key) is account:
            del self.by_key[account.key]

    def note_refusal(self, identity: str, limit: str, error: LimitExceeded) -> None:
        """The identity is empty for a client that has shown no token."""
        refusals = self.refusals.pop((identity, limit), None) or Refusals()
        self.refusals[identity, limit] = refusals
        if len(self.refusals) > _REPORTED_REFUSALS:
            self.refusals.popitem(last=False)
        self.refused += 1
        refusals.count += 1
        if (now := self._clock.now()) - refusals.logged_at > _LOG_SECONDS:
            refusals.logged_at = now
            log.warning("refused %s: %s", quoted(identity) if identity else "a client", error)
