"""Nested maps as dotted keys, and back."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.core.names import check_key, quoted
from raftcast.files.findings import Warnings
from raftcast.files.formats import Format

_PATTERN = re.compile(r"\A[/^]|\*")  # Such as a route, of which the first match may win.
_MAX_LEVELS = 32  # With a value's own depth, this keeps the writers from recursing too far.


def flatten(
    tree: Mapping[str, Any], format_: Format, whole: Collection[str], warnings: Warnings
) -> dict[str, Any]:
    """Lists, empty maps and the maps named in `whole` stay values."""
    values: dict[str, Any] = {}
    pending = [("", tree)]
    for prefix, members in pending:
        order = []
        for name, value in members.items():
            check_key(key := prefix + name)
            if isinstance(value, dict) and value and key not in whole:
                pending.append((f"{key}.", value))
                order.append(f"{name}.")
            elif key in values:
                raise ValidationError(f"two keys become {quoted(key)} once they are flattened")
            else:
                values[key] = value
                order.append(name)
        if format_.nests:
            _warn_of_names(prefix[:-1], members, warnings)
            # JSON's readers commonly keep the order. Elsewhere it counts for little but patterns.
            if order != sorted(order) and (
                format_ is Format.JSON or any(map(_PATTERN.search, members))
            ):
                place = quoted(prefix[:-1]) if prefix else "the top level"
                warnings.add(
                    "order", place, f"the members of {place} will come back in sorted order"
                )
    return values


def _warn_of_names(outer: str, names: Collection[str], warnings: Warnings) -> None:
    remedy = f"--whole {quoted(outer)} keeps that map as one value"
    if "" in names:
        warning = f"the empty name in {quoted(outer)} will come back as {quoted(outer + '.')}"
        warnings.add("empty", quoted(outer), f"{warning}; {remedy}")
    for name in names:
        if outer and "." in name:
            warning = f"get and mirror will split {quoted(name)} at its dots; {remedy}"
            warnings.add("dots", f"in {quoted(outer)}", warning)
            break
        if not outer and 0 < name.find(".") < len(name) - 1:
            warning = f"get and mirror will split {quoted(name)} at its dots, unless given --flat"
            warnings.add("dots at the top", quoted(name), warning)


def clashes(keys: Collection[str]) -> Iterator[tuple[str, str]]:
    """Pairs such as `a` and `a.b`, which no tree can hold."""
    return ((outer, key) for key in sorted(keys) for outer in _outer_keys(key) if outer in keys)


def clash_warning(keys: Collection[str], written: Collection[str]) -> str | None:
    for outer, key in clashes(keys):
        if key in written or outer in written:
            return (
                f"{quoted(outer)} is a value, so {quoted(key)} cannot be nested in it, "
                "and stays a flat key in YAML, JSON and TOML"
            )
    return None


def check_shapes(kept: Collection[str], added: Collection[str]) -> None:
    """Refuse a change that would leave both a key `a` and a key `a.b` in the document."""
    for key in added:
        if old := next((outer for outer in _outer_keys(key) if outer in kept), None):
            raise ValidationError(
                f"{quoted(old)} is one value now, and the file has {quoted(key)}: add "
                f"--whole {quoted(old)} to keep it so, or else --delete {quoted(old)} or --replace"
            )
    for old in sorted(kept):
        if new := next((outer for outer in _outer_keys(old) if outer in added), None):
            raise ValidationError(
                f"the file makes {quoted(new)} one value, which would hide {quoted(old)}: "
                f"add --delete {quoted(old)} or --replace"
            )


def _outer_keys(key: str) -> Iterator[str]:
    return (key[:place] for place, letter in enumerate(key) if letter == ".")


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Where `a` is a key, `a.b` cannot go inside it, and keeps its dot."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        members, rest = tree, key
        for _ in range(_MAX_LEVELS):
            name, _, tail = rest.partition(".")
            if not name or not tail or key[: -len(tail) - 1] in values:
                break
            members, rest = members.setdefault(name, {}), tail
        members[rest] = value
    return tree
