"""Streams as server-sent events."""

from collections.abc import Callable

from aiohttp import web
from google.protobuf.message import Message

from raftcast.core import limits
from raftcast.core.errors import RaftcastError
from raftcast.core.message_json import to_json
from raftcast.core.names import check_text
from raftcast.protos.watch_pb2 import WatchAllResponse
from raftcast.server.http.call import RestCall
from raftcast.server.http.conditions import parse_tag, version_tag
from raftcast.server.http.event_format import COMMENT, HEADERS, error_event, event
from raftcast.server.http.frames import watch_frames


async def stream(call: RestCall) -> web.StreamResponse:
    """Each response is an event, named after its kind."""

    def encode(encoded: bytes) -> bytes:
        response = call.binding.rpc.response_type.FromString(encoded)
        kind = response.WhichOneof("kind") if response.DESCRIPTOR.oneofs else None
        return event(kind or "result", to_json(response).encode())

    return await _serve(call, await call.read_request(), encode)


async def watch(call: RestCall) -> web.StreamResponse:
    """The events' data are the WebSocket's frames. One that is safe to resume after has an id."""
    request = await call.read_request()
    # A client that reconnects sends its first URL again, which the id overrides.
    if last_id := call.request.headers.get("Last-Event-ID"):
        last = parse_tag("Last-Event-ID", last_id)
        request.epoch, request.after_version = last[0] or call.session.node.epoch, last[1]
        request.snapshot = False
    is_loading, epoch = request.snapshot, ""

    def encode(notice: bytes) -> bytes:
        nonlocal is_loading, epoch
        encoded = []
        for each in watch_frames(notice, request.project, request.branch, None):
            epoch = each.fields.get("epoch", epoch)
            is_loading &= not each.fields.get("last")
            tag = None if is_loading else version_tag(epoch, each.fields["version"])
            encoded.append(event(each.type, each.text, tag))
        return b"".join(encoded)

    return await _serve(call, request, encode)


async def watch_all(call: RestCall) -> web.StreamResponse:
    """As `stream`, and an event's id is its cursor."""
    request = await call.read_request()
    if last := call.request.headers.get("Last-Event-ID"):
        check_text("Last-Event-ID", last, limits.MAX_VALUE_BYTES)
        request.after, request.snapshot = last, False

    def encode(encoded: bytes) -> bytes:
        response = WatchAllResponse.FromString(encoded)
        notice = getattr(response, kind := response.WhichOneof("kind") or "")
        parts = notice.chunks if kind == "snapshot" else [notice]
        cursor = next((each.cursor for each in reversed(parts) if each.cursor), None)
        return event(kind, to_json(response).encode(), cursor)

    return await _serve(call, request, encode)


async def _serve(
    call: RestCall, request: Message, encode: Callable[[bytes], bytes]
) -> web.StreamResponse:
    response = web.StreamResponse(headers=HEADERS)

    async def write(encoded: bytes | None) -> None:
        if call.stream is None and encoded is not None:  # Only now, so that a refusal is a status.
            await call.start_stream(response)
        if call.stream is not None:
            await response.write(COMMENT if encoded is None else encode(encoded))

    try:
        await call.follow(request, write)
    except RaftcastError as error:
        if call.stream is None:
            raise
        await response.write(error_event(error))
    return response
