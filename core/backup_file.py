"""The backup file: a line that names it, a line of JSON, a database, and the SHA-256 of those."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION

_FIRST_LINE = b"raftcast backup\n"
_MAX_HEAD_BYTES = 4096
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Header:
    epoch: str
    node: str
    applied_index: int
    time_ms: int
    database_bytes: int

    def encode(self, client_format: int = FORMAT_VERSION) -> bytes:
        """An earlier SDK refuses a later `format`, though it only saves the file."""
        fields = {"format": min(client_format, FORMAT_VERSION), "database_format": FORMAT_VERSION}
        fields |= dataclasses.asdict(self)
        return _FIRST_LINE + json.dumps(fields).encode() + b"\n"


def _damaged(how: str) -> ValidationError:
    return ValidationError(f"the backup is damaged: {how}")


def _decode_header(line: bytes, is_to_be_opened: bool) -> Header:
    try:
        fields = json.loads(line)
        found = fields["format"]
        if is_to_be_opened:
            found = max(found, fields.get("database_format", found))
        if found not in range(FIRST_FORMAT, FORMAT_VERSION + 1):
            raise ValidationError(
                f"the backup has format {found!r} and this release reads up to format "
                f"{FORMAT_VERSION}: use the release that wrote it, or a later one"
            )
        return Header(
            **{f.name: _of_type(f.type, fields[f.name]) for f in dataclasses.fields(Header)}
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged("its header cannot be read") from None


def _of_type(kind: object, value: object) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


class BackupReader:
    """Takes a backup in pieces of any size. Nothing in it is to be trusted before `finish`."""

    def __init__(self, *, is_to_be_opened: bool = True) -> None:
        self._is_to_be_opened = is_to_be_opened
        self._header: Header | None = None
        self._head = self._checksum = b""
        self._digest = hashlib.sha256()
        self._database_bytes_left = self.bytes_read = 0
        self.size_bytes = 0  # Until the header has come.

    def feed(self, data: bytes) -> bytes:
        """Return the part that belongs to the database."""
        self.bytes_read += len(data)
        if not self._header:
            data = self._take_head(data)
        database = data[: self._database_bytes_left]
        self._database_bytes_left -= len(database)
        self._digest.update(database)
        self._checksum += data[len(database) :]
        if len(self._checksum) > _CHECKSUM_BYTES:
            raise _damaged(f"it is longer than its {self.size_bytes:,} bytes")
        return database

    def finish(self) -> tuple[Header, str]:
        """Return the header and the checksum."""
        if not self._header:
            raise _damaged("it ends within its header" if self._head else "it is empty")
        if self.bytes_read < self.size_bytes:
            raise _damaged(f"it ends after {self.bytes_read:,} of {self.size_bytes:,} bytes")
        if self._checksum != self._digest.digest():
            raise _damaged("its checksum does not match")
        return self._header, self._checksum.hex()

    def _take_head(self, data: bytes) -> bytes:
        head = self._head = self._head + data
        if not _FIRST_LINE.startswith(head[: len(_FIRST_LINE)]):
            raise ValidationError(
                "this is not a Raftcast backup, or it was compressed or copied as text"
            )
        if not (end := head.find(b"\n", len(_FIRST_LINE), _MAX_HEAD_BYTES) + 1):
            if len(head) >= _MAX_HEAD_BYTES:
                raise _damaged("its header cannot be read")
            return b""
        self._header = _decode_header(head[len(_FIRST_LINE) : end], self._is_to_be_opened)
        self._digest.update(head[:end])
        self._database_bytes_left = max(0, self._header.database_bytes)
        self.size_bytes = end + self._database_bytes_left + _CHECKSUM_BYTES
        return head[end:]
