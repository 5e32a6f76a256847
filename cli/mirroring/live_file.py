"""A file that a service reads. It remembers who may read it, in case it is deleted."""

import contextlib
import functools
import io
import os
import stat
from pathlib import Path

from raftcast.core.errors import ValidationError
from raftcast.core.permissions import Permissions


@functools.lru_cache(64)
def _shared(permissions: Permissions) -> Permissions:
    """A folder's files mostly have the same."""
    return permissions


class LiveFile:
    """Held open, it knows its last permissions. Otherwise it knows those of its last `inspect`."""

    __slots__ = ("_follows_links", "_held", "_path", "_stays_open", "permissions")

    def __init__(self, path: Path, *, follows_links: bool, stays_open: bool) -> None:
        self._path = str(path)  # A Path is several times the size.
        self._follows_links, self._stays_open = follows_links, stays_open
        self._held: io.FileIO | None = None
        self.permissions: Permissions | None = None

    @property
    def path(self) -> Path:
        return Path(self._path)

    @property
    def target(self) -> Path:
        """The file to replace, as an absolute path."""
        return Path(os.path.realpath(self._path)) if self._follows_links else self.path.absolute()

    def inspect(self) -> bool:
        """Note its permissions, and return whether it exists."""
        target = self.target
        try:
            found = target.lstat()
            if not stat.S_ISREG(found.st_mode):
                raise ValidationError(f"{self._path} is not a regular file")
            self.permissions = _shared(Permissions.of(target))
        except FileNotFoundError:
            if self._held:
                self.permissions = _shared(Permissions.of(self._held.fileno()))
            self._release()
            return False
        if self._held and not os.path.samestat(found, os.fstat(self._held.fileno())):
            self._release()
        if self._stays_open and not self._held:
            with contextlib.suppress(OSError):  # We may be allowed to replace it, but not read it.
                self._held = io.FileIO(target)
        return True

    def is_missing(self) -> bool:
        with contextlib.suppress(OSError, ValidationError):  # The next write reports these.
            return not self.inspect()
        return False

    def _release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None
