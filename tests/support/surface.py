"""What users' programs can depend on, as one line for each fact. Run it to record new ones."""

import contextlib
import dataclasses
import importlib
import inspect
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import typer
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from prometheus_client.parser import text_string_to_metric_families

import raftcast.client
from raftcast.cli.main import app
from raftcast.core.acceptor import Acceptor
from raftcast.server.http.app import make_app

from support.real import CHECKOUT
from support.rest import PATHS
from support.sim import SimCluster

RECORDED = CHECKOUT / "tests/compatibility/surface"
_PROTOCOLS = {"__aenter__", "__aiter__", "__anext__", "__enter__", "__iter__", "__next__"}
_PROTOCOLS |= {"__getitem__", "__len__"}


def sdk():
    for name in raftcast.client.__all__:
        kind = getattr(raftcast.client, name)
        yield name
        for base in kind.__mro__[1:-1]:
            if base.__name__ in [*raftcast.client.__all__, "Exception", "Mapping"]:
                yield f"{name} is a {base.__name__}"
        if issubclass(kind, Exception):
            yield f"{name} has the code {kind.code}"
        if name.endswith("Client"):
            yield from _parameters(name, kind.__init__)
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        yield from (f"{name}.{field.name}" for field in fields)
        for member in set(dir(kind)) - set(dir(Exception)):
            if not member.startswith("_") or member in _PROTOCOLS:
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(kind, member)) and member[0] != "_":
                    yield from _parameters(f"{name}.{member}", method)


def _parameters(name, function):
    _, *parameters = inspect.signature(function).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    manner = "is awaited" if inspect.iscoroutinefunction(function) else "is called"
    yield f"{name} {manner}, and requires ({', '.join(required)})"
    for number, each in enumerate(parameters, 1):
        place = "by name" if each.kind is each.KEYWORD_ONLY else f"in place {number}"
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name} takes {each.name}{default} {place}"


def protos():
    for path in set(CHECKOUT.glob("protos/*.proto")) - {CHECKOUT / "protos/views.proto"}:
        module = importlib.import_module(f"raftcast.protos.{path.stem}_pb2")
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        yield from _types(f"{path.name}: {file.package}", file.message_type, file.enum_type)
        for service in file.service:
            for rpc in service.method:
                taken = "stream " * rpc.client_streaming + rpc.input_type
                given = "stream " * rpc.server_streaming + rpc.output_type
                yield f"{path.name}: {file.package}.{service.name}/{rpc.name}({taken}) {given}"


def _types(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        yield (name := f"{scope}.{message.name}")
        yield from _types(name, message.nested_type, message.enum_type)
        for field in message.field:
            kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)
            traits = [kind, *["repeated"] * (field.label == field.LABEL_REPEATED)]
            if field.HasField("oneof_index"):  # An optional field has one of its own.
                traits.append(f"one of {message.oneof_decl[field.oneof_index].name}")
            yield f"{name}.{field.name} = {field.number}: {', '.join(traits)}"


def commands(name="raftcast", command=None):
    command = command or typer.main.get_command(app)
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", each)
    shown = [each for each in command.params if not getattr(each, "hidden", False)]
    arguments = [each for each in shown if each.param_type_name == "argument"]
    required = [each.opts[0] for each in shown if each.required and each not in arguments]
    count = sum(each.required for each in arguments)
    yield f"{name} requires {count} arguments and ({', '.join(required)})"
    yield from (f"{name} takes an argument {number}" for number in range(1, len(arguments) + 1))
    for option in (each for each in shown if each not in arguments):
        if "completion" not in option.opts[0]:  # These are Typer's.
            value = "" if option.is_flag else " VALUE" + "..." * option.multiple
            yield from (f"{name} takes {flag}{value}" for flag in option.opts)
            if option.envvar:
                yield f"{name} reads {option.envvar}"


@contextlib.contextmanager
def _node():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(SimCluster(Path(folder), 1)) as cluster,
    ):
        cluster.start("n1")
        yield cluster.members["n1"].node


def routes():
    with _node() as node:
        for route in make_app(node, Acceptor(lambda: 1)).router.routes():
            if route.method != "HEAD" and not route.resource.canonical.startswith(
                ("/page", "/v1/")
            ):
                yield f"{route.method} {route.resource.canonical}"
    for path, operations in PATHS.items():
        for method in operations.keys() - {"parameters"}:
            name, operation = f"{method.upper()} {path}", operations[method]
            for each in [*operations.get("parameters", ()), *operation.get("parameters", ())]:
                yield f"{name} takes {each['name']} in the {each['in']}"
            parts = operation["responses"] | {"body": operation.get("requestBody", {})}
            for label, part in parts.items():
                yield from (f"{name} {label} has {header}" for header in part.get("headers", ()))
                for content in part.get("content", {}).values():
                    yield from _shape(f"{name} {label} $", content.get("schema", {}))


def _shape(name, schema):
    yield f"{name}: {schema.get('type', 'any')}"
    for field, inner in schema.get("properties", {}).items():
        yield from _shape(f"{name}.{field}", inner)
    if "items" in schema:
        yield from _shape(f"{name}[]", schema["items"])


def metrics():
    with _node() as node:
        node.metrics.show_certificate_expiry(lambda: datetime.now(UTC))
        text = node.metrics.render().decode()
    for family in text_string_to_metric_families(text):
        if family.name.startswith("raftcast_") and not family.name.endswith("_created"):
            name = family.name + "_total" * (family.type == "counter")
            yield f"{name} is a {family.type}"
            for sample in family.samples if family.type != "histogram" else ():
                yield from (f"{name} has {k}={v}" for k, v in sample.labels.items())


AREAS = sdk, protos, commands, routes, metrics


def recorded(area):
    return set((RECORDED / f"{area.__name__}.txt").read_text().splitlines())


if __name__ == "__main__":
    for area in AREAS:
        lines = sorted(recorded(area) | set(area()))
        (RECORDED / f"{area.__name__}.txt").write_text("".join(f"{line}\n" for line in lines))
