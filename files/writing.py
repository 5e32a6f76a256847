"""A document's keys and values as a config file."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import tomli_w

from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.files.env import write_env
from raftcast.files.formats import Format
from raftcast.files.nesting import nest
from raftcast.files.yaml import write_yaml


def write_values(
    values: Mapping[str, Any], format_: Format, is_flat: bool, warn: Callable[[str], None]
) -> str:
    """Raises ValidationError, with the key, if the format cannot hold a value."""
    values = {key: values[key] for key in sorted(values)}  # One version, one file.
    tree = values if is_flat else nest(values)
    match format_:
        case Format.YAML:
            return write_yaml(tree)
        case Format.JSON:
            return json.dumps(tree, ensure_ascii=False, indent=2) + "\n"
        case Format.TOML:
            if key := next((key for key in values if _holds_null(values[key])), None):
                raise ValidationError(f"toml cannot hold {quoted(key)}: it has no null")
            return tomli_w.dumps(tree)
        case Format.ENV:
            return write_env(values, warn)


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_null, value.values() if isinstance(value, dict) else value))
    return value is None
