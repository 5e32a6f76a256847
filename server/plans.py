"""How a checked request is carried out. Every plan has to say what grant it needs."""

from collections.abc import Callable
from dataclasses import dataclass

from raftcast.access.authenticator import Principal
from raftcast.access.grants import Need
from raftcast.broker.read_position import ReadPosition
from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import Conflict
from raftcast.core.names import quoted
from raftcast.delivery.subscription import Cursor
from raftcast.protos.log_pb2 import Command
from raftcast.server.node import Node


@dataclass(slots=True)
class Write:
    """Goes through the log. Its answer is apply's result, then `extra_fields`."""

    need: Need
    command: Command
    extra_fields: bytes = b""


@dataclass(slots=True)
class Read:
    """Answered from this node's state, after a barrier unless it is `stale`."""

    need: Need
    answer: Callable[[], bytes]
    stale: bool = False
    command: None = None


@dataclass(slots=True)
class Subscribe:
    """Opened once its command has been applied or, with none, after a barrier."""

    need: Need
    open: Callable[[], Cursor]
    command: Command | None = None


@dataclass(slots=True)
class Task:
    """Started after a barrier, and answered when it calls back."""

    need: Need
    start: Callable[[Callable[[Outcome], None]], None]
    command: None = None


Plan = Write | Read | Subscribe | Task


@dataclass(frozen=True, slots=True)
class Caller:
    node: Node
    principal: Principal
    # Set where all of a connection's subscriptions share their positions in rooms.
    positions: dict[str, ReadPosition] | None = None

    def require_epoch(self, expected: str) -> None:
        # A cluster's epoch never changes, so apply need not know it.
        epoch = self.node.epoch
        if epoch and expected not in ("", epoch):
            raise Conflict(f"the cluster's epoch is {epoch}, not {quoted(expected)}")
