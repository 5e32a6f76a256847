"""A config file as a document's keys and values."""

import datetime
import io
import json
import tomllib
from collections.abc import Callable, Collection
from typing import Any, BinaryIO

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError, naming
from raftcast.core.names import check_text
from raftcast.core.values import encode_value, parse_value, value_of
from raftcast.files.env import read_env
from raftcast.files.formats import Format, NoKeysError
from raftcast.files.nesting import flatten
from raftcast.files.yaml import read_yaml


def read_values(
    file: BinaryIO, name: str, format_: Format, whole: Collection[str], warn: Callable[[str], None]
) -> dict[str, Any]:
    """Every error and warning begins with the file's name."""
    with naming(name):
        text = read_text(file, limits.MAX_FILE_BYTES)
        return values_in(text, format_, whole, lambda warning: warn(f"{name}: {warning}"))


def read_text(file: BinaryIO, max_bytes: int) -> str:
    """The text as it was saved, with its byte order mark and its line ends."""
    data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise LimitExceeded(f"a file is limited to {max_bytes:,} bytes")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValidationError(f"line {line}: this is not UTF-8; save the file as UTF-8") from None


def values_in(
    text: str,
    format_: Format,
    whole: Collection[str] = (),
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """The keys of a file, given as it was saved."""
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ValidationError(f"line {line}: there is a NUL character; save the file as UTF-8")
    try:
        tree = _parse(text, format_, warn)
        if not isinstance(tree, dict):
            raise NoKeysError("its top level must be a map of keys to values")
        values = flatten(tree, whole, warn)
        if len(values) > limits.MAX_DOCUMENT_KEYS:
            raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_KEYS:,} keys")
        for key, value in values.items():
            text = encode_value(what := value_of(key), value)
            check_text(what, text, limits.MAX_VALUE_BYTES)
            parse_value(what, text)
    except RecursionError:
        raise LimitExceeded("it is nested too deep") from None
    return values


def _parse(text: str, format_: Format, warn: Callable[[str], None]) -> Any:
    match format_:
        case Format.YAML:
            return read_yaml(text, warn)
        case Format.JSON:
            return _read_json(text)
        case Format.TOML:
            return _read_toml(text)
        case Format.ENV:
            return read_env(text, warn)


def _read_json(text: str) -> Any:
    if not text.strip():
        return {}
    try:
        return parse_value("it", text, check_depth=False)
    except ValidationError as error:
        cause = error.__context__
        if isinstance(cause, json.JSONDecodeError):
            if text.startswith(("/", "#"), cause.pos):
                raise ValidationError(f"line {cause.lineno}: JSON has no comments") from None
            before = text[: cause.pos].rstrip()  # Python 3.13 says this by itself.
            if text.startswith(("}", "]"), cause.pos) and before.endswith(","):
                line = before.count("\n") + 1
                raise ValidationError(f"line {line}: JSON has no trailing commas") from None
        raise


def _read_toml(text: str) -> Any:
    try:
        return _with_iso_times(tomllib.loads(text))
    except ValueError as error:
        lines = text.splitlines()
        raise ValidationError(
            str(error).replace("at end of document", f"at line {len(lines)}, the last")
        ) from None


def _with_iso_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_iso_times(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_with_iso_times(item) for item in value]
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value
