"""JSON values. They travel and are stored as text, so an integer loses no digit."""

import functools
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_key, check_text, quoted, utf8_size


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"{quoted(literal)} is not a finite number")
    return number


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"the member {quoted(name)} appears twice")
        members[name] = value
    return members


_STRICT = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unambiguous
)
_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_SPACED = json.JSONEncoder(ensure_ascii=False)


def _too_deep(what: str) -> LimitExceeded:
    return LimitExceeded(f"{what} is nested too deep; the limit is {limits.MAX_VALUE_DEPTH} levels")


def _check_depth(what: str, value: Any) -> None:
    level = [value] if type(value) in (list, dict) else []
    for _ in range(limits.MAX_VALUE_DEPTH):
        children = itertools.chain.from_iterable(
            parent.values() if type(parent) is dict else parent for parent in filter(None, level)
        )
        level = [child for child in children if type(child) is list or type(child) is dict]
    if level:
        raise _too_deep(what)


@functools.lru_cache(256)
def value_of(key: str) -> str:
    return f"the value of {quoted(key)}"


def encode_value(what: str, value: object) -> str:
    try:
        return _COMPACT.encode(value)
    except RecursionError:
        raise _too_deep(what) from None
    except (TypeError, ValueError) as error:
        raise ValidationError(f"{what} cannot be JSON: {error}") from None


def encode_object(fields: Mapping[str, object], verbatim: Mapping[str, str]) -> str:
    """`verbatim` members are JSON text already, and parsing them could round a number."""
    members = [_SPACED.encode(fields)[1:-1]] if fields else []
    members += [
        f"{json.encoder.encode_basestring(name)}: {text}" for name, text in verbatim.items()
    ]
    return "{" + ", ".join(members) + "}"


def _decode(text: str) -> Any:
    """`decode` spends longer looking for white space around a short value than parsing it."""
    if text == text.strip():
        value, end = _STRICT.raw_decode(text)
        if end == len(text):
            return value
    return _STRICT.decode(text)


def parse_value(what: str, text: str, *, check_depth: bool = True) -> Any:
    """Parse only what every client will be able to read back, and read as the same value."""
    try:
        value = _decode(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise ValidationError(f"{what} is not valid JSON: {error}") from None
    if (
        check_depth
        and type(value) is not str
        and text.count("[") + text.count("{") > limits.MAX_VALUE_DEPTH
    ):
        _check_depth(what, value)
    if "\\u" in text:  # An escape can spell half of a surrogate pair.
        utf8_size(what, _COMPACT.encode(value))
    return value


def check_change_size(size: int) -> None:
    if size > limits.MAX_CHANGE_BYTES:
        raise LimitExceeded(
            f"one version may change at most {limits.MAX_CHANGE_BYTES:,} bytes of keys and values"
        )


def size_of_values(changed: Mapping[str, str]) -> int:
    """Check the keys, and the sizes of values that are JSON text."""
    size = 0
    for key, text in changed.items():
        size += check_key(key) + check_text(value_of(key), text, limits.MAX_VALUE_BYTES)
    return size


def size_of_deletes(deleted: Iterable[str], changed: Mapping[str, str]) -> int:
    size = 0
    for key in deleted:
        size += check_key(key)
        if key in changed:
            raise ValidationError(f"key {quoted(key)} is both set and deleted")
    return size


def require_some_change(size: int) -> None:
    if not size:
        raise ValidationError("a publish must set or delete at least one key")


def check_change(changed: Mapping[str, str], deleted: Iterable[str]) -> None:
    require_some_change(size := size_of_values(changed) + size_of_deletes(deleted, changed))
    check_change_size(size)
