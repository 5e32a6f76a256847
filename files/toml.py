"""TOML 1.0."""

import datetime
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.files.findings import Findings, invisible_character_hint


def read_toml(text: str, findings: Findings) -> Any:
    try:
        tree = tomllib.loads(text)
    except ValueError as error:
        last = f"at line {len(text.splitlines())}, the last"
        problem = str(error).replace("at end of document", last)
        place = re.search(r"\(at line (\d+)", problem)
        hint = invisible_character_hint(text, int(place[1]), "\xa0\ufeff") if place else ""
        raise ValidationError(problem + hint) from None
    return _with_iso_times("", tree, findings)


def _with_iso_times(name: str, value: Any, findings: Findings) -> Any:
    if isinstance(value, dict):
        return {inner: _with_iso_times(inner, each, findings) for inner, each in value.items()}
    if isinstance(value, list):
        return [_with_iso_times(name, item, findings) for item in value]
    if not isinstance(value, datetime.date | datetime.time):
        return value
    warning = f"the date or time of {quoted(name)} will come back as text"
    findings.as_rewritten.add("date", quoted(name), warning)
    return value.isoformat()


def write_toml(values: Mapping[str, Any], tree: Mapping[str, Any]) -> str:
    if key := next((key for key in values if _holds_null(values[key])), None):
        raise ValidationError(f"toml cannot hold {quoted(key)}: it has no null")
    return tomli_w.dumps(tree)


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_null, value.values() if isinstance(value, dict) else value))
    return value is None
