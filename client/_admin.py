"""The client's calls about the cluster and its tokens."""

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import BinaryIO

from raftcast.client._background import blocking
from raftcast.client._backup import fetch_backup
from raftcast.client._base import BaseClient, given_key, list_of_texts, optional_text
from raftcast.client._direct import best_status
from raftcast.client._models import Backup, NodeStatus, Token, decode_token
from raftcast.core.credentials import new_secret
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_name, check_number
from raftcast.protos.access_pb2 import (
    CreateTokenRequest,
    CreateTokenResponse,
    ListTokensRequest,
    ListTokensResponse,
    RevokeTokenRequest,
    RevokeTokenResponse,
)
from raftcast.protos.cluster_pb2 import (
    AddMemberRequest,
    AddMemberResponse,
    MoveMemberRequest,
    MoveMemberResponse,
    RemoveMemberRequest,
    RemoveMemberResponse,
    SettingsRequest,
    SettingsResponse,
    TransferLeaderRequest,
    TransferLeaderResponse,
)

_UINT32 = 2**32 - 1


class AdminCalls(BaseClient):
    async def settings(
        self,
        changes: Mapping[str, int] | None = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> dict[str, int]:
        """Return all of the cluster's settings, after any changes. Changes need the admin grant.

        Args:
            changes: New values for version-retain, version-retain-bytes, room-retain,
                room-retain-bytes or room-retain-seconds. 0 removes that bound.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            settings = await client.settings({"version-retain": 500})
        """
        if not isinstance(changes, Mapping | None):
            raise ValidationError(f"changes must be a mapping, not {type(changes).__name__}")
        for name, value in (changes or {}).items():
            check_number(optional_text("a setting's name", name), value)
        if changes:
            key = given_key(idempotency_key)
            request = SettingsRequest(set=changes, idempotency_key=key)
            response = await self._calls.call(
                request, SettingsResponse, self._deadline(timeout), "settings", request
            )
        else:
            request = SettingsRequest()
            response = await self._calls.call(request, SettingsResponse, self._deadline(timeout))
        return dict(sorted(response.settings.items()))

    async def nodes(self, *, timeout: float | None = None) -> list[NodeStatus]:
        """Return the status of every node. It needs one reachable node, but no quorum.

        Args:
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for node in await client.nodes():
                print(node.id, node.role, node.lag)
        """
        names = [field.name for field in dataclasses.fields(NodeStatus)]
        status = await best_status(self._link, self._deadline(timeout))
        return [NodeStatus(*(getattr(node, name) for name in names)) for node in status.nodes]

    async def transfer_leader(self, node: str, *, timeout: float | None = None) -> None:
        """Make a node the leader, and return once it is. It needs the admin grant.

        Args:
            node: The node's id, as `nodes` returns it.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: That node is unreachable, behind, stopping or not yet voting.

        Example:
            await client.transfer_leader("n2")
        """
        request = TransferLeaderRequest(node=optional_text("the node", node))
        await self._calls.call(request, TransferLeaderResponse, self._deadline(timeout))

    async def add_member(
        self, node: str, address: str, *, relay: bool = False, timeout: float | None = None
    ) -> bool:
        """Add a node, which gets its vote once it has caught up. It needs the admin grant.

        Args:
            node: Its id. It is started with `raftcast serve --join`, before or after this.
            address: Its peer address, as HOST:PORT.
            relay: It holds all the data and serves every call, but never votes.
            timeout: Seconds to try for, retries included. By default, the client's.

        Returns:
            Whether the node was found running at that address.

        Raises:
            Conflict: The id or the address is taken, or something else answers there.

        Example:
            await client.add_member("n4", "10.0.0.4:7421")
        """
        request = AddMemberRequest(
            node=optional_text("the node", node),
            address=optional_text("the address", address),
            relay=bool(relay),
            idempotency_key=uuid.uuid4().hex,
        )
        response = await self._calls.call(request, AddMemberResponse, self._deadline(timeout))
        return response.answered

    async def remove_member(self, node: str, *, timeout: float | None = None) -> None:
        """Take a node out of the cluster, which stops it. It needs the admin grant.

        Args:
            node: Its id. It may be the leader, or be down.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: There is no such member.
            Conflict: The voters that would be left have no live majority.

        Example:
            await client.remove_member("n2")
        """
        key = uuid.uuid4().hex
        request = RemoveMemberRequest(node=optional_text("the node", node), idempotency_key=key)
        await self._calls.call(request, RemoveMemberResponse, self._deadline(timeout))

    async def move_member(self, node: str, address: str, *, timeout: float | None = None) -> bool:
        """Give a member a new peer address. It needs the admin grant.

        Args:
            node: Its id. It is started there with its data folder, or with an empty one.
            address: Its new peer address, as HOST:PORT.
            timeout: Seconds to try for, retries included. By default, the client's.

        Returns:
            Whether the node was found running at that address.

        Raises:
            NotFound: There is no such member.
            Conflict: It still runs at its old address, or the new one is another node's.

        Example:
            await client.move_member("n3", "10.0.0.9:7421")
        """
        request = MoveMemberRequest(
            node=optional_text("the node", node),
            address=optional_text("the address", address),
            idempotency_key=uuid.uuid4().hex,
        )
        response = await self._calls.call(request, MoveMemberResponse, self._deadline(timeout))
        return response.answered

    async def backup(
        self,
        file: BinaryIO,
        *,
        stale: bool = False,
        on_progress: Callable[[int, int], object] | None = None,
        timeout: float | None = None,
    ) -> Backup:
        """Write a backup that holds every write acknowledged so far. It needs the admin grant.

        Args:
            file: A binary file, open for writing. Discard it if the call raises.
            stale: Take the copy of the most up-to-date reachable node. That needs no quorum, but
                may miss recent writes.
            on_progress: Called with the bytes written so far and the total. It may be async.
            timeout: Seconds to find a node in, not to copy in. By default, the client's.

        Raises:
            Conflict: The node is already sending a backup.

        Example:
            with open("monday.backup", "wb") as file:
                backup = await client.backup(file)
        """
        return await fetch_backup(self._link, file, stale, on_progress, self._deadline(timeout))

    async def create_token(
        self,
        identity: str,
        grants: Iterable[str],
        *,
        display_name: str | None = None,
        agent_type: str | None = None,
        expires_in: timedelta | None = None,
        send_rate: tuple[int, timedelta] | None = None,
        timeout: float | None = None,
    ) -> Token:
        """Create a token for an identity. It needs the admin grant.

        Args:
            identity: The name that the token authenticates as. One identity may have several.
            grants: Any of "read:GLOB", "write:GLOB", "room:GLOB" and "admin".
            display_name: The `sender_name` of its messages. By default, the identity.
            agent_type: The `sender_type` of its messages.
            expires_in: How long it stays valid. By default, until it is revoked.
            send_rate: How many messages it may send in what period. By default, no limit.
            timeout: Seconds to try for, retries included. By default, the client's.

        Returns:
            The token, with its `secret`. The cluster keeps only a hash, and cannot show it again.

        Example:
            token = await client.create_token(
                "deploy-bot", ["write:shop/*"], send_rate=(60, timedelta(minutes=1))
            )
            print(token.secret)
        """
        check_name("identity", identity)
        request = CreateTokenRequest(
            identity=identity,
            grants=list_of_texts("grants", grants),
            display_name=optional_text("display_name", display_name),
            agent_type=optional_text("agent_type", agent_type),
            secret=new_secret(),  # Chosen here, so that a retry makes no second token.
        )
        if expires_in is not None:
            request.expires_in_ms = _milliseconds("expires_in", expires_in, 2**53)
        if send_rate is not None:
            if not isinstance(send_rate, Sequence) or len(send_rate) != 2:
                raise ValidationError("send_rate must be a pair: messages, and a timedelta")
            messages, period = send_rate
            check_number("a send rate's messages", messages, 1, _UINT32)
            request.send_rate.messages = messages
            request.send_rate.period_ms = _milliseconds("a send rate's period", period, _UINT32)
        response = await self._calls.call(request, CreateTokenResponse, self._deadline(timeout))
        return decode_token(response.token, response.secret)

    async def list_tokens(self, *, timeout: float | None = None) -> list[Token]:
        """List the tokens in order of identity, without their secrets. It needs the admin grant.

        Args:
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for token in await client.list_tokens():
                print(token.id, token.identity, token.grants)
        """
        deadline, request = self._deadline(timeout), ListTokensRequest()
        tokens: list[Token] = []
        while True:
            page = await self._calls.call(request, ListTokensResponse, deadline)
            tokens += map(decode_token, page.tokens)
            if not page.more:
                return sorted(tokens, key=lambda token: (token.identity, token.created))
            request.after_id = tokens[-1].id

    async def revoke_token(
        self, token_id: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> None:
        """Revoke a token, and end its open streams on every node. It needs the admin grant.

        Args:
            token_id: The token's `id`, not its secret.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: There is no such token.

        Example:
            await client.revoke_token(token.id)
        """
        key = given_key(idempotency_key)
        request = RevokeTokenRequest(id=optional_text("the id", token_id), idempotency_key=key)
        await self._calls.call(request, RevokeTokenResponse, self._deadline(timeout), keyed=request)


class BlockingAdminCalls:
    _inner: AdminCalls

    settings = blocking(AdminCalls.settings)
    nodes = blocking(AdminCalls.nodes)
    transfer_leader = blocking(AdminCalls.transfer_leader)
    add_member = blocking(AdminCalls.add_member)
    remove_member = blocking(AdminCalls.remove_member)
    move_member = blocking(AdminCalls.move_member)
    backup = blocking(AdminCalls.backup)
    create_token = blocking(AdminCalls.create_token)
    list_tokens = blocking(AdminCalls.list_tokens)
    revoke_token = blocking(AdminCalls.revoke_token)


def _milliseconds(what: str, duration: timedelta, most: int) -> int:
    if not isinstance(duration, timedelta):
        raise ValidationError(f"{what} must be a timedelta, not {type(duration).__name__}")
    check_number(f"{what}, in ms,", count := duration // timedelta(milliseconds=1), 1, most)
    return count
