"""Prints src/rpcs.ts, from the rpcs and from their comments in protoc's descriptor set."""

import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from raftcast.core.message_json import JsonField, json_fields
from raftcast.core.rpcs import RPCS
from raftcast.server.http.openapi import comments_in

_HEADING = """\
// Generated from the protos by `make protos`. A field that holds JSON text there is that JSON here.

import type { Json, JsonInput } from "./json.js";
"""


def _reachable(message: Any, found: dict[str, Any]) -> None:
    found[message.name] = message
    for each in json_fields(message):
        if each.field.message_type and not (each.is_map or each.form.unwrap):
            _reachable(each.field.message_type, found)


class _Writer:
    def __init__(self, descriptors: FileDescriptorSet) -> None:
        self._comments = dict(comments_in(descriptors))
        self._sent: dict[str, Any] = {}
        self._received: dict[str, Any] = {}
        for rpc in RPCS.values():
            _reachable(rpc.request_type.DESCRIPTOR, self._sent)
            _reachable(rpc.response_type.DESCRIPTOR, self._received)

    def lines(self) -> Iterator[str]:
        yield _HEADING
        yield from self._methods("Calls", are_streams=False)
        yield from self._methods("Streams", are_streams=True)
        yield "/** The calls whose request has an `idempotencyKey`. */"
        yield "export const KEYED_CALLS: ReadonlySet<string> = new Set(["
        for name, rpc in sorted(RPCS.items()):
            if "idempotency_key" in rpc.request_type.DESCRIPTOR.fields_by_name:
                yield f'  "{name}",'
        yield "]);"
        for messages, is_sent in ((self._sent, True), (self._received, False)):
            for _, message in sorted(messages.items()):
                yield from self._message(message, is_sent)

    def _methods(self, title: str, are_streams: bool) -> Iterator[str]:
        yield f"export interface {title} {{"
        for name, rpc in sorted(RPCS.items()):
            if rpc.is_stream == are_streams:
                request = self._name(rpc.request_type.DESCRIPTOR, is_sent=True)
                response = self._name(rpc.response_type.DESCRIPTOR, is_sent=False)
                yield from self._comment(f"{rpc.service}.{name}")
                yield f"  {name}: {{ request: {request}; response: {response} }};"
        yield "}\n"

    def _name(self, message: Any, is_sent: bool) -> str:
        """One that travels both ways has two types, since a client may leave any field out."""
        return str(message.name) + ("Input" if is_sent and message.name in self._received else "")

    def _message(self, message: Any, is_sent: bool) -> Iterator[str]:
        yield f"\nexport interface {self._name(message, is_sent)} {{"
        for each in json_fields(message):
            if not (is_sent and each.form.output_only):
                is_optional = is_sent or each.field.has_presence or each.form.omit_empty
                yield from self._comment(each.field.full_name)
                yield f"  {each.name}{'?' * is_optional}: {self._type(each, is_sent)};"
        yield "}"

    def _type(self, each: JsonField, is_sent: bool) -> str:
        _, field, form = each
        value = "JsonInput" if is_sent else "Json"
        if each.is_map:
            return f"Record<string, {value if form.text else 'number'}>"
        if form.unwrap:
            return self._type(json_fields(field.message_type)[0], is_sent)
        if form.text:
            name = value
        elif form.one_of:
            name = " | ".join(map(json.dumps, form.one_of))
        elif field.message_type:
            name = self._name(field.message_type, is_sent)
        else:
            name = "number" if each.is_number else "boolean" if each.is_flag else "string"
        return f"{'readonly ' * is_sent}{name}[]" if field.is_repeated else name

    def _comment(self, full_name: str) -> Iterator[str]:
        if text := self._comments.get(full_name, "").replace("*/", "*\\/"):
            yield from textwrap.wrap(
                f"/** {text} */", 100, initial_indent="  ", subsequent_indent="   * "
            )


if __name__ == "__main__":
    writer = _Writer(FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()))
    print(*writer.lines(), sep="\n")
