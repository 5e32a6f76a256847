"""What the SDK returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from raftcast.protos import watch_pb2


def decode_values(texts: Mapping[str, str]) -> dict[str, Any]:
    return {key: json.loads(texts[key]) for key in sorted(texts)}


@dataclass(frozen=True)
class Snapshot:
    """A document's content at one version."""

    version: int
    epoch: str
    data: dict[str, Any]


class Change:
    """One version of a document, as its difference from the version before."""

    __slots__ = ("_changed", "_message")

    def __init__(self, message: watch_pb2.Change) -> None:
        self._message = message
        self._changed: dict[str, Any] | None = None

    @property
    def version(self) -> int:
        return self._message.version

    @property
    def changed(self) -> dict[str, Any]:
        if self._changed is None:
            self._changed = decode_values(self._message.changed)
        return self._changed

    @property
    def deleted(self) -> list[str]:
        return list(self._message.deleted)

    @property
    def author(self) -> str:
        return self._message.author

    @property
    def time(self) -> datetime:
        """In UTC, by the clock of the node that took the write."""
        return datetime.fromtimestamp(self._message.time_ms / 1000, UTC)

    @property
    def comment(self) -> str:
        return self._message.comment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Change) and self._message == other._message

    def __repr__(self) -> str:
        return (
            f"Change(version={self.version}, changed={self.changed!r}, "
            f"deleted={self.deleted!r}, author={self.author!r})"
        )


@dataclass(frozen=True)
class NodeStatus:
    """`role` is leader, follower, candidate, forming, recovering or unreachable.

    `lag` counts the committed log entries that the node has yet to apply.
    """

    id: str
    role: str
    grpc_address: str
    ready: bool
    term: int
    commit_index: int
    applied_index: int
    lag: int
