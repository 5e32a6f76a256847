"""Turns a token into an identity, and closes its connections when it expires or is revoked."""

import functools
import hmac
from collections.abc import Callable
from dataclasses import dataclass

from raftcast.access.grants import ADMIN, Permission, allows
from raftcast.access.tokens import ROOT, Tokens, has_expired, hash_secret, token_id
from raftcast.core.clock import Clock
from raftcast.core.credentials import SECRET_PREFIX, is_secret
from raftcast.core.errors import (
    NO_TOKEN,
    Forbidden,
    RaftcastError,
    Unauthenticated,
    Unavailable,
    ValidationError,
)
from raftcast.core.names import check_name
from raftcast.core.sql import Sql
from raftcast.protos.log_pb2 import Token
from raftcast.state.operation import Subject
from raftcast.state.settings import Settings

ANONYMOUS = "anonymous"
_EXPIRY_CHECK_SECONDS = 0.5

Close = Callable[[RaftcastError], None]


@functools.lru_cache(4096)
def _covers(grants: tuple[str, ...], grant: str) -> bool:
    return allows(grants, Permission.parse(grant))


@dataclass(frozen=True, slots=True)
class Principal:
    identity: str
    display_name: str
    agent_type: str = ""
    grants: tuple[str, ...] = (ADMIN,)
    token: Token | None = None  # None for the root token, and without authentication.

    @property
    def account_key(self) -> str:
        return self.token.info.id if self.token else f"name {self.identity}"

    def may(self, action: str, name: str = "") -> bool:
        return allows(self.grants, Permission(action, name))

    def require(self, grant: str) -> None:
        if not _covers(self.grants, grant):
            raise Forbidden(f"the token of {self.identity} lacks the grant {grant}")


class UnknownTokenError(Unauthenticated):
    """It may be so new that this node has yet to apply it."""


class Authenticator(Subject):
    """With no `root_token` nobody is authenticated: a token is the name claimed.

    `has_passed` says whether the cluster's clocks have reached a time, or None if it cannot tell.
    """

    def __init__(
        self, root_token: str | None, clock: Clock, has_passed: Callable[[int], bool | None]
    ) -> None:
        self._root_hash = hash_secret(root_token) if root_token else None
        self._clock, self._has_passed = clock, has_passed
        self._log_time_ms = 0
        self._connections: dict[str, tuple[Token, dict[Close, None]]] = {}
        self._expiring: dict[str, Token] = {}  # Those of them that have an expiry.
        self._revoked: list[str] = []
        clock.call_later(_EXPIRY_CHECK_SECONDS, self._close_expired)

    @property
    def auth_is_off(self) -> bool:
        return self._root_hash is None

    def open(self, db: Sql, _settings: Settings, log_time_ms: int) -> None:
        self.tokens = tokens = Tokens(db, self._revoked.append)
        self._log_time_ms = log_time_ms
        # A snapshot may hold revocations that this node never applied.
        for id_ in [id_ for id_ in self._connections if not tokens.find(id_)]:
            self._close_connections(id_)

    def pass_time(self, log_time_ms: int) -> None:
        self._log_time_ms = log_time_ms
        self.tokens.purge_expired(log_time_ms)

    def announce(self) -> None:
        while self._revoked:
            self._close_connections(self._revoked.pop())

    def require_live(self, id_: str) -> None:
        """The node that took a write may not have known of a revocation that comes before it."""
        token = self.tokens.find(id_)
        if token is None or has_expired(token, self._log_time_ms):
            raise Unauthenticated("the token has expired" if token else "the token was revoked")

    def identify(self, secret: str | None) -> Principal:
        if self._root_hash is None:
            return _claimed(ANONYMOUS if secret is None else secret)
        if not secret:
            raise Unauthenticated(NO_TOKEN)
        digest = hash_secret(secret)
        if hmac.compare_digest(digest, self._root_hash):
            return Principal(ROOT, ROOT)
        if not is_secret(secret):
            raise Unauthenticated(
                "the token is not valid: it is not the root token, and any other is rct_ and "
                "43 characters, with nothing around it"
            )
        token = self.tokens.find(token_id(digest))
        if token is None or not hmac.compare_digest(digest, token.sha256):
            raise UnknownTokenError("the token is not valid, or was revoked")
        if (is_expired := self._has_expired(token)) is None:
            raise Unavailable(
                "the token has expired by this node's clock, which no quorum confirms"
            )
        if is_expired:
            raise Unauthenticated("the token has expired")
        info = token.info
        return Principal(info.identity, info.display_name, info.agent_type, (*info.grants,), token)

    def add_connection(self, principal: Principal, close: Close) -> None:
        if token := principal.token:
            self._connections.setdefault(token.info.id, (token, {}))[1][close] = None
            if token.info.expires_ms:
                self._expiring[token.info.id] = token

    def remove_connection(self, principal: Principal, close: Close) -> None:
        if principal.token and (entry := self._connections.get(principal.token.info.id)):
            entry[1].pop(close, None)
            if not entry[1]:
                del self._connections[principal.token.info.id]
                self._expiring.pop(principal.token.info.id, None)

    def _close_connections(self, id_: str, reason: str = "the token was revoked") -> None:
        self._expiring.pop(id_, None)
        if entry := self._connections.pop(id_, None):
            for close in entry[1]:
                close(Unauthenticated(reason))

    def _has_expired(self, token: Token) -> bool | None:
        # Log time stops while the cluster is down, which must not prolong a token.
        expires_ms = token.info.expires_ms
        return bool(expires_ms) and (
            has_expired(token, self._log_time_ms) or self._has_passed(expires_ms)
        )

    def _close_expired(self) -> None:
        self._clock.call_later(_EXPIRY_CHECK_SECONDS, self._close_expired)
        for id_ in [id_ for id_, token in self._expiring.items() if self._has_expired(token)]:
            self._close_connections(id_, "the token has expired")


def _claimed(name: str) -> Principal:
    if name.startswith(SECRET_PREFIX):  # It would be stored and shown as the author.
        raise Unauthenticated("this cluster has no authentication: give a name, not a real token")
    try:
        check_name("the name given as token", name)
    except ValidationError as error:
        raise Unauthenticated(str(error)) from None
    return Principal(name, name)
