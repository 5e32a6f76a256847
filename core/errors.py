"""The errors that callers see, the same in the node and in the SDK."""

import contextlib
from collections.abc import Iterator
from typing import ClassVar

NO_TOKEN = "a token is needed"  # Clients know this reason, and add their own advice.


class RaftcastError(Exception):
    """The base of every error that a call can fail with."""

    code: ClassVar[str] = "ERR_INTERNAL"


class ValidationError(RaftcastError):
    """The request is malformed."""

    code = "ERR_VALIDATION"


class Unauthenticated(RaftcastError):
    """The token is missing or not valid."""

    code = "ERR_UNAUTHENTICATED"


class Forbidden(RaftcastError):
    """The token does not allow this."""

    code = "ERR_FORBIDDEN"


class NotFound(RaftcastError):
    """There is no such document or version."""

    code = "ERR_NOT_FOUND"


class Conflict(RaftcastError):
    """A condition did not hold, or an idempotency key was used for other content."""

    code = "ERR_CONFLICT"


class VersionPruned(RaftcastError):
    """The history asked for is gone. Load the document again."""

    code = "ERR_VERSION_PRUNED"


class LimitExceeded(RaftcastError):
    """Something is too large or too many. The message names the limit."""

    code = "ERR_LIMIT_EXCEEDED"


class Unavailable(RaftcastError):
    """No quorum answered in time. A write may or may not have happened: retry with its key."""

    code = "ERR_UNAVAILABLE"
    idempotency_key: str | None = None


class InternalError(RaftcastError):
    """A fault in the node. Its log says more."""


class DamagedError(Exception):
    """Something that this node stored has changed or gone. Apply never takes it for a refusal."""


class FatalError(Exception):
    """The process cannot start or go on. The message is for its operator."""


_BY_CODE = {error.code: error for error in RaftcastError.__subclasses__()}


def error_from_code(code: str, reason: str) -> RaftcastError:
    return _BY_CODE.get(code, InternalError)(reason)


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Begin the message of any refusal with what it is about."""
    try:
        yield
    except RaftcastError as error:
        raise type(error)(f"{subject}: {error}") from None
