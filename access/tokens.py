"""The replicated table of tokens. It holds their hashes, never their secrets."""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple

from raftcast.access.grants import ROOM, Permission, allows, check_grants
from raftcast.core import limits
from raftcast.core.credentials import is_secret
from raftcast.core.errors import Conflict, LimitExceeded, ValidationError
from raftcast.core.names import check_name, check_number
from raftcast.core.sql import Sql
from raftcast.protos.access_pb2 import CreateTokenRequest, ListTokensResponse, TokenInfo
from raftcast.protos.log_pb2 import Token

ROOT = "root"

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS tokens (
        id TEXT PRIMARY KEY,
        identity TEXT NOT NULL,
        expires_log_ms INTEGER,
        token BLOB NOT NULL,
        rate_debt_until_ms REAL NOT NULL  -- When its send allowance is full again, in log time.
    )""",
    "CREATE INDEX IF NOT EXISTS tokens_by_identity ON tokens (identity)",
    "CREATE INDEX IF NOT EXISTS tokens_by_expiry ON tokens (expires_log_ms)",
)

_ID_BYTES = 8
_CACHED_TOKENS = 20_000
_PAGE_TOKENS = 1000
# An expired token stays a while, so that its holder is told what happened to it.
_EXPIRED_KEPT_MS = 7 * limits.DAY_SECONDS * 1000
_PURGE_ROWS = 1000


def hash_secret(secret: str) -> bytes:
    # A secret is 256 random bits, so a fast hash without salt is enough.
    return hashlib.sha256(secret.encode()).digest()


def token_id(digest: bytes) -> str:
    return digest[:_ID_BYTES].hex()


def has_expired(token: Token, log_time_ms: int) -> bool:
    return 0 < token.expires_log_ms <= log_time_ms


def draft_token(request: CreateTokenRequest, unix_ms: int) -> Token:
    """Check the request, and make what goes into the log."""
    check_name("identity", request.identity)
    if request.identity == ROOT:
        raise ValidationError(f"the identity {ROOT!r} belongs to the root token")
    check_name("display name", request.display_name or request.identity)
    check_name("agent type", request.agent_type or request.identity)
    check_grants(list(request.grants))
    check_number("the time to expiry, in ms,", request.expires_in_ms, most=limits.MAX_TOKEN_LIFE_MS)
    rate = request.send_rate if request.HasField("send_rate") else None
    if rate and not (rate.messages and rate.period_ms >= 1000):
        raise ValidationError("a send rate needs at least one message and a period of a second")
    if not is_secret(request.secret):
        raise ValidationError("a secret is 'rct_' and 43 random URL-safe characters")
    digest = hash_secret(request.secret)
    info = TokenInfo(
        id=token_id(digest),
        identity=request.identity,
        grants=request.grants,
        display_name=request.display_name or request.identity,
        agent_type=request.agent_type,
        created_ms=unix_ms,
        expires_ms=unix_ms + request.expires_in_ms if request.expires_in_ms else 0,
        send_rate=rate,
    )
    return Token(info=info, sha256=digest)


def _note_grants(expiries: dict[tuple[str, ...], float], token: Token) -> None:
    grants = (*token.info.grants,)
    expiries[grants] = max(expiries.get(grants, 0), token.expires_log_ms or math.inf)


class Charge(NamedTuple):
    """One message, counted against a token's send rate."""

    debt_until_ms: float
    token_id: str


