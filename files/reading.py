"""A config file as a document's keys and values."""

import io
from collections.abc import Callable, Collection
from typing import Any, BinaryIO

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError, naming
from raftcast.core.names import check_text, quoted
from raftcast.core.values import encode_value, parse_value, value_of
from raftcast.files.env import read_env
from raftcast.files.findings import Findings
from raftcast.files.formats import Format, NoKeysError, as_no_keys
from raftcast.files.json import read_json
from raftcast.files.nesting import flatten
from raftcast.files.properties import read_properties
from raftcast.files.toml import read_toml
from raftcast.files.yaml import read_yaml

_BOM = "\ufeff"


def read_values(
    file: BinaryIO, name: str, format_: Format, whole: Collection[str], warn: Callable[[str], None]
) -> dict[str, Any]:
    """The keys of a file that is not itself kept. Errors and warnings begin with its name."""
    with naming(name):
        text = read_text(file, limits.MAX_FILE_BYTES)
        values = _values_in(text, format_, whole, findings := Findings())
    for warning in findings.as_read | findings.as_rewritten:
        warn(f"{name}: {warning}; --exact keeps the file as it is")
    return values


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
    """The keys of a file that is kept as it was saved. Warnings say how they read.

    Raises NoKeysError only if the whole file is valid in its format.
    """
    values = _values_in(text, format_, whole, findings := Findings())
    for warning in findings.as_read:
        warn(warning)
    return values


def tree_in(text: str, format_: Format, findings: Findings) -> Any:
    """The file's content as one value."""
    if format_ is Format.PROPERTIES and text.startswith(_BOM):
        warning = "line 1: its byte order mark is skipped, but Java takes that for part of a key"
        findings.as_read.add("mark", "", warning)
    text = io.StringIO(text.removeprefix(_BOM), newline=None).read()
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ValidationError(f"line {line}: there is a NUL character; save the file as UTF-8")
    try:
        tree = _parse(text, format_, findings)
    except RecursionError:
        raise LimitExceeded("it is nested too deep") from None
    if findings.no_keys:
        raise findings.no_keys
    return tree


def _parse(text: str, format_: Format, findings: Findings) -> Any:
    match format_:
        case Format.YAML:
            return read_yaml(text, findings)
        case Format.JSON:
            return read_json(text)
        case Format.TOML:
            return read_toml(text, findings)
        case Format.ENV:
            return read_env(text, findings)
        case Format.PROPERTIES:
            return read_properties(text, findings)


def _values_in(
    text: str, format_: Format, whole: Collection[str], findings: Findings
) -> dict[str, Any]:
    if not isinstance(tree := tree_in(text, format_, findings), dict):
        raise NoKeysError("its top level must be a map of keys to values")
    with as_no_keys():
        values = flatten(tree, format_, whole, findings.as_rewritten)
        if len(values) > limits.MAX_DOCUMENT_KEYS:
            raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_KEYS:,} keys")
        for key, value in values.items():
            encoded = encode_value(what := value_of(key), value)
            check_text(what, encoded, limits.MAX_VALUE_BYTES)
            parse_value(what, encoded)
    if absent := [key for key in whole if key not in values]:
        raise ValidationError(f"there is no {quoted(absent[0])}, which --whole names")
    return values
