"""Where every request, from any transport, finds its handler and is checked and authorized."""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from raftcast.access.authenticator import Principal
from raftcast.access.grants import Permission
from raftcast.core.errors import FatalError, ValidationError
from raftcast.core.rpcs import RPCS, Rpc, parse
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import ClientFrame, Request
from raftcast.state.operation import Caller, Handler, Operation, Stream


class Dispatcher:
    def __init__(self, handlers: Iterable[Handler[Any]], auth_is_off: bool) -> None:
        self._auth_is_off = auth_is_off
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
        principal.require(rpc.grant_for(request))
        if rpc.may_need_later_format:
            caller.host.require_format(*rpc.format_for(request))
        if command:
            command.author, command.time_ms = principal.identity, caller.host.clock.unix_ms()
            if principal.token:
                command.token_id = principal.token.info.id
            if self._auth_is_off:
                command.unauthenticated = True
        return command


def parse_frame(encoded: bytes) -> tuple[Sequence[Request], bool]:
    """Return its requests, and whether any may have a field that this node does not know."""
    frame = parse(ClientFrame, encoded)
    frame.DiscardUnknownFields()  # This is far cheaper than looking through each request.
    if frame.ByteSize() == len(encoded):
        return frame.requests, False
    return parse(ClientFrame, encoded).requests, True


def refuse_unknown_fields(message: Message) -> None:
    """In a write, one may be a condition or a recipient, without which it does something else."""
    if len(unknown := UnknownFieldSet(message)):
        raise ValidationError(
            f"{message.DESCRIPTOR.name} has no field {unknown[0].field_number} of that type: "
            "the client may be of a later release than this node"
        )
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in value if field.is_repeated else [value]:
                refuse_unknown_fields(inner)
