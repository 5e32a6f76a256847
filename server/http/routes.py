"""The routes under /v1: one for each `http` option of an rpc."""

import secrets
from functools import partial

from aiohttp import web

from raftcast.core import limits
from raftcast.core.errors import NotFound
from raftcast.core.formats import FORMAT_VERSION
from raftcast.core.message_json import to_json, values_to_json
from raftcast.core.names import not_found, quoted
from raftcast.core.values import encode_object
from raftcast.protos.cluster_pb2 import BackupPart
from raftcast.server.http import events
from raftcast.server.http.binding import BINDINGS
from raftcast.server.http.call import RestCall, Route, as_handler
from raftcast.server.http.conditions import require_match, version_tag
from raftcast.server.http.responses import HttpRefusal, error_response, json_response
from raftcast.server.node import Node

_PREFLIGHT = {
    "Access-Control-Allow-Methods": ", ".join(sorted({each.method for each in BINDINGS})),
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Idempotency-Key, If-Match, If-None-Match, Last-Event-ID"
    ),
    "Access-Control-Max-Age": "600",
}


async def _unary(call: RestCall) -> web.Response:
    answer = await call.ask_on_conditions(await call.read_request())
    text = await call.render(partial(to_json, answer, call.binding.omit), answer.ByteSize())
    response = json_response(text)
    if call.binding.has_etag:
        response.etag = version_tag(answer.epoch, answer.version)
    if len(text) > limits.RUN_BYTES:  # It counts until the client has taken it.
        await call.start_stream(response)
        await call.session.write(response.write_eof(), len(text))
    return response


async def _get(call: RestCall) -> web.StreamResponse:
    """The whole document in one answer, though only a page of it is ever in memory."""
    page = await call.ask(request := await call.read_request())
    if page.removed or not page.version:  # So that `curl --fail` saves no empty configuration.
        raise not_found(f"{request.project}/{request.branch}", page.version)
    tag = version_tag(page.epoch, page.version)
    require_match(call.request, page.epoch, page.version)
    if any(known.value in (tag, "*") for known in call.request.if_none_match or ()):
        return web.Response(status=304, headers={"ETag": f'"{tag}"'})

    response = web.StreamResponse(headers={"ETag": f'"{tag}"'})
    response.content_type, response.charset = "application/json", "utf-8"
    if call.request.method == "HEAD":
        return response
    await call.start_stream(response)
    texts = {"file": to_json(page.file)} if page.HasField("file") else {}
    heading = encode_object({"version": page.version, "epoch": page.epoch}, texts | {"data": "{"})
    await call.session.write(response.write(heading.removesuffix("}").encode()), len(heading))
    separator = ""
    while True:
        if page.data:
            text = await call.render(partial(values_to_json, page.data), page.ByteSize())
            await call.session.write(response.write((separator + text[1:-1]).encode()), len(text))
            separator = ", "
        if not page.next_page_token:
            await response.write_eof(b"}}\n")
            return response
        request.page_token = page.next_page_token
        page = await call.ask(request)


async def _send(call: RestCall) -> web.Response:
    """No field of the envelope is required, so that one `curl` can send."""
    envelope = (request := await call.read_request()).envelope
    envelope.idempotency_key = envelope.idempotency_key or secrets.token_urlsafe(16)
    envelope.room_id = envelope.room_id or request.topic
    envelope.sender.SetInParent()
    return json_response(to_json(await call.ask(request)))


async def _backup(call: RestCall) -> web.StreamResponse:
    """The body is the file itself."""
    response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})

    async def write(part: bytes | None) -> None:
        if call.stream is None and part is not None:
            await call.start_stream(response)
        if part:
            await response.write(BackupPart.FromString(part).data)

    request = await call.read_request()
    request.client_format = request.client_format or FORMAT_VERSION
    await call.follow(request, write)
    return response


# Where HTTP has a better form than the rpc's messages as JSON.
_ADAPTED: dict[str, Route] = {
    "Get": _get,
    "Watch": events.watch,
    "WatchAll": events.watch_all,
    "Send": _send,
    "Backup": _backup,
}


async def _any_other(request: web.Request) -> web.Response:
    allowed: set[str] = set()
    for resource in request.app.router.resources():
        if resource is not request.match_info.route.resource:
            allowed |= (await resource.resolve(request))[1]
    allow = {"Allow": ", ".join(sorted({*allowed, "OPTIONS"}))}
    if request.method == "OPTIONS":
        return web.Response(status=204, headers=_PREFLIGHT | allow)
    if allowed:
        reason = f"{quoted(request.path)} takes {allow['Allow']}, and not {request.method}"
        return error_response(HttpRefusal(reason, 405, allow))
    return error_response(
        NotFound(
            f"there is no route {request.method} {quoted(request.path)}: see /v1/openapi.json, "
            "and write a '/' in a name as %2F"
        )
    )


def add_routes(app: web.Application, node: Node) -> None:
    own_heads = {each.path for each in BINDINGS if each.method == "HEAD"}
    for binding in BINDINGS:
        route = _ADAPTED.get(binding.rpc.name, events.stream if binding.rpc.is_stream else _unary)
        path = binding.path.replace("}", ":[^/]+}")  # Otherwise a name could hold no brace.
        app.router.add_route(binding.method, path, handler := as_handler(node, binding, route))
        if binding.method == "GET" and binding.path not in own_heads:
            app.router.add_route("HEAD", path, handler)
    app.router.add_route("*", "/v1/{rest:.*}", _any_other)
