"""Nested maps as dotted keys, and back."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.core.names import check_key, quoted

_MAX_LEVELS = 32  # With a value's own depth, this keeps the writers from recursing too far.


def flatten(
    tree: Mapping[str, Any], whole: Collection[str], warn: Callable[[str], None]
) -> dict[str, Any]:
    """Lists, empty maps and the maps named in `whole` stay values."""
    values: dict[str, Any] = {}
    pending = [("", tree)]
    for prefix, members in pending:
        for name, value in members.items():
            check_key(key := prefix + name)
            if isinstance(value, dict) and value and key not in whole:
                pending.append((f"{key}.", value))
                if dotted := next((inner for inner in value if "." in inner), None):
                    warn(
                        f"get and mirror will split {quoted(dotted)} at its dots; "
                        f"--whole {quoted(key)} keeps that map as one value"
                    )
            elif key in values:
                raise ValidationError(f"two keys become {quoted(key)} once they are flattened")
            else:
                values[key] = value
    if absent := [key for key in whole if key not in values]:
        raise ValidationError(f"there is no {quoted(absent[0])}, which --whole names")
    return values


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
