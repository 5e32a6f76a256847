"""The Python SDK. Everything that a program needs is named here; the rest is private."""

from raftcast.client._client import AsyncClient
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, NodeStatus, Snapshot
from raftcast.client._watch import Watch
from raftcast.core.errors import (
    Conflict,
    Forbidden,
    InternalError,
    LimitExceeded,
    NotFound,
    RaftcastError,
    Unauthenticated,
    Unavailable,
    ValidationError,
    VersionPruned,
)

__all__ = [
    "AsyncClient",
    "Change",
    "Conflict",
    "Forbidden",
    "InternalError",
    "LimitExceeded",
    "Mirror",
    "NodeStatus",
    "NotFound",
    "RaftcastError",
    "Snapshot",
    "Unauthenticated",
    "Unavailable",
    "ValidationError",
    "VersionPruned",
    "Watch",
]
