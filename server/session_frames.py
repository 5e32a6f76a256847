"""The frames of session.proto, which gRPC and the SDK's WebSocket both carry."""

from raftcast.core.errors import RaftcastError
from raftcast.core.wire import field_header, number_field
from raftcast.delivery.subscription import Outgoing
from raftcast.protos.session_pb2 import Error, Response, ServerFrame
from raftcast.server.session import Session

_RESPONSE_FIELDS = {field.name: field.number for field in Response.DESCRIPTOR.fields}
_ID_FIELD, _FRAME_FIELD = Response.ID_FIELD_NUMBER, ServerFrame.RESPONSES_FIELD_NUMBER


def welcome_frame(session: Session) -> bytes:
    """Raises unless the node can serve."""
    welcome = session.node.welcome()
    welcome.identity = session.principal.identity
    session.mark_online()
    return ServerFrame(welcome=welcome).SerializeToString()


def error_frame(error: RaftcastError) -> bytes:
    return ServerFrame(error=Error(code=error.code, reason=str(error))).SerializeToString()


class FrameEncoder:
    """Connections that are in step get the same frame one after another, so it is built once."""

    def __init__(self) -> None:
        self._last: list[Outgoing] = []
        self._encoded = b""

    def encode(self, frame: list[Outgoing]) -> bytes:
        if frame != self._last:
            parts: list[bytes] = []
            for request_id, kind, body in frame:
                head = number_field(_ID_FIELD, request_id)
                head += field_header(_RESPONSE_FIELDS[kind], len(body))
                parts += field_header(_FRAME_FIELD, len(head) + len(body)), head, body
            self._last, self._encoded = frame, b"".join(parts)
        return self._encoded
