"""The formats, and how a file's name tells which one it has."""

import enum
from pathlib import PurePath

from raftcast.core.errors import ValidationError


class NoKeysError(ValidationError):
    """The file is valid in its format, but has no unambiguous keys. It can be kept raw."""


class Format(enum.StrEnum):
    YAML = "yaml"
    JSON = "json"
    TOML = "toml"
    ENV = "env"


_BY_SUFFIX = {format_.value: format_ for format_ in Format} | {"yml": Format.YAML}


def format_of(path: PurePath) -> Format:
    name = path.name.lower()
    if "." in name and (known := _BY_SUFFIX.get(name.rpartition(".")[2])):
        return known
    if name.startswith(".env."):  # Such as .env.production.
        return Format.ENV
    raise ValidationError(f"the name {path} does not tell its format: add --format")
