"""Where an HTTP route keeps the fields of its rpc. The routes and openapi.json both use this."""

import re
from typing import Any

from raftcast.core.message_json import JsonField, json_fields
from raftcast.core.rpcs import RPCS, Rpc
from raftcast.protos.options_pb2 import Route

_PLACEHOLDER = re.compile(r"{(\w+)(?:=(\w+))?}")


class Binding:
    def __init__(self, rpc: Rpc, route: Route) -> None:
        self.rpc, self.omit, self.body_field = rpc, set(route.omit), route.body
        self.method, template = route.route.split()
        self.path = _PLACEHOLDER.sub(r"{\1}", template)
        self.path_fields = {name: field or name for name, field in _PLACEHOLDER.findall(template)}
        self.has_body = self.method == "POST"

        # The message that the body or the query fills.
        self.target: Any = rpc.request_type.DESCRIPTOR
        self.left_out = self.omit | set(self.path_fields.values())
        if route.body:
            self.target, self.left_out = self.target.fields_by_name[route.body].message_type, set()
        names = {each.field.name for each in self.fields}
        self.takes_key, self.takes_condition = "idempotency_key" in names, "if_version" in names
        self.has_etag = {"version", "epoch"} <= set(rpc.response_type.DESCRIPTOR.fields_by_name)

    @property
    def fields(self) -> list[JsonField]:
        return [each for each in json_fields(self.target) if each.field.name not in self.left_out]


BINDINGS = [Binding(rpc, route) for rpc in RPCS.values() for route in rpc.routes]
