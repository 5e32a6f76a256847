"""A WebSocket's `call` frames, with which it reaches every operation."""

from collections.abc import Iterator
from typing import NamedTuple

from raftcast.core.errors import ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import to_json
from raftcast.core.rpcs import Rpc
from raftcast.core.steps import Steps
from raftcast.delivery.subscription import END, ERROR, RESULT
from raftcast.protos.session_pb2 import Cancel, Error, Request
from raftcast.server.http import ws_requests
from raftcast.server.http.frames import frame
from raftcast.server.http.ws_requests import FrameId
from raftcast.server.session import Session


class _OpenCall(NamedTuple):
    frame_id: FrameId
    rpc: Rpc


class Calls:
    """`request_ids` is shared with the connection's other requests."""

    def __init__(self, session: Session, request_ids: Iterator[int]) -> None:
        self._session, self._request_ids = session, request_ids
        self._open: dict[int, _OpenCall] = {}
        self._streams: dict[FrameId, int] = {}

    def __contains__(self, request_id: int) -> bool:
        return request_id in self._open

    def start(self, fields: Fields, frame_id: FrameId) -> Steps[None]:
        rpc, request = yield from ws_requests.call(fields)
        if rpc.is_stream and frame_id is None:
            raise ValidationError(f"a call to {rpc.name} needs an 'id', as it has many results")
        request.id = next(self._request_ids)
        self._open[request.id] = _OpenCall(frame_id, rpc)
        if rpc.is_stream:
            self._streams[frame_id] = request.id
        yield from self._session.handle_in_steps([request])

    def is_streaming(self, frame_id: FrameId) -> bool:
        return frame_id in self._streams

    def cancel(self, frame_id: FrameId) -> None:
        request_id = self._streams[frame_id]
        self._close(request_id)
        self._session.handle([Request(id=request_id, cancel=Cancel())])

    def render(self, request_id: int, kind: str, body: bytes) -> bytes:
        frame_id, rpc = self._open[request_id]
        if kind != RESULT or not rpc.is_stream:
            self._close(request_id)
        if kind == ERROR:
            error = Error.FromString(body)
            fields = {"id": frame_id, "code": error.code, "reason": error.reason}
            return frame(ERROR, fields | {"tryAnotherNode": error.try_another_node or None})
        if kind == END:
            return frame(END, {"id": frame_id})
        result = to_json(rpc.response_type.FromString(body))
        return frame(RESULT, {"id": frame_id}, result=result)

    def _close(self, request_id: int) -> None:
        frame_id, rpc = self._open.pop(request_id)
        if rpc.is_stream:
            del self._streams[frame_id]
