"""A document's keys and values as a config file."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from raftcast.files.env import write_env
from raftcast.files.formats import Format
from raftcast.files.nesting import clash_warning, nest
from raftcast.files.properties import write_properties
from raftcast.files.toml import write_toml
from raftcast.files.yaml import write_yaml


def write_values(
    values: Mapping[str, Any], format_: Format, is_flat: bool, warn: Callable[[str], None]
) -> str:
    """Raises ValidationError, with the key, if the format cannot hold a value."""
    tree = values = {key: values[key] for key in sorted(values)}  # One version, one file.
    if format_.nests and not is_flat:
        tree = nest(values)
        if warning := clash_warning(values, values):
            warn(warning)
    match format_:
        case Format.YAML:
            return write_yaml(tree)
        case Format.JSON:
            return json.dumps(tree, ensure_ascii=False, indent=2) + "\n"
        case Format.TOML:
            return write_toml(values, tree)
        case Format.ENV:
            return write_env(values, warn)
        case Format.PROPERTIES:
            return write_properties(values, warn)
