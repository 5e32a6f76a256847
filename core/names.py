"""What names, keys and other short texts may be."""

import re

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, NotFound, ValidationError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_QUOTED_CHARS = 60
_NODE_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def quoted(text: str) -> str:
    """Users' text, made short and safe for an error message or a log line."""
    return repr(text[:_QUOTED_CHARS]) + ("..." if len(text) > _QUOTED_CHARS else "")


def utf8_size(what: str, text: object) -> int:
    if not isinstance(text, str):
        raise ValidationError(f"{what} must be a string, not {type(text).__name__}")
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise ValidationError(f"{what} is not valid Unicode: it has a lone surrogate") from None


def check_text(what: str, text: str, max_bytes: int) -> int:
    """Return the size of `text` in bytes."""
    size = len(text) if type(text) is str and text.isascii() else utf8_size(what, text)
    if size > max_bytes:
        raise LimitExceeded(f"{what} is {size:,} bytes; the limit is {max_bytes:,}")
    return size


def check_name(what: str, name: str) -> None:
    if type(name) is str and name.isprintable() and 0 < len(name) <= limits.MAX_NAME_CHARS:
        return
    utf8_size(what, name)
    if not 1 <= len(name) <= limits.MAX_NAME_CHARS:
        raise ValidationError(
            f"{what} must be 1 to {limits.MAX_NAME_CHARS} characters long, not {len(name):,}"
        )
    check_printable(what, name)


def is_node_id(text: str) -> bool:
    return _NODE_ID.fullmatch(text) is not None


def check_node_id(node: str) -> None:
    if not is_node_id(node):
        raise ValidationError(
            f"{quoted(node)} is not a node's id: give up to 64 letters, digits, '.', '_' and '-'"
        )


def check_document(project: str, branch: str) -> None:
    check_name("project", project)
    check_name("branch", branch)
    if "/" in project:
        raise ValidationError(f"project {quoted(project)} must not contain '/'")


def split_document(name: str) -> tuple[str, str]:
    utf8_size("a document's name", name)
    project, slash, branch = name.partition("/")
    if not slash:
        raise ValidationError(f"{quoted(name)} is not a document: write PROJECT/BRANCH")
    check_document(project, branch)
    return project, branch


def not_found(document: str, version: int) -> NotFound:
    """For a document that has no version, or that this version deleted."""
    if version:
        return NotFound(f"{document} was deleted in version {version}")
    return NotFound(f"nothing has been published to {document}")


def check_key(key: str) -> int:
    """Return the size of `key` in bytes."""
    if (
        type(key) is str
        and key.isascii()
        and key.isprintable()
        and 0 < len(key) <= limits.MAX_KEY_BYTES
    ):
        return len(key)
    size = check_text("a key", key, limits.MAX_KEY_BYTES)
    if not size:
        raise ValidationError("a key must not be empty")
    check_printable("key", key)
    return size


def check_lock_name(name: str) -> None:
    if not check_text("a lock's name", name, limits.MAX_KEY_BYTES):
        raise ValidationError("a lock's name must not be empty")
    check_printable("the lock", name)


def check_ttl(milliseconds: int) -> None:
    if not limits.MIN_LEASE_MS <= milliseconds <= limits.MAX_LEASE_MS:
        raise ValidationError(
            f"the ttl (ttlMs over HTTP) must be from {limits.MIN_LEASE_MS // 1000} s to "
            f"{limits.MAX_LEASE_MS // 1000:,} s, not {milliseconds / 1000:g} s"
        )


def check_delay(milliseconds: int) -> None:
    if milliseconds > limits.MAX_DELAY_MS:
        days = limits.MAX_DELAY_MS // (1000 * limits.DAY_SECONDS)
        raise ValidationError(f"a delay is limited to {days} days")


def check_idempotency_key(key: str) -> None:
    check_text("the idempotency key", key, limits.MAX_KEY_BYTES)


def check_number(what: str, number: object, least: int = 0, most: int = limits.MAX_NUMBER) -> None:
    if type(number) is int and least <= number <= most:
        return
    if not isinstance(number, int) or isinstance(number, bool):
        raise ValidationError(f"{what} must be a whole number, not {type(number).__name__}")
    if not least <= number <= most:
        raise ValidationError(f"{what} must be between {least:,} and {most:,}")


def check_printable(what: str, text: str) -> None:
    if not text.isprintable() and _CONTROL.search(text):
        raise ValidationError(f"{what} {quoted(text)} must not contain control characters")
