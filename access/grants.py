"""What a token allows."""

from collections.abc import Iterable
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_printable, quoted

ADMIN, READ, WRITE, ROOM, LOCK = "admin", "read", "write", "room", "lock"
_WITH_GLOB = READ, WRITE, ROOM, LOCK


class Permission(NamedTuple):
    """What a request must be granted."""

    action: str
    name: str = ""

    @classmethod
    def parse(cls, grant: str) -> "Permission":
        action, _, name = grant.partition(":")
        return cls(action, name)

    @property
    def is_known(self) -> bool:
        return self.action in (_WITH_GLOB if self.name else (ADMIN, ANY_TOKEN.action))


ANY_TOKEN = Permission("any")


def glob_matches(glob: str, name: str) -> bool:
    """Only `*` is special. Unlike a regular expression, this never backtracks."""
    first, *rest = glob.split("*")
    if not rest:
        return name == glob
    *middle, last = rest
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        if (found := name.find(part, start, end)) < 0:
            return False
        start = found + len(part)
    return True


def allows(grants: Iterable[str], permission: Permission) -> bool:
    if permission == ANY_TOKEN:
        return True
    for grant in grants:
        action, _, glob = grant.partition(":")
        covers = action == permission.action or (action, permission.action) == (WRITE, READ)
        # An admin could make itself any token, so refusing it anything would protect nothing.
        if grant == ADMIN or (covers and glob_matches(glob, permission.name)):
            return True
    return False


def check_grants(grants: list[str]) -> None:
    if not grants:
        raise ValidationError("a token needs at least one grant")
    if len(grants) > limits.MAX_GRANTS:
        raise LimitExceeded(f"a token is limited to {limits.MAX_GRANTS} grants")
    for grant in grants:
        action, _, glob = grant.partition(":")
        check_printable("grant", grant)
        if grant != ADMIN and (action not in _WITH_GLOB or not glob):
            raise ValidationError(
                f"grant {quoted(grant)} is not read:GLOB, write:GLOB, room:GLOB, lock:GLOB or admin"
            )
        if len(glob) > (limits.MAX_KEY_BYTES if action == LOCK else 2 * limits.MAX_NAME_CHARS + 1):
            raise ValidationError(f"grant {quoted(grant)} is longer than any name")
        if action in (READ, WRITE) and "/" not in glob and "*" not in glob:
            raise ValidationError(
                f"grant {quoted(grant)} matches no document: they are named PROJECT/BRANCH"
            )
