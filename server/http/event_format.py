"""Server-sent events as the HTML standard writes them, and as browsers read them."""

from aiohttp import web

from raftcast.core.errors import RaftcastError
from raftcast.server.http.frames import error_frame

HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
COMMENT = b":\n\n"
# A value may have line breaks between its parts, where one would end the event's data.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


def event(name: str, data: bytes, event_id: str | None = None) -> bytes:
    heading = f"event: {name}\n" + (f"id: {event_id}\n" if event_id else "")
    return b"%sdata: %s\n\n" % (heading.encode(), data.translate(_ON_ONE_LINE))


def error_event(error: RaftcastError) -> bytes:
    return event("error", error_frame(error, None))


def is_event_source(request: web.Request) -> bool:
    return request.method == "GET" and request.headers.get("Accept") == HEADERS["Content-Type"]


def retry_later(error: RaftcastError) -> web.Response:
    """An EventSource reconnects after a stream that ends, and never after a status but 200."""
    return web.Response(body=b"retry: 1000\n" + error_event(error), headers=HEADERS)
