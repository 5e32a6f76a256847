"""How much a client's frame may hold. The SDK fills frames by this, and the node checks them."""

from dataclasses import dataclass

from raftcast.core import limits
from raftcast.protos.session_pb2 import Request

# What a request costs in a frame beyond its own size: an id set later, a tag and a length.
_REQUEST_OVERHEAD_BYTES = 32
_ROWS_PER_RECIPIENT = 3


def rows(request: Request) -> int:
    """At most how many rows applying it goes through, beyond those of any command."""
    match request.WhichOneof("kind"):
        case "publish":
            return len(request.publish.set) + len(request.publish.delete)
        case "send":
            return _ROWS_PER_RECIPIENT * len(request.send.envelope.to.names)
        case "rollback":
            return limits.MAX_ROLLBACK_KEYS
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
        """Which limit on work it passes. The largest request has limits of its own."""
        if self.requests > limits.MAX_FRAME_REQUESTS:
            return f"a frame is limited to {limits.MAX_FRAME_REQUESTS:,} requests"
        if self.rows - self.largest_rows > limits.MAX_FRAME_ROWS:
            return (
                f"a frame is limited to one rollback, and to {limits.MAX_FRAME_ROWS:,} keys "
                f"beside its largest write (a recipient counts as {_ROWS_PER_RECIPIENT})"
            )
        return None

    def fits(self) -> bool:
        return self.size <= limits.MAX_FRAME_BYTES and self.excess() is None
