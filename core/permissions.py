"""Who may read a file: its owner, group, mode, ACL and other extended attributes."""

import contextlib
import os
import stat
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_ACL = "system.posix_acl_access"
_DEFAULT_ACL = "system.posix_acl_default"
_ABOUT_THE_CONTENT = {"security.ima", "security.evm", "security.capability"}


@dataclass(frozen=True, slots=True)
class Permissions:
    mode: int
    owner: int = -1  # As for chown, -1 leaves it alone.
    group: int = -1
    attributes: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def of(cls, file: Path | int) -> Self:
        found = os.stat(file)
        return cls(stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid, _attributes_of(file))

    def apply(self, descriptor: int) -> list[str]:
        """Give them to a file that only we can read so far. Return the parts that were refused."""
        if sys.platform == "win32":
            return []
        refused = [] if _chown(descriptor, -1, self.group) else ["group"]
        refused += _set_attributes(descriptor, dict(self.attributes))
        # With an ACL the group's bits are its mask. Without it they would let the group in.
        mode = self.mode & ~stat.S_IRWXG if _ACL in refused else self.mode
        os.fchmod(descriptor, mode)
        if not _chown(descriptor, self.owner, -1):  # Last, since the rest needs us to own it.
            refused.append("owner")
        elif mode & (stat.S_ISUID | stat.S_ISGID):  # A chown clears these.
            os.fchmod(descriptor, mode)
        return refused


def _chown(descriptor: int, owner: int, group: int) -> bool:
    try:
        os.fchown(descriptor, owner, group)
    except OSError:  # EPERM, or EINVAL for an id that this user namespace does not map.
        return False
    return True


def _attributes_of(file: Path | int) -> tuple[tuple[str, bytes], ...]:
    found = []
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Not every file system has them.
            for name in sorted(set(os.listxattr(file)) - _ABOUT_THE_CONTENT):
                with contextlib.suppress(OSError):
                    found.append((name, os.getxattr(file, name)))
    return tuple(found)


def _set_attributes(descriptor: int, wanted: dict[str, bytes]) -> list[str]:
    refused = []
    if sys.platform == "linux":
        for name in (_ACL, _DEFAULT_ACL):  # A new file inherits these from its folder.
            with contextlib.suppress(OSError):
                os.removexattr(descriptor, name)
        present = _attributes_of(descriptor)
        # The ACL goes last, since it may take away our right to set the others.
        for name in sorted(wanted, key=_ACL.__eq__):
            try:
                if (name, wanted[name]) not in present:
                    os.setxattr(descriptor, name, wanted[name])
            except OSError:
                refused.append(name)
    return refused
