"""The operations on tokens."""

import re

from raftcast.access.authenticator import Authenticator
from raftcast.access.tokens import draft_token
from raftcast.core.credentials import new_secret
from raftcast.core.errors import Conflict, NotFound, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import check_idempotency_key
from raftcast.protos.access_pb2 import (
    CreateTokenRequest,
    CreateTokenResponse,
    ListTokensRequest,
    ListTokensResponse,
    RevokeTokenRequest,
)
from raftcast.protos.log_pb2 import Command, Token
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, Read, Write

_TOKEN_ID = re.compile(r"[0-9a-f]{16}")


class CreateToken(Write[Authenticator]):
    """Its command holds the secret's hash. The secret goes only into the answer."""

    def check(self, request: CreateTokenRequest, caller: Caller) -> Command:
        digest = fingerprint([request.SerializeToString(deterministic=True)])
        request.secret = request.secret or new_secret()
        return self.command(draft_token(request, caller.host.wall_time_ms()), digest)

    def idempotency(self, token: Token) -> tuple[str, str]:
        return self.rpc.idempotency_scope(token), token.info.id

    def check_repeat(self, token: Token, context: Context) -> None:
        if context.format > FIRST_FORMAT and not self.state.tokens.find(token.info.id):
            raise Conflict("a token with that secret has been revoked: use a new secret")

    def plan(self, token: Token, context: Context) -> Token:
        self.state.tokens.require_capacity_for(token)
        if (info := token.info).expires_ms:
            token.expires_log_ms = context.log_time_ms + info.expires_ms - info.created_ms
        return token

    def commit(self, token: Token) -> bytes:
        self.state.tokens.add(token)
        return CreateTokenResponse(token=token.info).SerializeToString()

    def local_fields(self, request: CreateTokenRequest, _caller: Caller) -> bytes:
        return CreateTokenResponse(secret=request.secret).SerializeToString()


class ListTokens(Read[Authenticator]):
    def read(self, request: ListTokensRequest, _caller: Caller) -> ListTokensResponse:
        return self.state.tokens.page(request.after_id)


class RevokeToken(Write[Authenticator]):
    def check(self, request: RevokeTokenRequest, _caller: Caller) -> Command:
        if not _TOKEN_ID.fullmatch(request.id):  # Not quoted: it may be a secret, given by mistake.
            raise ValidationError(
                "a token's id is 16 hexadecimal digits, as the list of tokens shows"
            )
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([request.id]))

    def plan(self, request: RevokeTokenRequest, _context: Context) -> str:
        if not self.state.tokens.find(request.id):
            raise NotFound(f"there is no token with id {request.id}")
        return request.id

    def commit(self, token_id: str) -> None:
        self.state.tokens.remove(token_id)
