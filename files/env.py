""".env files. Their values are all text, and `${NAME}` is not expanded."""

import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from dotenv.parser import parse_stream

from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.files.findings import Findings
from raftcast.files.formats import NoKeysError

_NAME = re.compile(r"[\w.-]+")
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WINDOWS_PATH = re.compile(r'=\s*"[A-Za-z]:\\')
_EXPANSION = re.compile(r"(?<!\\)(?:\$\{[^}]*\}?|\$[A-Za-z_(]\w*|`)")
_VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z_]+")
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@%+,=-]*", re.ASCII)
# Shells and .env readers disagree about these.
_UNSAFE_IN_SINGLE_QUOTES = re.compile(r"'|\\(\\|\Z)")
_UNSAFE_IN_DOUBLE_QUOTES = re.compile(r"[$`]|\\\Z")


def read_env(text: str, findings: Findings) -> dict[str, str]:
    values: dict[str, str] = {}
    for key, value, (source, line), is_malformed in parse_stream(io.StringIO(text)):
        line += source.count("\n", 0, len(source) - len(source.lstrip()))  # Blank lines before it.
        if source.lstrip().startswith("\ufeff"):
            raise ValidationError(f"line {line}: a byte order mark, as where files were joined")
        expected = f"line {line}: expected NAME=VALUE, with any quotes closed"
        if is_malformed or (key is not None and value is None and not _NAME.fullmatch(key)):
            raise ValidationError(expected)
        if key is None:
            continue
        if value is None:  # A name alone takes its value from the environment.
            findings.has_no_keys(NoKeysError(expected))
            continue
        if key in values:
            findings.has_no_keys(NoKeysError(f"line {line}: the key {quoted(key)} appears twice"))
        values[key] = value
        _warn_of_line(f"line {line}", source.lstrip(), key, value, findings)
    return values


def _warn_of_line(place: str, source: str, key: str, value: str, findings: Findings) -> None:
    if _WINDOWS_PATH.search(source) and not value.isprintable():
        warning = f"{place}: in double quotes a backslash is an escape; use single quotes"
        findings.as_read.add("path", place, warning)
    written = source.partition("=")[2].lstrip()
    if not written.startswith("'") and (found := _EXPANSION.search(value)):
        shown = found[0] if _VARIABLE.fullmatch(found[0]) else found[0][0]  # It may be a secret.
        said = f"{place}: {quoted(shown)} in {quoted(key)}"
        findings.as_read.add("expansion", place, f"{said} is read as text, and is not expanded")
        warning = f"{said} will no longer expand, as lines come back sorted and values quoted"
        findings.as_rewritten.add("expansion", place, warning)
    elif written.startswith("~"):
        warning = f"{place}: the ~ in {quoted(key)} will come back quoted, and no longer expand"
        findings.as_rewritten.add("home", place, warning)
    if source.startswith(("export ", "export\t")):
        warning = f"{place}: export is dropped, so a shell will not pass {quoted(key)} on"
        findings.as_rewritten.add("export", place, warning)


def write_env(values: Mapping[str, Any], warn: Callable[[str], None]) -> str:
    text = "".join(f"{key}={_format_value(key, value)}\n" for key, value in values.items())
    if untyped := [key for key, value in values.items() if not isinstance(value, str)]:
        warn(f"env holds only text, so numbers and booleans become text, as {quoted(untyped[0])}")
    if odd := [key for key in values if not _SHELL_NAME.fullmatch(key)]:
        warn(f"a shell cannot source this file, for a name such as {quoted(odd[0])}")
    if templated := [key for key, value in values.items() if "${" in str(value)]:
        warn(f"some .env libraries will expand the ${{...}} in {quoted(templated[0])}")
    return text


def _format_value(key: str, value: Any) -> str:
    """Quote a value so that a shell that sources the file reads it unchanged and runs nothing."""
    if not _NAME.fullmatch(key):
        reason = "a name has only letters, digits and _.-"
    elif isinstance(value, int | float):
        return json.dumps(value)
    elif not isinstance(value, str):
        reason = "it has no lists, maps or null"
    elif "\0" in value or "\r" in value:
        reason = "it has no NUL or carriage return"
    elif _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    elif not _UNSAFE_IN_SINGLE_QUOTES.search(value):
        return f"'{value}'"
    elif not _UNSAFE_IN_DOUBLE_QUOTES.search(value):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    else:
        reason = "no quoting of its value reads alike in shells and in .env libraries"
    raise ValidationError(f"env cannot hold {quoted(key)}: {reason}")
