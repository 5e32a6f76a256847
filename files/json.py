"""Strict JSON, with errors that name what people commonly write in its place."""

import json
import re
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.core.values import parse_value
from raftcast.files.formats import NoKeysError

_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


def read_json(text: str) -> Any:
    if not text.strip():
        return {}
    try:
        return parse_value("it", text, check_depth=False)
    except ValidationError as error:
        _check_syntax(text)
        raise NoKeysError(str(error).removeprefix("it is not valid JSON: ")) from None


def _check_syntax(text: str) -> None:
    """The grammar alone, which allows a repeated member and a number of any size."""
    try:
        json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        if text.startswith(("/", "#"), error.pos):
            raise ValidationError(f"line {error.lineno}: JSON has no comments") from None
        before = text[: error.pos].rstrip()  # Python 3.13 says this by itself.
        if text.startswith(("}", "]"), error.pos) and before.endswith(","):
            line = before.count("\n") + 1
            raise ValidationError(f"line {line}: JSON has no trailing commas") from None
        raise ValidationError(f"it is not valid JSON: {error}") from None
    if found := next((each for each in _STRING_OR_CONSTANT.finditer(text) if each[1]), None):
        line = text.count("\n", 0, found.start()) + 1
        raise ValidationError(f"line {line}: JSON has no {found[1]!r}")
