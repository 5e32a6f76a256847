"""How much a client's frame may hold. The SDK fills frames by this, and the node checks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.rpcs import rpc_of
from raftcast.protos.session_pb2 import Request

# What a request costs in a frame beyond its own size: an id set later, a tag and a length.
_REQUEST_OVERHEAD_BYTES = 32
_ROWS_PER_RECIPIENT = 3
_ROW_COUNTS: dict[str, Callable[[Any], int]] = {
    "Publish": lambda publish: len(publish.set) + len(publish.delete),
    "Send": lambda send: _ROWS_PER_RECIPIENT * len(send.envelope.to.names),
}


def rows(request: Request) -> int:
    """At most how many rows applying it goes through, beyond those of any command."""
    if (rpc := rpc_of(request)) is None:
        return 0
    if rpc.scans_document:
        return limits.MAX_ROLLBACK_KEYS
    if (count := _ROW_COUNTS.get(rpc.name)) is None:
        return 0
    try:
        return count(rpc.request_in(request))
    except ValidationError:  # It is refused later, without failing its whole frame.
        return 0


@dataclass(slots=True)
class FrameLoad:
    requests: int = 0
    size: int = 0
    rows: int = 0
    largest_rows: int = 0

    @classmethod
    def of(cls, request: Request) -> "FrameLoad":
        count = rows(request)
        return cls(1, request.ByteSize() + _REQUEST_OVERHEAD_BYTES, count, count)

    def __add__(self, other: "FrameLoad") -> "FrameLoad":
        return FrameLoad(
            self.requests + other.requests,
            self.size + other.size,
            self.rows + other.rows,
            max(self.largest_rows, other.largest_rows),
        )

    def excess(self) -> str | None:
        """Which limit on work it exceeds. The largest request has limits of its own."""
        if self.requests > limits.MAX_FRAME_REQUESTS:
            return f"a frame is limited to {limits.MAX_FRAME_REQUESTS:,} requests"
        if self.rows - self.largest_rows > limits.MAX_FRAME_ROWS:
            return (
                f"a frame is limited to one rollback or delete, and to {limits.MAX_FRAME_ROWS:,} "
                f"keys beside its largest write (a recipient counts as {_ROWS_PER_RECIPIENT})"
            )
        return None

    def fits(self) -> bool:
        return self.size <= limits.MAX_FRAME_BYTES and self.excess() is None
