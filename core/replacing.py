"""Replaces a file so that a reader, or a power cut, finds the old content or the new."""

import contextlib
import dataclasses
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

from raftcast.core.errors import ValidationError
from raftcast.core.permissions import Permissions

_CANDIDATE = re.compile(r"\.raftcast-[0-9a-f]{16}-.*", re.DOTALL)
_KEPT_NAME_CHARS = 50  # Of up to 4 bytes each, where a name may have 255.
_ABANDONED_SECONDS = 3600


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_folder(path: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


def holds(path: Path, content: bytes) -> bool:
    """False, too, for a file that we may not read."""
    with contextlib.suppress(PermissionError):
        if path.is_file() and path.stat().st_size == len(content):
            return path.read_bytes() == content
    return False


class Candidate:
    """A file's next content, hidden beside it. Leaving `with` removes it, unless it was swapped in.

    Its name ends as `name` does, or the target's, for programs that tell a format by the suffix.
    """

    def __init__(self, target: Path, name: str = "") -> None:
        if target.exists() and not target.is_file():
            raise ValidationError(f"{target} is not a regular file")
        ending = (name or target.name)[-_KEPT_NAME_CHARS:]
        self.target = target
        self.path = target.with_name(f".raftcast-{secrets.token_hex(8)}-{ending}")
        self.refused: list[str] = []  # The parts of its permissions that it could not be given.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()

    @contextlib.contextmanager
    def writing(self, permissions: Permissions | None) -> Iterator[BinaryIO]:
        """Without permissions it follows the umask."""
        # It may hold secrets, so its permissions are never wider than the final ones.
        mode = 0o600 if permissions else 0o666
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(
                    open(self.path, "xb", opener=lambda path, flags: os.open(path, flags, mode))
                )
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.target.parent)) from None
            yield file
            file.flush()
            if permissions:
                self.refused = permissions.apply(file.fileno())
            os.fsync(file.fileno())

    def swap(self) -> None:
        """It survives a power cut once the folder is synced."""
        self.path.replace(self.target)


@contextlib.contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Keeps the file's permissions as far as allowed, but for a mode given. Follows symlinks."""
    target = path.resolve()
    permissions = Permissions.of(target) if target.exists() else None
    if mode is not None:
        permissions = dataclasses.replace(permissions or Permissions(mode), mode=mode)
    with Candidate(target) as candidate:
        with candidate.writing(permissions) as file:
            yield file
        candidate.swap()
    sync_folder(target.parent)


def remove_abandoned(folder: Path) -> None:
    """Remove the candidates that killed processes left. A recent one may still be in use."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _CANDIDATE.fullmatch(entry.name):
                with contextlib.suppress(OSError):
                    if entry.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        os.unlink(entry)
