"""What a YAML scalar means by 1.2's core schema, and where other readers would disagree."""

import contextlib
import re
from typing import Any

import yaml

from raftcast.core.names import quoted
from raftcast.files.findings import Findings
from raftcast.files.formats import NoKeysError

TAG = "tag:yaml.org,2002:"
CORE_SCHEMA = re.compile(
    r"(?P<null>~|null|Null|NULL|)"
    r"|(?P<bool>true|True|TRUE|false|False|FALSE)"
    r"|(?P<int>[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
# Numbers that were probably meant as text: a file mode, phone number, version or commit hash.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?0[0-9].*|\+[0-9]{5,}|[1-9][0-9]*\.[1-9]+0|[0-9]{2,}e[0-9]+")
_LOOSE_TIME = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}[t \t]")  # Others are ISO text already.
_KINDS = {"bool": "a boolean", "int": "a number", "float": "a number", "timestamp": "a date"}
_YAML_1_1 = yaml.resolver.Resolver.yaml_implicit_resolvers
_STANDARD_TAGS = "null", "bool", "int", "float", "str", "map", "seq", "set", "binary", "timestamp"
_SHOWN_CHARS = 6  # Enough for `off` or `0644`. Anything longer may be a secret.


def scalar_value(text: str, tag: str | None, is_plain: bool, line: int, findings: Findings) -> Any:
    name = (tag or "").removeprefix(TAG)
    if name in ("str", "!") or not (is_plain or name):
        return text
    match = CORE_SCHEMA.fullmatch(text)
    kind = match.lastgroup if match else "timestamp"
    if name not in ("", kind) and (name, kind) != ("float", "int"):
        raise unsupported_tag(tag)
    match name or kind:
        case "null":
            return None
        case "bool":
            return text.lower() == "true"
        case "timestamp":
            if other := _kind_in_1_1(text):
                warnings = findings.as_rewritten if other == "a date" else findings.as_read
                what = quoted(text) if len(text) <= _SHOWN_CHARS else "a value"
                warning = f"line {line}: {what} is read as text, but is {other} in YAML 1.1"
                warnings.add(other, f"{what} on line {line}", warning)
            return _as_iso(text) if _LOOSE_TIME.match(text) else text
    try:
        is_whole = (name or kind) == "int"
        number = int(text, 0 if text[:2] in ("0o", "0x") else 10) if is_whole else float(text)
        shown = str(number)
    except ValueError:
        raise NoKeysError("JSON cannot hold the number that is there") from None
    said, place = f"line {line}: {text} is the number {shown}", f"{text} on line {line}"
    if len(text) > _SHOWN_CHARS:
        said, place = f"line {line}: a value is read as a number", f"a value on line {line}"
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        is_octal = re.fullmatch(r"[-+]?0[0-7]+", text)
        aside = ", but octal in YAML 1.1" if is_octal else ""
        findings.as_read.add(f"number{aside}", place, f"{said}{aside}; quotes keep it as text")
    elif not name and not _kind_in_1_1(text):
        findings.as_read.add("text in 1.1", place, f"{said}, but text in YAML 1.1")
    return number


def warn_of_key(text: str, line: int, findings: Findings) -> None:
    """A key is always text, even 404 or true, and is written back in quotes."""
    if other := "null" if text in ("~", "null") else _kind_in_1_1(text):
        warning = f"line {line}: the key {quoted(text)} will come back as text, not {other}"
        findings.as_rewritten.add("key", f"{quoted(text)} on line {line}", warning)


def unsupported_tag(tag: str | None) -> NoKeysError:
    """A tag of the file's own is not shown: it may be a password that lacks its quotes."""
    if str(tag).startswith(TAG) and str(tag).removeprefix(TAG) in _STANDARD_TAGS:
        return NoKeysError(
            f"the tag '{str(tag).replace(TAG, '!!')}' does not make a JSON value here"
        )
    return NoKeysError("a tag (text that starts with !, unless quoted) makes no JSON value")


def _kind_in_1_1(text: str) -> str | None:
    for tag, pattern in _YAML_1_1.get(text[:1], ()):
        if pattern.match(text):
            return _KINDS.get(tag.removeprefix(TAG))
    return None


def _as_iso(text: str) -> str:
    constructor = yaml.constructor.SafeConstructor()
    if constructor.timestamp_regexp.fullmatch(text):
        with contextlib.suppress(ValueError):
            time = constructor.construct_yaml_timestamp(yaml.ScalarNode("", text))
            return str(time.isoformat())
    return text
