"""Where every request, from any transport, finds its handler and is checked and authorized."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from raftcast.access.authenticator import Principal
from raftcast.access.grants import Permission
from raftcast.core.errors import FatalError, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.rpcs import RPCS, Rpc, parse, rpc_named, rpc_of
from raftcast.protos.log_pb2 import Command
from raftcast.protos.session_pb2 import Request
from raftcast.state.operation import Caller, Handler, Operation, Stream, Task, Write


class Checked(NamedTuple):
    operation: Operation[Any]
    request: Any
    caller: Caller
    command: Command | None


class Dispatcher:
    def __init__(self, handlers: Iterable[Handler[Any]], auth_is_off: bool) -> None:
        self._auth_is_off = auth_is_off
        self._operations = {h.rpc.name: h for h in handlers if isinstance(h, Operation)}
        for name, rpc in RPCS.items():
            if not Permission.parse(rpc.grant).is_known:
                raise FatalError(f"the rpc {name} names no grant")
            if not rpc.routes:
                raise FatalError(f"the rpc {name} has no HTTP route")
            if name not in self._operations:
                raise FatalError(f"the rpc {name} has no handler")
            if isinstance(self._operations[name], Stream) != rpc.is_stream:
                raise FatalError(f"only one of the rpc {name} and its handler is a stream")

    def check(self, framed: Request, caller: Caller, principal: Principal) -> Checked:
        rpc, encoded = _unwrap(framed)
        # A copy, because a part of a frame would keep the whole frame in memory.
        operation, request = self._operations[rpc.name], parse(rpc.request_type, encoded)
        if isinstance(operation, Write | Task):
            _refuse_unknown_fields(framed, request, encoded)
        command = operation.check(request, caller)
        principal.require(Permission.parse(rpc.grant_for(request)))
        if (needed := rpc.format_for(request))[0] > FIRST_FORMAT:
            caller.host.require_format(*needed)
        if command:
            command.author, command.time_ms = principal.identity, caller.host.clock.unix_ms()
            command.token_id = principal.token.info.id if principal.token else ""
            command.unauthenticated = self._auth_is_off
        return Checked(operation, request, caller, command)


def _unwrap(framed: Request) -> tuple[Rpc, bytes]:
    if framed.HasField("call"):
        return rpc_named(framed.call.method), framed.call.request
    if (rpc := rpc_of(framed)) is None:
        raise ValidationError("the request is empty, or of a kind that this node does not know")
    return rpc, getattr(framed, rpc.request_field or "").SerializeToString()


def _refuse_unknown_fields(framed: Request, request: Message, encoded: bytes) -> None:
    """One may be a condition or a recipient, without which the write would do something else."""
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:  # Far cheaper than looking through every request.
        _name_unknown_field(type(request).FromString(encoded))
        raise ValidationError(f"{request.DESCRIPTOR.name} has a field that this node does not know")
    if len(UnknownFieldSet(framed)) or framed.HasField("call"):
        _name_unknown_field(framed)


def _name_unknown_field(message: Message) -> None:
    if len(unknown := UnknownFieldSet(message)):
        raise ValidationError(
            f"{message.DESCRIPTOR.name} has no field {unknown[0].field_number} of that type: "
            "the client may be of a later release than this node"
        )
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in value if field.is_repeated else [value]:
                _name_unknown_field(inner)
