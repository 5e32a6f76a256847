"""YAML 1.2, on libyaml's parser.

PyYAML's own loader follows 1.1, where `no` is false, and takes repeated keys and any number of
aliases. So values are built here from the parser's events, by 1.2's core schema.
"""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError, naming
from raftcast.core.names import quoted
from raftcast.files.findings import INVISIBLE, Findings, invisible_character_hint
from raftcast.files.formats import KeysPastLimit, NoKeysError
from raftcast.files.yaml_masks import Masks
from raftcast.files.yaml_scalars import CORE_SCHEMA, TAG, scalar_value, unsupported_tag, warn_of_key

_MAX_DEPTH = 2 * limits.MAX_VALUE_DEPTH
_NODE_BYTES = 4  # The least that a value takes in a file, apart from its text.


def read_yaml(text: str, findings: Findings) -> Any:
    try:
        return _Builder(text, None, findings).only_document()
    except yaml.YAMLError as error:
        refusal = _describe(error, text)
    if (masks := Masks(text)).text != text:
        findings.clear()
        try:
            return _Builder(masks.text, masks, findings).only_document()
        except yaml.YAMLError as error:
            refusal = max(refusal, _describe(error, masks.text), key=lambda each: each[0])
    line, problem = refusal
    raise ValidationError(
        f"line {line}: {problem}{invisible_character_hint(text, line, INVISIBLE)}"
    )


def _describe(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    """The line and the problem."""
    if isinstance(error, yaml.reader.ReaderError):
        return text.encode().count(b"\n", 0, error.position) + 1, error.reason
    assert isinstance(error, yaml.MarkedYAMLError)
    mark, start = error.problem_mark, error.context_mark
    context = f", {error.context} from line {start.line + 1}" if start else ""
    return mark.line + 1 if mark else 1, f"{error.problem}{context}"


class _Builder:
    def __init__(self, text: str, masks: Masks | None, findings: Findings) -> None:
        self._events = yaml.parse(text, yaml.CSafeLoader)
        self._masks, self._findings = masks, findings
        self._anchors: dict[str | None, tuple[Any, int] | None] = {}  # None until its value ends.
        self._size = 0  # So far, with aliases expanded.
        self._line = 1

    def only_document(self) -> Any:
        content = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                if content is not None and getattr(event, "value", None) != "":
                    self._no_keys("a second YAML document begins; keys come from only one")
                value = self._value(event, 0)
                content = value if content is None else content
        return {} if content is None else content

    def _no_keys(self, reason: object, kind: type[NoKeysError] = NoKeysError) -> None:
        self._findings.has_no_keys(kind(f"line {self._line}: {reason}"))

    def _next(self) -> yaml.Event:
        event: yaml.Event = next(self._events)
        self._line = event.start_mark.line + 1 if event.start_mark else self._line
        if self._masks and isinstance(event, yaml.ScalarEvent):
            try:
                with naming(f"line {self._line}"):
                    event.value = self._masks.restore(event.value, event.style)
            except NoKeysError as error:
                self._findings.has_no_keys(error)
        return event

    def _value(self, event: Any, depth: int) -> Any:
        size_before = self._size
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "")
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            self._grow(_NODE_BYTES + len(event.value))
            value = self._scalar(event)
        else:
            self._grow(_NODE_BYTES)
            value = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _alias(self, anchor: str) -> Any:
        if found := self._anchors.get(anchor):
            self._grow(found[1])
            return found[0]
        reason = (
            "an alias (text that starts with *, unless quoted) has no anchor that ends before it"
        )
        if anchor not in self._anchors:
            raise ValidationError(f"line {self._line}: {reason}")
        self._no_keys(reason)
        return None

    def _grow(self, size: int) -> None:
        if self._findings.no_keys:
            return
        self._size += size
        if self._size > (most := limits.MAX_FILE_BYTES):
            reason = f"with any aliases expanded, a file is limited to {most:,} bytes"
            self._no_keys(reason, KeysPastLimit)

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        try:
            return scalar_value(event.value, event.tag, not event.style, self._line, self._findings)
        except NoKeysError as error:
            self._no_keys(error)
            return event.value

    def _collection(self, start: yaml.CollectionStartEvent, depth: int) -> Any:
        if depth > _MAX_DEPTH:  # Reading on would cost libyaml the square of the depth.
            raise LimitExceeded(f"line {self._line}: it is nested more than {_MAX_DEPTH} deep")
        if start.tag not in (None, "!", f"{TAG}map", f"{TAG}seq"):
            self._no_keys(unsupported_tag(start.tag))
        if isinstance(start, yaml.MappingStartEvent):
            return self._map(depth)
        items = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(self._value(event, depth))
        return items

    def _map(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        typed: set[str] = set()  # To YAML, the keys 1 and "1" differ.
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            is_plain = isinstance(event, yaml.ScalarEvent) and not (event.style or event.tag)
            if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style:
                self._merge(self._value(self._next(), depth), merged)
                continue
            key = self._key(event, depth)
            is_typed = is_plain and bool(CORE_SCHEMA.fullmatch(key or ""))
            if key in own:
                reason = f"the key {quoted(key)} appears twice"
                if is_typed == (key in typed):
                    raise ValidationError(f"line {self._line}: {reason}")
                self._no_keys(reason)
            if key is not None and is_plain:
                warn_of_key(key, self._line, self._findings)
                typed.update([key] if is_typed else [])
            value = self._value(self._next(), depth)
            if key is not None:
                own[key] = value
        return merged | own

    def _merge(self, sources: Any, merged: dict[str, Any]) -> None:
        if self._findings.no_keys:  # The size is no longer bounded.
            return
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                self._no_keys("<< takes a map, or a list of maps")
                return
            for key, value in source.items():
                merged.setdefault(key, value)

    def _key(self, event: yaml.Event, depth: int) -> str | None:
        if isinstance(event, yaml.ScalarEvent):
            event.tag = f"{TAG}str"
            if not event.style and (name := INVISIBLE.get(event.value[:1])):
                self._no_keys(f"it begins with {name}; indent with plain spaces")
        if isinstance(key := self._value(event, depth), str):
            return key
        self._no_keys("a key must be text; if this is a {{ template }}, quote it")
        return None


class _Dumper(yaml.CSafeDumper):
    """Quotes all text that a reader of either 1.1 or 1.2 would take for something else."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = '"' if text[:1] in INVISIBLE else "|" if "\n" in text else None
    return dumper.represent_scalar(f"{TAG}str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_implicit_resolver(
    f"{TAG}float", re.compile(rf"(?:{CORE_SCHEMA.pattern}|[yYnN])\Z"), None
)


def write_yaml(tree: Mapping[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=-1)