class Tokens:
    """`revoked` gets the id of each token that is removed."""

    def __init__(self, db: Sql, revoked: Callable[[str], None]) -> None:
        self._db, self._revoked = db, revoked
        for statement in _SCHEMA:
            db.execute(statement)
        ((self._count,),) = db.execute("SELECT count(*) FROM tokens").fetchall()
        self._cache: dict[str, Token] = {}
        self._grants: dict[str, dict[tuple[str, ...], float]] = {}

    def find(self, id_: str) -> Token | None:
        if id_ not in self._cache:
            rows = self._db.execute("SELECT token FROM tokens WHERE id = ?", (id_,)).fetchall()
            if not rows:
                return None
            if len(self._cache) >= _CACHED_TOKENS:
                self._cache.clear()
            self._cache[id_] = Token.FromString(rows[0][0])
        return self._cache[id_]

    def newest_of(self, identity: str) -> TokenInfo | None:
        query = "SELECT id FROM tokens WHERE identity = ? ORDER BY rowid DESC LIMIT 1"
        token = self.find(self._db.execute(query, (identity,)).get or "")
        return token.info if token else None

    def page(self, after_id: str) -> ListTokensResponse:
        query = "SELECT token FROM tokens WHERE id > ? ORDER BY id LIMIT ?"
        response, size = ListTokensResponse(), 0
        for (encoded,) in self._db.execute(query, (after_id, _PAGE_TOKENS + 1)).fetchall():
            if size > limits.PAGE_BYTES or len(response.tokens) == _PAGE_TOKENS:
                response.more = True
                break
            response.tokens.append(Token.FromString(encoded).info)
            size += len(encoded)
        return response

    # For apply

    def require_capacity_for(self, token: Token) -> None:
        if self._count >= limits.MAX_TOKENS:
            raise LimitExceeded(f"a cluster is limited to {limits.MAX_TOKENS:,} tokens")
        if self.find(token.info.id):
            raise Conflict("there is a token with that secret already")

    def add(self, token: Token) -> None:
        info = token.info
        self._db.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, 0)",
            (info.id, info.identity, token.expires_log_ms or None, token.SerializeToString()),
        )
        self._count += 1
        if (known := self._grants.get(info.identity)) is not None:
            _note_grants(known, token)

    def remove(self, id_: str) -> None:
        identity = self._db.execute(
            "DELETE FROM tokens WHERE id = ? RETURNING identity", (id_,)
        ).get
        self._grants.pop(identity, None)
        self._count -= 1
        self._cache.pop(id_, None)
        self._revoked(id_)

    def purge_expired(self, log_time_ms: int) -> None:
        query = "SELECT id FROM tokens WHERE expires_log_ms < ? ORDER BY expires_log_ms, id LIMIT ?"
        for (id_,) in self._db.execute(
            query, (log_time_ms - _EXPIRED_KEPT_MS, _PURGE_ROWS)
        ).fetchall():
            self.remove(id_)

    def may_use_room(self, identity: str, room: str, log_time_ms: int) -> bool:
        return identity == ROOT or any(
            log_time_ms < until and allows(grants, Permission(ROOM, room))
            for grants, until in self._grants_of(identity).items()
        )

    def _grants_of(self, identity: str) -> dict[tuple[str, ...], float]:
        """Each set of grants once, with its last expiry, since a fleet may have many tokens."""
        if (found := self._grants.get(identity)) is None:
            if len(self._grants) >= _CACHED_TOKENS:
                self._grants.clear()
            found = self._grants[identity] = {}
            query = "SELECT token FROM tokens WHERE identity = ?"
            for (encoded,) in self._db.execute(query, (identity,)).fetchall():
                _note_grants(found, Token.FromString(encoded))
        return found

    def has_send_rate(self, id_: str) -> bool:
        return bool(id_ and (token := self.find(id_)) and token.info.HasField("send_rate"))

    def check_send_rate(self, id_: str, log_time_ms: int) -> Charge | None:
        """Refuse a message beyond the token's rate, over all nodes. None if it has no rate."""
        token = self.find(id_) if id_ else None
        if not token or not token.info.HasField("send_rate"):
            return None
        rate = token.info.send_rate
        query = "SELECT rate_debt_until_ms FROM tokens WHERE id = ?"
        ((debt_until,),) = self._db.execute(query, (id_,)).fetchall()
        cost = rate.period_ms / rate.messages
        debt_until = max(debt_until, log_time_ms) + cost
        if debt_until - log_time_ms > rate.period_ms + cost / 1000:  # The margin covers rounding.
            raise LimitExceeded(
                f"this token's send rate is {rate.messages:,} messages "
                f"in {rate.period_ms / 1000:g} s"
            )
        return Charge(debt_until, id_)

    def charge(self, charge: Charge) -> None:
        self._db.execute("UPDATE tokens SET rate_debt_until_ms = ? WHERE id = ?", charge)
