"""A watch as server-sent events. Their data are the WebSocket's frames."""

from aiohttp import web

from raftcast.core.errors import RaftcastError
from raftcast.delivery.subscription import Outgoing
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import WatchRequest
from raftcast.server.http.call import RestCall, version_tag
from raftcast.server.http.frames import WatchFrame, frame, watch_frames
from raftcast.server.live_session import body_or_error

_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
_COMMENT = b":\n\n"
# A value may have line breaks between its parts, where one would end the event's data.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


async def watch(call: RestCall) -> web.StreamResponse:
    request, response = _request(call), web.StreamResponse(headers=_HEADERS)
    events = _Events(is_loading=request.snapshot)

    async def write(outgoing: list[Outgoing]) -> None:
        for each in outgoing:
            frames = watch_frames(body_or_error(each), request.project, request.branch, None)
            if call.stream is None:  # Only now, so that a refusal is a status.
                await call.start_stream(response)
            await response.write(b"".join(map(events.encode, frames)))
        if not outgoing and call.stream is not None:
            await response.write(_COMMENT)

    try:
        await call.follow(Request(watch=request), write)
    except RaftcastError as error:
        if call.stream is None:
            raise
        text = frame("error", {"code": error.code, "reason": str(error)})
        await response.write(b"event: error\ndata: %s\n\n" % text)
    return response


def _request(call: RestCall) -> WatchRequest:
    request = WatchRequest(
        project=call.path["project"],
        branch=call.path["branch"],
        after_version=call.query.number("afterVersion"),
        epoch=call.query.text("epoch"),
        prefix=call.query.text("prefix"),
        snapshot=call.query.flag("snapshot"),
    )
    # A client that reconnects sends its first URL again, which the id overrides.
    if call.request.headers.get("Last-Event-ID") and (last := call.tagged_version("Last-Event-ID")):
        epoch, request.after_version = last
        request.epoch, request.snapshot = epoch or call.node.epoch, False
    return request


class _Events:
    """Only an event after which it is safe to resume has an id."""

    def __init__(self, is_loading: bool) -> None:
        self._is_loading, self._epoch = is_loading, ""

    def encode(self, event: WatchFrame) -> bytes:
        self._epoch = event.fields.get("epoch", self._epoch)
        self._is_loading &= not event.fields.get("last")
        heading = f"event: {event.type}\n"
        if not self._is_loading:
            heading += f"id: {version_tag(self._epoch, event.fields['version'])}\n"
        return b"%sdata: %s\n\n" % (heading.encode(), event.text.translate(_ON_ONE_LINE))
