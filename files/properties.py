"""Java's .properties, as java.util.Properties.load(Reader) reads them. Values are all text."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.files.findings import Findings

_BLANKS = " \t\f"
_ENTRY = re.compile(r"((?:[^\\=: \t\f]|\\.)*+)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_LETTERS = {control: letter for letter, control in _CONTROLS.items()}
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\[^\\]")
# Only ASCII is written, which Java reads alike as UTF-8 and as Latin-1.
_ESCAPED_IN_KEY = re.compile(r"[^!-~]|[\\=:#!]")
_ESCAPED_IN_VALUE = re.compile(r"[^ -~]|\\|\A ")


def read_properties(text: str, findings: Findings) -> dict[str, str]:
    values: dict[str, str] = {}
    for line, entry in _logical_lines(text):
        match = _ENTRY.fullmatch(entry)
        assert match
        key, value = _unescape(match[1], line), _unescape(match[2], line)
        if values.get(key, value) != value:
            warning = f"line {line}: {quoted(key)} appears again, and its last value counts"
            findings.as_read.add("repeat", f"line {line}", warning)
        if _WINDOWS_PATH.match(match[2]):
            warning = f"line {line}: a backslash is an escape; in a path, write two"
            findings.as_read.add("path", f"line {line}", warning)
        values[key] = value
    return values


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """An odd number of backslashes at its end continues a line, unless it is a comment."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.lstrip(_BLANKS)
        if not parts:
            first = number
            if line in ("", "\\") or line[0] in "#!":
                continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
        else:
            yield first, "".join([*parts, line])
            parts = []


def _unescape(text: str, line: int) -> str:
    def character(match: re.Match[str]) -> str:
        if (escape := match[1]) == "u":
            raise ValidationError(
                f"line {line}: \\u needs four hex digits; for a backslash, write two"
            )
        return chr(int(escape[1:], 16)) if len(escape) > 1 else _CONTROLS.get(escape, escape)

    # Two escapes can spell one character, as a surrogate pair.
    units = _ESCAPE.sub(character, text).encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "surrogatepass")


def write_properties(values: Mapping[str, Any], warn: Callable[[str], None]) -> str:
    lines = []
    for key, value in values.items():
        if not isinstance(value, str | int | float):
            raise ValidationError(
                f"properties cannot hold {quoted(key)}: it has no lists, maps or null"
            )
        text = value if isinstance(value, str) else json.dumps(value)
        lines.append(
            f"{_ESCAPED_IN_KEY.sub(_escape, key)}={_ESCAPED_IN_VALUE.sub(_escape, text)}\n"
        )
    if key := next((key for key, value in values.items() if not isinstance(value, str)), ""):
        warn(f"properties holds only text, so numbers and booleans become text, as {quoted(key)}")
    return "".join(lines)


def _escape(match: re.Match[str]) -> str:
    if (character := match[0]) in _LETTERS or " " <= character <= "~":
        return "\\" + _LETTERS.get(character, character)
    return "".join(f"\\u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
