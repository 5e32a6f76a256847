"""The requests about the cluster and its tokens."""

import re
from functools import partial

from raftcast.access.grants import ADMIN, ANY_TOKEN, Need
from raftcast.access.tokens import draft_token
from raftcast.core import limits
from raftcast.core.credentials import new_secret
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_idempotency_key, check_number, quoted
from raftcast.protos.access_pb2 import (
    CreateTokenRequest,
    CreateTokenResponse,
    ListTokensRequest,
    RevokeTokenRequest,
)
from raftcast.protos.cluster_pb2 import SettingsRequest, StatusRequest, TransferLeaderRequest
from raftcast.protos.log_pb2 import Command
from raftcast.server import leadership
from raftcast.server.plans import Caller, Read, Task, Write
from raftcast.state.idempotency import fingerprint

_TOKEN_ID = re.compile(r"[0-9a-f]{16}")


def status(caller: Caller, _request: StatusRequest) -> Read:
    def answer() -> bytes:
        response = caller.node.status()
        response.identity = caller.principal.identity
        return response.SerializeToString()

    return Read(ANY_TOKEN, answer, stale=True)


def settings(caller: Caller, request: SettingsRequest) -> Read | Write:
    if not request.set:
        return Read(ANY_TOKEN, caller.node.machine.read_settings)
    check_idempotency_key(request.idempotency_key)
    for name, value in request.set.items():
        if name not in limits.DEFAULT_SETTINGS:
            known = ", ".join(limits.DEFAULT_SETTINGS)
            raise ValidationError(f"there is no setting {quoted(name)}; there are {known}")
        check_number(name, value)
    digest = fingerprint(f"{name}={value}" for name, value in sorted(request.set.items()))
    return Write(Need(ADMIN), Command(settings=request, fingerprint=digest))


def transfer_leader(caller: Caller, request: TransferLeaderRequest) -> Task:
    voters = caller.node.replica.membership.identity.voters
    if request.node not in voters:
        known = ", ".join(voters)
        raise ValidationError(f"there is no node {quoted(request.node)}; there are {known}")
    return Task(Need(ADMIN), partial(leadership.transfer_leader, caller.node, request.node))


def create_token(caller: Caller, request: CreateTokenRequest) -> Write:
    secret = request.secret or new_secret()
    token = draft_token(request, secret, caller.node.clock.unix_ms())
    digest = fingerprint([request.SerializeToString(deterministic=True)])
    # The secret goes back in the answer, and never into the log.
    extra_fields = CreateTokenResponse(secret=secret).SerializeToString()
    return Write(Need(ADMIN), Command(create_token=token, fingerprint=digest), extra_fields)


def list_tokens(caller: Caller, request: ListTokensRequest) -> Read:
    machine = caller.node.machine
    return Read(Need(ADMIN), lambda: machine.tokens.page(request.after_id).SerializeToString())


def revoke_token(_caller: Caller, request: RevokeTokenRequest) -> Write:
    if not _TOKEN_ID.fullmatch(request.id):  # Not quoted: it may be a secret, given by mistake.
        raise ValidationError("a token's id is 16 hexadecimal digits, as the list of tokens shows")
    check_idempotency_key(request.idempotency_key)
    return Write(Need(ADMIN), Command(revoke_token=request, fingerprint=fingerprint([request.id])))
