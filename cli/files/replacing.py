"""Replaces a file so that a reader, or a power cut, finds the old content or the new."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from raftcast.cluster.disk import sync_folder
from raftcast.core.errors import ValidationError


def replace_if_different(path: Path, content: bytes) -> bool:
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return False
    with replacing(path) as file:
        file.write(content)
    return True


@contextlib.contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """It keeps its owner, where this user may do that, and its mode. A link is followed."""
    target = path.resolve()
    old = target.stat() if target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise ValidationError(f"{path} is not a regular file")
    draft = target.with_name(f".raftcast-{secrets.token_hex(8)}")
    try:
        # Never more open than the file that it replaces, which may hold secrets.
        mode = 0o600 if old or private else 0o666
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target.parent)) from None
    try:
        with open(descriptor, "wb") as file:
            if old:
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with contextlib.suppress(PermissionError):
                        os.fchown(descriptor, *owner)
                os.fchmod(descriptor, mode if private else stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(descriptor)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(target.parent)
