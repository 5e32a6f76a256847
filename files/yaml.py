"""YAML 1.2, on libyaml's parser.

PyYAML's own loader follows 1.1, where `no` is false, and takes repeated keys and any number of
aliases. So values are built here from the parser's events, by 1.2's core schema.
"""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError
from raftcast.core.names import quoted

_TAG = "tag:yaml.org,2002:"
_CORE_SCHEMA = re.compile(
    r"(?P<null>~|null|Null|NULL|)"
    r"|(?P<bool>true|True|TRUE|false|False|FALSE)"
    r"|(?P<int>[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
# Numbers that were probably meant as text: a file mode, phone number, version or commit hash.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?0[0-9].*|\+[0-9]{5,}|[1-9][0-9]*\.[1-9]+0|[0-9]{2,}e[0-9]+")
_INVISIBLE = {"\t": "a tab", "\xa0": "a no-break space", "\ufeff": "a byte order mark"}
_LOOSE_TIME = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}[t \t]")  # Others are ISO text already.
_MAX_DEPTH = 2 * limits.MAX_VALUE_DEPTH
_NODE_BYTES = 4  # The least that a value takes in a file, apart from its text.


def read_yaml(text: str, warn: Callable[[str], None]) -> Any:
    builder = _Builder(text, warn)
    try:
        return builder.only_document()
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        context = f", {error.context} from line {start.line + 1}" if start else ""
        line = mark.line + 1 if mark else 1
        hint = _invisible_character_hint(text, line)
        raise ValidationError(f"line {line}: {error.problem}{context}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ValidationError(f"line {line}: {error.reason}") from None
    except RaftcastError as error:
        raise type(error)(f"line {builder.line}: {error}") from None


def _invisible_character_hint(text: str, error_line: int) -> str:
    """Also checks the previous line, since the parser may report the error one line late."""
    lines = text.split("\n")
    for number in range(min(error_line, len(lines)), max(error_line - 2, 0), -1):
        for character, name in _INVISIBLE.items():
            if character in lines[number - 1]:
                return f"; line {number} has {name}"
    return ""


class _Builder:
    def __init__(self, text: str, warn: Callable[[str], None]) -> None:
        self._events, self._warn = yaml.parse(text, yaml.CSafeLoader), warn
        self._anchors: dict[str | None, tuple[Any, int]] = {}
        self._size = 0  # So far, with aliases expanded.
        self.line = 1

    def only_document(self) -> Any:
        content = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                if content is not None and getattr(event, "value", None) != "":
                    raise ValidationError("a second YAML document begins; a file may hold one")
                value = self._value(event, 0)
                content = value if content is None else content
        return {} if content is None else content

    def _next(self) -> yaml.Event:
        event: yaml.Event = next(self._events)
        self.line = event.start_mark.line + 1 if event.start_mark else self.line
        return event

    def _value(self, event: Any, depth: int) -> Any:
        size_before = self._size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValidationError(f"*{event.anchor} has no anchor that ends before it")
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if isinstance(event, yaml.ScalarEvent):
            self._grow(_NODE_BYTES + len(event.value))
            value = self._scalar(event)
        else:
            self._grow(_NODE_BYTES)
            value = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > limits.MAX_FILE_BYTES:
            raise LimitExceeded(
                f"with any aliases expanded, a file is limited to {limits.MAX_FILE_BYTES:,} bytes"
            )

    def _collection(self, start: yaml.CollectionStartEvent, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise LimitExceeded(f"it is nested more than {_MAX_DEPTH} deep")
        if start.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise _unsupported_tag(start.tag)
        if isinstance(start, yaml.MappingStartEvent):
            return self._map(depth)
        items = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(self._value(event, depth))
        return items

    def _map(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style:
                sources = self._value(self._next(), depth)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise ValidationError("<< takes a map, or a list of maps")
                    for key, value in source.items():
                        merged.setdefault(key, value)
            elif (key := self._key(event, depth)) in own:
                raise ValidationError(f"the key {quoted(key)} appears twice")
            else:
                own[key] = self._value(self._next(), depth)
        return merged | own

    def _key(self, event: yaml.Event, depth: int) -> str:
        if isinstance(event, yaml.ScalarEvent):
            event.tag = f"{_TAG}str"  # A key is always text, even 404 or true.
            if not event.style and (name := _INVISIBLE.get(event.value[:1])):
                raise ValidationError(f"it begins with {name}; indent with plain spaces")
        if not isinstance(key := self._value(event, depth), str):
            raise ValidationError("a key must be text; if this is a {{ template }}, quote it")
        return key

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text, tag = event.value, (event.tag or "").removeprefix(_TAG)
        if tag in ("str", "!") or (event.style and not tag):
            return text
        match = _CORE_SCHEMA.fullmatch(text)
        kind = match.lastgroup if match else "timestamp"
        if tag not in ("", kind) and (tag, kind) != ("float", "int"):
            raise _unsupported_tag(event.tag)
        match tag or kind:
            case "null":
                return None
            case "bool":
                return text.lower() == "true"
            case "timestamp":
                return _as_iso(text) if _LOOSE_TIME.match(text) else text
        try:
            is_whole = (tag or kind) == "int"
            number = int(text, 0 if text[:2] in ("0o", "0x") else 10) if is_whole else float(text)
        except ValueError:
            raise ValidationError(f"JSON cannot hold the number {quoted(text)}") from None
        if _AMBIGUOUS_NUMBER.fullmatch(text):
            self._warn(f"line {self.line}: {text} is the number {number}; quotes keep it as text")
        return number


def _as_iso(text: str) -> str:
    constructor = yaml.constructor.SafeConstructor()
    if constructor.timestamp_regexp.fullmatch(text):
        with contextlib.suppress(ValueError):
            time = constructor.construct_yaml_timestamp(yaml.ScalarNode("", text))
            return str(time.isoformat())
    return text


def _unsupported_tag(tag: str | None) -> ValidationError:
    shown = quoted(str(tag).replace(_TAG, "!!"))
    return ValidationError(f"the tag {shown} does not make a JSON value here")


class _Dumper(yaml.CSafeDumper):
    """Quotes all text that a reader of either 1.1 or 1.2 would take for something else."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = '"' if text[:1] in _INVISIBLE else "|" if "\n" in text else None
    return dumper.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_implicit_resolver(
    f"{_TAG}float", re.compile(rf"(?:{_CORE_SCHEMA.pattern}|[yYnN])\Z"), None
)


def write_yaml(tree: Mapping[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=-1)
