"""Where every request, from any transport, finds its handler and is checked and authorized."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from raftcast.access.authenticator import Principal
from raftcast.access.grants import Permission
from raftcast.core.errors import FatalError, ValidationError
from raftcast.core.rpcs import RPCS, Rpc, is_repeated, parse
from raftcast.core.serials import split_key
from raftcast.core.steps import Steps
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import ClientFrame
from raftcast.state.groups import GroupBuilder
from raftcast.state.operation import Caller, Handler, Operation, Stream, Write


class Dispatcher:
    def __init__(self, handlers: Iterable[Handler[Any]]) -> None:
        self.operations = {h.rpc.name: h for h in handlers if isinstance(h, Operation)}
        for name, rpc in RPCS.items():
            if not Permission.parse(rpc.grant).is_known:
                raise FatalError(f"the rpc {name} names no grant")
            if not rpc.routes:
                raise FatalError(f"the rpc {name} has no HTTP route")
            if name not in self.operations:
                raise FatalError(f"the rpc {name} has no handler")
            if isinstance(self.operations[name], Stream) != rpc.is_stream:
                raise FatalError(f"only one of the rpc {name} and its handler is a stream")

    def check(self, rpc: Rpc, request: Any, caller: Caller, principal: Principal) -> Command | None:
        command = self.operations[rpc.name].check(request, caller)
        self._authorize(rpc, request, caller, principal)
        return command

    def check_in_steps(
        self, rpc: Rpc, request: Any, caller: Caller, principal: Principal
    ) -> Steps[Command | None]:
        command = yield from self.operations[rpc.name].check_in_steps(request, caller)
        self._authorize(rpc, request, caller, principal)
        return command

    def _authorize(self, rpc: Rpc, request: Any, caller: Caller, principal: Principal) -> None:
        principal.require(rpc.grant_for(request))
        if rpc.may_need_later_format:
            caller.host.require_format(*rpc.format_for(request))


class Commands:
    """One frame's commands, in order. Consecutive simple writes of the SDK share a group."""

    def __init__(self, principal: Principal, session: int, unix_ms: int, auth_is_off: bool) -> None:
        self._principal, self._unix_ms, self._auth_is_off = principal, unix_ms, auth_is_off
        self._session = session
        self._encoded: list[bytes] = []
        self._group: GroupBuilder | None = None
        self.writes = 0

    def add(self, command: Command, confirmed_below: int = 0, writes: int = 1) -> None:
        self._end_group()
        command.author, command.time_ms = self._principal.identity, self._unix_ms
        command.session = self._session
        if token := self._principal.token:
            command.token_id = token.info.id
        command.unauthenticated, command.confirmed_below = self._auth_is_off, confirmed_below
        self._encoded.append(command.SerializeToString())
        self.writes += writes

    def add_to_group(
        self, operation: Write[Any], request: Any, caller: Caller, confirmed_below: int
    ) -> int:
        """Check and authorize it, and return its place in its group, from 1.

        Return 0, having done neither, if it is not simple.
        """
        rpc, group, pair = operation.rpc, self._group, split_key(operation.key_in(request))
        if not pair or not (write := operation.prepare(request, caller)):
            return 0
        self._principal.require(rpc.grant_for(request))
        client, serial = pair
        if (
            not group
            or group.method != rpc.name
            or group.client != client
            or serial <= group.serials[-1]
        ):
            self._end_group()
            # The first write's, since a later one's may confirm what is still in this group.
            group = self._group = GroupBuilder(rpc.name, client, confirmed_below)
        group.serials.append(serial)
        group.writes.append(write)
        return len(group.writes)

    def finish(self) -> list[bytes]:
        self._end_group()
        return self._encoded

    def _end_group(self) -> None:
        if group := self._group:
            self._group = None
            group.fill((command := Command()).group)
            self.add(command, group.confirmed_below, len(group.writes))


def parse_frame(encoded: bytes) -> tuple[ClientFrame, bool]:
    """Also return whether a request may have a field that this node does not know."""
    frame = parse(ClientFrame, encoded)
    frame.DiscardUnknownFields()  # This is far cheaper than looking through each request.
    if frame.ByteSize() == len(encoded):
        return frame, False
    return parse(ClientFrame, encoded), True


def refuse_unknown_fields(message: Message) -> None:
    """In a write, one may be a condition or a recipient, without which it does something else."""
    if len(unknown := UnknownFieldSet(message)):
        raise ValidationError(
            f"{message.DESCRIPTOR.name} has no field {unknown[0].field_number} of that type: "
            "the client may be of a later release than this node"
        )
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in value if is_repeated(field) else [value]:
                refuse_unknown_fields(inner)
