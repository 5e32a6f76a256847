"""Worker processes as an argument, so that a simulation can supply its own."""

from collections.abc import Callable
from typing import Protocol

from raftcast.core.errors import RaftcastError


class Workers(Protocol):
    def ask(self, question: bytes, done: Callable[[bytes | RaftcastError], None]) -> None:
        """`done` runs later, on the node's thread. The caller bounds how many are asked at once."""
