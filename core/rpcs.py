"""Every operation, as its rpc describes it. The node's transports and the SDK work from these."""

import operator
import re
from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FileDescriptor, MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from raftcast.core.errors import ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import quoted
from raftcast.protos import (
    access_pb2,
    broker_pb2,
    cluster_pb2,
    leases_pb2,
    options_pb2,
    queues_pb2,
    watch_pb2,
)
from raftcast.protos.session_pb2 import Call, Request, Response

_FIELD = re.compile(r"\{(.*?)\}")


def option_of(descriptor: Any, extension: Any) -> Any:
    return descriptor.GetOptions().Extensions[extension]


def is_repeated(field: Any) -> bool:
    """Protobuf 5 has only `label`, and 7 only `is_repeated`."""
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


def parse(message_type: type[Message], encoded: bytes) -> Any:
    try:
        return message_type.FromString(encoded)
    except DecodeError:
        name = message_type.DESCRIPTOR.name
        raise ValidationError(f"the request is not a {name} whose text is UTF-8") from None


def _field_of_type(holder: type[Message], wanted: Descriptor) -> str | None:
    return next((f.name for f in holder.DESCRIPTOR.fields if f.message_type is wanted), None)


def _is_set(request: Message, name: str) -> bool:
    if request.DESCRIPTOR.fields_by_name[name].has_presence:
        return request.HasField(name)
    return bool(getattr(request, name))


class Rpc:
    def __init__(self, method: MethodDescriptor) -> None:
        options: options_pb2.Operation = option_of(method, options_pb2.operation)
        self.name: str = method.name
        self.service: str = method.containing_service.full_name
        self.is_stream: bool = method.server_streaming
        self.request_type: type[Message] = GetMessageClass(method.input_type)
        self.response_type: type[Message] = GetMessageClass(method.output_type)
        # The first release's operations also have fields of their own in a session's frames.
        self.request_field = _field_of_type(Request, method.input_type)
        self.response_field = _field_of_type(Response, method.output_type)
        self.routes = list(options.http)
        self.scans_document = options.scans_document
        self.first_format = options.first_format or FIRST_FORMAT
        self.grant, self._grant_only_with = options.grant, options.grant_only_with
        self._grant, names = _FIELD.sub("%s", options.grant), _FIELD.findall(options.grant)
        self._grant_fields = operator.attrgetter(*names) if names else lambda _: ()
        self._scope = options.idempotency_scope.replace("{", "{0.")
        self.scope_prefix = options.idempotency_scope.partition("{")[0]
        self.is_idempotent = bool(self._scope)
        self._has_condition = "if_version" in method.input_type.fields_by_name
        self._has_conditions = "writes" in method.input_type.fields_by_name
        # A send's own fields are those of its envelope.
        envelope: Any = method.input_type.fields_by_name.get("envelope")
        self._has_envelope = envelope is not None
        self._later_fields = {
            field.name: first
            for field in (envelope.message_type if envelope else method.input_type).fields
            if (first := option_of(field, options_pb2.first_format))
        }
        self.may_need_later_format = self.first_format > FIRST_FORMAT or bool(self._later_fields)

    def grant_for(self, request: Message) -> str:
        if self._grant_only_with and not _is_set(request, self._grant_only_with):
            return "any"
        return self._grant % self._grant_fields(request)

    def depends_on_state(self, request: Message) -> bool:
        """Whether a refusal depends on the document's state, so that a repeat could succeed."""
        if self._has_condition and request.HasField("if_version"):
            return True
        return self.scans_document or self._has_conditions

    def idempotency_scope(self, request: object) -> str:
        return self._scope.format(request)

    def format_for(self, request: Any) -> tuple[int, str]:
        """The format that the request needs, and what in it needs that."""
        needed = self.first_format, self.name
        fields = request.envelope if self._has_envelope else request
        for name, first in self._later_fields.items():
            if first > needed[0] and _is_set(fields, name):
                needed = first, f"{name} in {self.name}"
        return needed

    def as_call(self, encoded: bytes) -> Request:
        return Request(call=Call(method=self.name, request=encoded))

    def put(self, request: Message, framed: Request) -> None:
        """In the form that the oldest node to have this operation knows."""
        if self.request_field:
            getattr(framed, self.request_field).CopyFrom(request)
        else:
            framed.call.method, framed.call.request = self.name, request.SerializeToString()


def rpcs_of(files: Iterable[FileDescriptor]) -> dict[str, Rpc]:
    services = (service for file in files for service in file.services_by_name.values())
    return {method.name: Rpc(method) for service in services for method in service.methods}


_MODULES = watch_pb2, broker_pb2, queues_pb2, leases_pb2, access_pb2, cluster_pb2
RPCS = rpcs_of(module.DESCRIPTOR for module in _MODULES)
RPC_BY_REQUEST_TYPE = {rpc.request_type: rpc for rpc in RPCS.values()}
_BY_REQUEST_FIELD: dict[str | None, Rpc] = {
    rpc.request_field: rpc for rpc in RPCS.values() if rpc.request_field
}


def rpc_named(method: str) -> Rpc:
    if method not in RPCS:
        raise ValidationError(f"there is no method {quoted(method)}; there are {', '.join(RPCS)}")
    return RPCS[method]


def unwrap(framed: Request, kind: str | None) -> tuple[Rpc, Any]:
    """The operation and its request. `kind` is the field that is set."""
    if rpc := _BY_REQUEST_FIELD.get(kind):
        return rpc, getattr(framed, kind or "")
    if kind != "call":
        raise ValidationError("the request is empty, or of a kind that this node does not know")
    rpc = rpc_named(framed.call.method)
    return rpc, parse(rpc.request_type, framed.call.request)
