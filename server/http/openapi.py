"""Prints openapi.json, from the rpcs and from their comments in protoc's descriptor set."""

import json
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from raftcast.core.errors import RaftcastError
from raftcast.core.message_json import JsonField, json_fields
from raftcast.core.rpcs import is_repeated
from raftcast.server.http.binding import BINDINGS, Binding

Json = dict[str, Any]

_TEXT = {"type": "string"}
_ETAG = {
    "ETag": {"description": '"EPOCH-VERSION", for If-Match and If-None-Match.', "schema": _TEXT}
}
_KEY_HEADERS = {"Idempotency-Key": "In place of idempotencyKey."}
_CONDITION_HEADERS = {
    "If-Match": "ETags or version numbers, in place of ifVersion and epoch.",
    "If-None-Match": "Only *: the document must not exist.",
}
# What routes.py adapts.
_OWN_HEADERS = {
    "Get": {
        "If-Match": "ETags. 409 unless the document is at one of them.",
        "If-None-Match": "An ETag. 304 if the document is still at it.",
    },
    "Watch": {"Last-Event-ID": "Resume after this event, whatever the query says."},
}
_OWN_STREAMS = {
    "Watch": ("text/event-stream", "Events, whose data are the WebSocket's frames for a watch."),
    "Backup": ("application/octet-stream", "The backup. If it fails, the connection is cut."),
}
_EVENTS = "text/event-stream", "An event for each response, named after its kind, or `error`."
_ERROR = {
    "type": "object",
    "properties": {
        "code": {"enum": [error.code for error in RaftcastError.__subclasses__()]},
        "reason": _TEXT,
    },
    "required": ["code", "reason"],
}


def comments_in(descriptors: FileDescriptorSet) -> Iterator[tuple[str, str]]:
    """Those of methods and fields, by their full names."""
    for file in descriptors.file:
        for location in file.source_code_info.location:
            outer: Any
            match list(location.path):
                case [file.MESSAGE_TYPE_FIELD_NUMBER, index, 2, number]:
                    inner = (outer := file.message_type[index]).field[number].name
                case [file.SERVICE_FIELD_NUMBER, index, 2, number]:
                    inner = (outer := file.service[index]).method[number].name
                case _:
                    continue
            if text := " ".join(location.leading_comments.split()):
                yield f"{file.package}.{outer.name}.{inner}", text


def _json_content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


class _Describer:
    def __init__(self, descriptors: FileDescriptorSet) -> None:
        self._comments = dict(comments_in(descriptors))

    def operation(self, binding: Binding) -> Json:
        rpc = binding.rpc
        is_first = next(each for each in BINDINGS if each.rpc is rpc) is binding
        name = rpc.name if is_first else binding.method.title() + rpc.name
        operation: Json = {
            "operationId": name[0].lower() + name[1:],
            "description": self._comments[f"{rpc.service}.{rpc.name}"],
            "x-grant": rpc.grant,
            "parameters": list(self._parameters(binding)),
            "responses": {
                "200": self._answer(binding),
                "default": {"$ref": "#/components/responses/Error"},
            },
        }
        if binding.has_body:
            schema = self._object(binding.target, binding.left_out, is_answer=False)
            operation["requestBody"] = {"required": bool(binding.body_field)} | _json_content(
                schema
            )
        if rpc.name == "Get":
            operation["responses"]["304"] = {"description": "It is still that version."}
        return operation

    def _parameters(self, binding: Binding) -> Iterator[Json]:
        for name in binding.path_fields:
            yield {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for each in () if binding.has_body else binding.fields:
            schema = self._field(each, is_answer=False)
            least = {"minimum": 1} if each.form.positive_in_query else {}
            most = {"maximum": each.form.most_in_query} if each.form.most_in_query else {}
            yield {"name": each.name, "in": "query", "schema": schema | least | most}
        headers = _OWN_HEADERS.get(binding.rpc.name, {})
        headers = headers | (_KEY_HEADERS if binding.takes_key else {})
        for name, text in (
            headers | (_CONDITION_HEADERS if binding.takes_condition else {})
        ).items():
            yield {"name": name, "in": "header", "description": text, "schema": _TEXT}

    def _answer(self, binding: Binding) -> Json:
        rpc = binding.rpc
        if rpc.is_stream:
            content_type, text = _OWN_STREAMS.get(rpc.name, _EVENTS)
            return {"description": text, "content": {content_type: {"schema": _TEXT}}}
        answer = {"description": "The answer."} | ({"headers": _ETAG} if binding.has_etag else {})
        if binding.method == "HEAD":
            return answer
        return answer | _json_content(self._object(rpc.response_type.DESCRIPTOR, binding.omit))

    def _object(self, message: Any, omit: Collection[str] = (), is_answer: bool = True) -> Json:
        fields = [each for each in json_fields(message) if each.field.name not in omit]
        properties = {each.name: self._field(each, is_answer) for each in fields}
        always = [e.name for e in fields if not (e.field.has_presence or e.form.omit_empty)]
        rule = {"required": always} if is_answer else {"additionalProperties": False}
        return {"type": "object", "properties": properties} | rule

    def _field(self, each: JsonField, is_answer: bool) -> Json:
        _, field, form = each
        schema: Json
        if each.is_map:
            schema = {"type": "object", "additionalProperties": form.text or {"type": "integer"}}
        elif form.text:
            schema = {}
        elif form.unwrap:
            schema = self._field(json_fields(field.message_type)[0], is_answer)
        elif form.one_of:
            schema = {"enum": list(form.one_of)}
        elif field.message_type:
            schema = self._object(field.message_type, is_answer=is_answer)
        else:
            schema = {
                "type": "integer" if each.is_number else "boolean" if each.is_flag else "string"
            }
        if is_repeated(field) and not each.is_map:
            schema = {"type": "array", "items": schema}
        comment = self._comments.get(field.full_name)
        return schema | ({"description": comment} if comment else {})


def describe(descriptors: FileDescriptorSet) -> Json:
    describer = _Describer(descriptors)
    paths: dict[str, Json] = {}
    for binding in BINDINGS:
        paths.setdefault(binding.path, {})[binding.method.lower()] = describer.operation(binding)
    refusal = "A refusal. After 503 a write may have happened: repeat it with its idempotency key."
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Raftcast",
            "version": "1",
            "description": (
                "Any node answers. Write a '/' in a name as %2F. Unknown query parameters and "
                "fields of a body are refused. Ignore fields of an answer that you do not know. "
                "Descriptions are those of the protos, and a field that holds JSON text there is "
                "that JSON here."
            ),
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": {"description": refusal} | _json_content(_ERROR)},
        },
    }


if __name__ == "__main__":
    described = describe(FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()))
    sys.stdout.write(json.dumps(described, indent=1) + "\n")
