"""How much a client's frame may hold. The SDK fills frames by this, and the node checks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from raftcast.core import limits
from raftcast.core.rpcs import Rpc

# What a request costs in a frame beyond its own size: its id, a made-up key, tags and lengths.
REQUEST_OVERHEAD_BYTES = 128
_ROWS_PER_RECIPIENT = 3
_ROWS_PER_WRITE = 10
_ROWS_PER_TASK = 100  # It may be large, and the request does not show that.


def _rows_of_send(request: Any) -> int:
    envelope = request.envelope
    if envelope.HasField("to"):
        return _ROWS_PER_RECIPIENT * len(envelope.to.names)
    return len(envelope.mentions)


def _rows_of_many(request: Any) -> int:
    return sum(_ROWS_PER_WRITE + len(each.set) + len(each.delete) for each in request.writes)


_ROW_COUNTS: dict[str, Callable[[Any], int]] = {
    "Publish": lambda publish: len(publish.set) + len(publish.delete),
    "PublishMany": _rows_of_many,
    "Check": _rows_of_many,
    "Send": _rows_of_send,
    "Renew": lambda renew: len(renew.leases),
    "Release": lambda release: _ROWS_PER_WRITE * len(release.leases),
    "Ack": lambda ack: _ROWS_PER_WRITE if ack.only else 0,
    **dict.fromkeys(["TakeTask", "FinishTask", "ClearTask"], lambda _: _ROWS_PER_TASK),
}


def rows_of(rpc: Rpc, request: Any) -> int:
    """At most how many rows applying it goes through, beyond those of any command."""
    if rpc.scans_document:
        return limits.MAX_ROLLBACK_KEYS
    return count(request) if (count := _ROW_COUNTS.get(rpc.name)) else 0


@dataclass(slots=True)
class FrameLoad:
    requests: int = 0
    size: int = 0
    rows: int = 0
    largest_rows: int = 0

    def take(self, size: int, rows: int = 0) -> bool:
        """Add a request, if it fits. The largest one's rows have limits of their own."""
        largest = rows if rows > self.largest_rows else self.largest_rows
        if (
            self.requests == limits.MAX_FRAME_REQUESTS
            or self.size + size > limits.MAX_FRAME_BYTES
            or self.rows + rows - largest > limits.MAX_FRAME_ROWS
        ):
            return False
        self.requests, self.size = self.requests + 1, self.size + size
        self.rows, self.largest_rows = self.rows + rows, largest
        return True

    def excess(self) -> str:
        """Which limit on work a request has just failed."""
        if self.requests == limits.MAX_FRAME_REQUESTS:
            return f"a frame is limited to {limits.MAX_FRAME_REQUESTS:,} requests"
        return (
            f"a frame is limited to one rollback, delete, promotion or redaction, and to "
            f"{limits.MAX_FRAME_ROWS:,} keys beside its largest write "
            f"(a recipient counts as {_ROWS_PER_RECIPIENT})"
        )
