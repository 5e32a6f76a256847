"""The operations that change the members. The leader judges each (cluster/changes.py)."""

import abc
import hashlib
from collections.abc import Callable
from typing import Any

from raftcast.admin.operations import Admin
from raftcast.cluster.proposals import Outcome
from raftcast.core.addresses import Address
from raftcast.core.errors import Conflict, ValidationError
from raftcast.core.names import check_idempotency_key, check_node_id
from raftcast.protos.cluster_pb2 import AddMemberRequest, MoveMemberRequest, RemoveMemberRequest
from raftcast.protos.peer_pb2 import MemberChange
from raftcast.state.operation import Caller, Task

_KEY_BYTES = 12


def _peer_address(text: str) -> str:
    address = Address.parse(text)
    if address.is_every_interface:
        raise ValidationError(f"other nodes cannot dial {address}: give the machine's own address")
    return str(address)


class _Change(Task[Admin]):
    @abc.abstractmethod
    def change(self, request: Any, /) -> MemberChange: ...

    def check(self, request: Any, _caller: Caller) -> None:
        check_node_id(request.node)
        check_idempotency_key(request.idempotency_key)
        self.change(request)

    def start(
        self, request: Any, caller: Caller, _answer: bytes, done: Callable[[Outcome], None]
    ) -> None:
        replica, change = self.state.replica, self.change(request)
        key = request.idempotency_key.encode() or caller.host.rng.randbytes(_KEY_BYTES)
        change.key = hashlib.sha256(change.SerializeToString() + key).digest()[:_KEY_BYTES]

        def ask(**answer: bool) -> None:
            encoded = self.rpc.response_type(**answer).SerializeToString()
            replica.change_requests.add(change, lambda error: done(error or encoded))

        def probed(found: bool | str) -> None:
            known = replica.membership.known
            is_repeat = change.key in known.configuration.keys
            # For these the leader has the better reason.
            is_mistaken = (change.node in known.by_id) != (change.kind == MemberChange.MOVE)
            if isinstance(found, str) and not is_repeat and not is_mistaken:
                done(Conflict(f"{change.address} is not an address for {change.node}: {found}"))
            else:
                ask(answered=found is True)

        if change.address:
            replica.network.probe(change.node, change.address, probed)
        else:
            ask()


class AddMember(_Change):
    def change(self, request: AddMemberRequest) -> MemberChange:
        kind = MemberChange.ADD_RELAY if request.relay else MemberChange.ADD
        return MemberChange(kind=kind, node=request.node, address=_peer_address(request.address))


class RemoveMember(_Change):
    def change(self, request: RemoveMemberRequest) -> MemberChange:
        return MemberChange(kind=MemberChange.REMOVE, node=request.node)


class MoveMember(_Change):
    def change(self, request: MoveMemberRequest) -> MemberChange:
        address = _peer_address(request.address)
        return MemberChange(kind=MemberChange.MOVE, node=request.node, address=address)
