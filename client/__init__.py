"""The Python SDK. Everything that a program needs is named here; the rest is private."""

from raftcast.client._blocking import Client
from raftcast.client._blocking_subscriptions import (
    BlockingMessage,
    BlockingMessages,
    BlockingMirror,
    BlockingWatch,
    BlockingWatchAll,
)
from raftcast.client._client import AsyncClient
from raftcast.client._messages import Message, Messages
from raftcast.client._mirror import Mirror
from raftcast.client._models import (
    Backup,
    Change,
    DocumentChange,
    DocumentInfo,
    Gap,
    Member,
    NodeStatus,
    Publish,
    Receipt,
    Redaction,
    RoomInfo,
    Snapshot,
    Token,
    Violation,
)
from raftcast.client._watch import Watch
from raftcast.client._watch_all import WatchAll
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
    "Backup",
    "BlockingMessage",
    "BlockingMessages",
    "BlockingMirror",
    "BlockingWatch",
    "BlockingWatchAll",
    "Change",
    "Client",
    "Conflict",
    "DocumentChange",
    "DocumentInfo",
    "Forbidden",
    "Gap",
    "InternalError",
    "LimitExceeded",
    "Member",
    "Message",
    "Messages",
    "Mirror",
    "NodeStatus",
    "NotFound",
    "Publish",
    "RaftcastError",
    "Receipt",
    "Redaction",
    "RoomInfo",
    "Snapshot",
    "Token",
    "Unauthenticated",
    "Unavailable",
    "ValidationError",
    "VersionPruned",
    "Violation",
    "Watch",
    "WatchAll",
]
