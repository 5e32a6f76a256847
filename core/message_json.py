"""Messages as the JSON of HTTP and the WebSocket, by the options on their fields.

Protobuf's own JSON does not fit: it quotes 64-bit integers, and would quote our JSON text too.
"""

import base64
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from raftcast.core import limits
from raftcast.core.fields import Fields
from raftcast.core.rpcs import is_repeated, option_of
from raftcast.core.steps import STEP_ITEMS, Steps, finish
from raftcast.core.values import encode_object, encode_value, value_of
from raftcast.protos import options_pb2

_RANGES = {
    FieldDescriptor.TYPE_INT32: (1 - 2**31, 2**31 - 1),
    FieldDescriptor.TYPE_UINT32: (0, 2**32 - 1),
    FieldDescriptor.TYPE_INT64: (0, limits.MAX_NUMBER),
    FieldDescriptor.TYPE_UINT64: (0, limits.MAX_NUMBER),
}


class JsonField(NamedTuple):
    name: str
    field: Any  # Its descriptor.
    form: options_pb2.JsonForm

    @property
    def is_map(self) -> bool:
        return bool(self.field.message_type and self.field.message_type.GetOptions().map_entry)

    @property
    def is_number(self) -> bool:
        return self.field.type in _RANGES

    @property
    def is_flag(self) -> bool:
        return bool(self.field.type == FieldDescriptor.TYPE_BOOL)


@functools.cache
def json_fields(descriptor: Any) -> list[JsonField]:
    forms = ((field, option_of(field, options_pb2.json)) for field in descriptor.fields)
    return [JsonField(form.name or field.json_name, field, form) for field, form in forms]


# From JSON


def read_json(fields: Fields, message: Message, omit: Collection[str] = ()) -> None:
    """Fill the message. Only types are checked here: the operation checks the rest."""
    finish(read_json_in_steps(fields, message, omit))


def read_json_in_steps(fields: Fields, message: Message, omit: Collection[str] = ()) -> Steps[None]:
    message.SetInParent()
    for each in json_fields(message.DESCRIPTOR):
        if each.name not in fields or each.field.name in omit:
            continue
        if each.is_map:
            yield from _read_map(fields, each, message)
        else:
            _read_field(fields, each, message)
    fields.finish()


def _read_map(fields: Fields, each: JsonField, message: Message) -> Steps[None]:
    name, field, form = each
    entries, target = Fields(repr(name), fields.take(name)), getattr(message, field.name)
    for count, key in enumerate(entries.names(), 1):
        if form.text:
            target[key] = encode_value(value_of(key), entries.take(key))
        else:
            target[key] = entries.number(key)
        if not count % STEP_ITEMS:
            yield


def _read_field(fields: Fields, each: JsonField, message: Message) -> None:
    name, field, form = each
    if form.output_only:
        fields.take(name)
    elif form.text:
        setattr(message, field.name, encode_value(name, fields.take(name)))
    elif form.unwrap:
        (inner,) = json_fields(field.message_type)
        getattr(message, field.name).SetInParent()
        _read_field(fields, inner._replace(name=name), getattr(message, field.name))
    elif is_repeated(field) and field.message_type:
        for item in fields.objects(name):
            read_json(item, getattr(message, field.name).add())
    elif is_repeated(field) and each.is_number:
        getattr(message, field.name).extend(fields.numbers(name))
    elif is_repeated(field):
        getattr(message, field.name).extend(fields.texts(name))
    elif field.message_type:
        read_json(Fields(repr(name), fields.take(name)), getattr(message, field.name))
    elif each.is_number:
        setattr(message, field.name, fields.number(name, *_RANGES[field.type]))
    else:
        setattr(message, field.name, fields.flag(name) if each.is_flag else fields.text(name))


# To JSON


class _Writer(NamedTuple):
    json_name: str
    name: str
    has_presence: bool
    omit_empty: bool
    convert: Callable[[Any], Any] | None
    gives_text: bool


def to_json(message: Message, omit: Collection[str] = ()) -> str:
    return encode_object(*json_members(message, omit))


def json_members(
    message: Message, omit: Collection[str] = ()
) -> tuple[dict[str, Any], dict[str, str]]:
    """The members that are yet to be encoded, and those that are JSON text already."""
    values: dict[str, Any] = {}
    texts: dict[str, str] = {}
    for json_name, name, has_presence, omit_empty, convert, gives_text in _writers(
        message.DESCRIPTOR
    ):
        if name in omit or (has_presence and not message.HasField(name)):
            continue
        if (value := getattr(message, name)) or not omit_empty:
            (texts if gives_text else values)[json_name] = convert(value) if convert else value
    return values, texts


def values_to_json(texts: Mapping[str, str]) -> str:
    return encode_object({}, {key: texts[key] for key in sorted(texts)})


@functools.cache
def _writers(descriptor: Any) -> list[_Writer]:
    return [
        _Writer(e.name, e.field.name, e.field.has_presence, e.form.omit_empty, *_conversion(e))
        for e in json_fields(descriptor)
    ]


def _conversion(each: JsonField) -> tuple[Callable[[Any], Any] | None, bool]:
    _, field, form = each
    if each.is_map:
        return (values_to_json, True) if form.text else (lambda m: dict(sorted(m.items())), False)
    if form.unwrap:
        (inner,) = field.message_type.fields
        return lambda wrapper: list(getattr(wrapper, inner.name)), False
    if field.message_type and is_repeated(field):
        return lambda items: f"[{', '.join(map(to_json, items))}]", True
    if field.message_type:
        return to_json, True
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode(), False
    return list if is_repeated(field) else None, form.text
