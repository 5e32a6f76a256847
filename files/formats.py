"""The formats, and how a file's name tells which one it has."""

import contextlib
import enum
from collections.abc import Iterator
from pathlib import PurePath

from raftcast.core.errors import LimitExceeded, ValidationError

RAW = "raw"  # In place of a format: any text, with no keys.


class NoKeysError(ValidationError):
    """The file is valid in its format, but has no unambiguous keys. It can be kept raw."""


class KeysPastLimit(NoKeysError, LimitExceeded):
    code = LimitExceeded.code


@contextlib.contextmanager
def as_no_keys() -> Iterator[None]:
    """For checks of what a valid file holds."""
    try:
        yield
    except LimitExceeded as error:
        raise KeysPastLimit(str(error)) from None
    except ValidationError as error:
        raise NoKeysError(str(error)) from None


class Format(enum.StrEnum):
    YAML = "yaml"
    JSON = "json"
    TOML = "toml"
    ENV = "env"
    PROPERTIES = "properties"

    @property
    def nests(self) -> bool:
        return self not in (Format.ENV, Format.PROPERTIES)


_BY_SUFFIX = {format_.value: format_ for format_ in Format} | {"yml": Format.YAML}


def format_of(path: PurePath) -> Format:
    name = path.name.lower()
    if "." in name and (known := _BY_SUFFIX.get(name.rpartition(".")[2])):
        return known
    if name.startswith(".env."):  # Such as .env.production.
        return Format.ENV
    raise ValidationError(f"the name {path} does not tell its format: add --format")
