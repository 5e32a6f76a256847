"""The frames of session.proto, which gRPC and the SDK's WebSocket both carry."""

import functools

from raftcast.core.errors import RaftcastError
from raftcast.core.wire import field_header, number_tag, varint
from raftcast.delivery.subscription import Outgoing
from raftcast.protos.session_pb2 import Error, Response, ServerFrame
from raftcast.server.session import Session

_RESPONSE_FIELDS = {field.name: field.number for field in Response.DESCRIPTOR.fields}
_ID_TAG = number_tag(Response.ID_FIELD_NUMBER)


def welcome_frame(session: Session) -> bytes:
    """Raises unless the node can serve."""
    welcome = session.node.welcome()
    welcome.identity = session.principal.identity
    session.mark_online()
    return ServerFrame(welcome=welcome).SerializeToString()


def error_frame(error: RaftcastError) -> bytes:
    return ServerFrame(error=Error(code=error.code, reason=str(error))).SerializeToString()


@functools.lru_cache(4096)
def _around_id(kind: str, id_size: int, body_size: int) -> tuple[bytes, bytes]:
    """What goes before a response's id, and between that and its body."""
    between = field_header(_RESPONSE_FIELDS[kind], body_size)
    size = len(_ID_TAG) + id_size + len(between) + body_size
    return field_header(ServerFrame.RESPONSES_FIELD_NUMBER, size) + _ID_TAG, between


class FrameEncoder:
    """Connections that are in step get the same frame one after another, so it is built once."""

    def __init__(self) -> None:
        self._last: list[Outgoing] = []
        self._encoded = b""

    def encode(self, frame: list[Outgoing]) -> bytes:
        if frame != self._last:
            parts: list[bytes] = []
            for request_id, kind, body in frame:
                number = varint(request_id)
                before, between = _around_id(kind, len(number), len(body))
                parts += before, number, between, body
            self._last, self._encoded = frame, b"".join(parts)
        return self._encoded
