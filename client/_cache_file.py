"""A mirror's cache on disk. Every function here blocks.

It is lines of JSON: a header, the document's file, and pages of keys. The last line is the SHA-256
of those before it.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from raftcast.client._models import Snapshot
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.core.permissions import Permissions
from raftcast.core.replacing import Candidate, remove_abandoned, sync_folder

_FORMAT = 1
_MARK = "raftcast_mirror_cache"  # The header's member that holds the format.
_HEADER = {
    _MARK: int,
    "document": str,
    "prefix": str,
    "epoch": str,
    "version": int,
    "removed_at": int,
}
_MAX_HEADER_BYTES = 16 * limits.KIB
_MAX_BYTES = 8 * limits.MAX_DOCUMENT_BYTES  # An escape takes up to 6 bytes for one.
_PAGE_KEYS = 200  # JSON is coded with the interpreter's lock held, which stops the event loop.
_DAMAGED = "it is damaged, or is not a mirror's cache"


class Cached(NamedTuple):
    snapshot: Snapshot
    removed_at: int  # If the document is deleted, the version of the delete.


@dataclass(frozen=True)
class CacheFile:
    path: Path
    document: str
    prefix: str

    def read(self) -> Cached | None:
        """Return None if there is none. Raises OSError or ValidationError if it cannot be used."""
        remove_abandoned(self.path.parent)
        if not self.path.exists():
            return None
        with self._open() as file:
            return _read_content(file, self._read_header(file))

    def write(self, cached: Cached) -> None:
        if self._holds_later_than(cached):
            return
        digest = hashlib.sha256()
        # Not `replacing`: whoever put a file or a link here first must gain nothing by it.
        with Candidate(self.path) as candidate:
            with candidate.writing(Permissions(0o600)) as file:
                for part in self._parts(cached):
                    digest.update(line := json.dumps(part).encode() + b"\n")
                    file.write(line)
                file.write(_last_line(digest.hexdigest()))
            candidate.swap()
        sync_folder(self.path.parent)

    def _parts(self, cached: Cached) -> Iterator[dict[str, Any]]:
        shown = cached.snapshot
        yield {
            _MARK: _FORMAT,
            "document": self.document,
            "prefix": self.prefix,
            "epoch": shown.epoch,
            "version": shown.version,
            "removed_at": cached.removed_at,
        }
        yield {"file": shown.file, "file_format": shown.file_format}
        items = iter(shown.data.items())
        while page := dict(itertools.islice(items, _PAGE_KEYS)):
            yield page

    def _holds_later_than(self, cached: Cached) -> bool:
        """As when another process that shares the path is ahead of this one."""
        ours = max(cached.snapshot.version, cached.removed_at)
        try:
            with self._open() as file:
                header = self._read_header(file)
                is_later = max(header["version"], header["removed_at"]) > ours
                if is_later and header["epoch"] == cached.snapshot.epoch:
                    return bool(_read_content(file, header))
        except (OSError, ValidationError):
            pass
        return False

    def _open(self) -> BinaryIO:
        if not self.path.is_file():  # Opening a pipe would block.
            raise ValidationError("it is not a regular file")
        return self.path.open("rb")

    def _read_header(self, file: BinaryIO) -> dict[str, Any]:
        header = _decode(file.readline(_MAX_HEADER_BYTES))
        if type(format_ := header.get(_MARK)) is int and format_ != _FORMAT:
            raise ValidationError(f"it has format {format_}, and this release reads {_FORMAT}")
        if {name: type(value) for name, value in header.items()} != _HEADER:
            raise ValidationError(_DAMAGED)
        if header["document"] != self.document:
            raise ValidationError(f"it holds another document, {quoted(header['document'])}")
        if header["prefix"] != self.prefix:
            raise ValidationError(f"it holds another prefix, {quoted(header['prefix'])}")
        return header


def _read_content(file: BinaryIO, header: dict[str, Any]) -> Cached:
    if os.fstat(file.fileno()).st_size > _MAX_BYTES:
        raise ValidationError(_DAMAGED)
    file.seek(0)
    *lines, last = file.readlines()
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line)
    if len(lines) < 2 or last != _last_line(digest.hexdigest()):
        raise ValidationError(_DAMAGED)
    exact, data = _decode(lines[1]), {}
    for line in lines[2:]:
        data.update(_decode(line))
    text, format_ = exact.get("file"), exact.get("file_format")
    snapshot = Snapshot(header["version"], header["epoch"], data, False, text, format_)
    return Cached(snapshot, header["removed_at"])


def _last_line(digest: str) -> bytes:
    return json.dumps({"sha256": digest}).encode() + b"\n"


def _decode(line: bytes) -> dict[str, Any]:
    try:
        if isinstance(part := json.loads(line), dict):
            return part
    except (ValueError, RecursionError):
        pass
    raise ValidationError(_DAMAGED)
