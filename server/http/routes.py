"""The JSON routes under /v1. openapi.json describes them."""

from aiohttp import web

from raftcast.core.errors import NotFound
from raftcast.core.names import quoted
from raftcast.protos.cluster_pb2 import StatusRequest, StatusResponse
from raftcast.protos.session_pb2 import Request
from raftcast.server.http import events, rest_documents, rest_rooms
from raftcast.server.http.call import RestCall, Route, as_handler, error_response, json_response
from raftcast.server.node import Node

_DOCUMENT = "/v1/documents/{project:[^/]+}/{branch:[^/]+}"
_ROOM = "/v1/rooms/{room:[^/]+}"
_PREFLIGHT = {
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Idempotency-Key, If-Match, If-None-Match, Last-Event-ID"
    ),
    "Access-Control-Max-Age": "600",
}


async def _status(call: RestCall) -> web.Response:
    status = StatusResponse.FromString(await call.ask(Request(status=StatusRequest())))
    nodes = [
        {field.json_name: getattr(node, field.name) for field in node.DESCRIPTOR.fields}
        for node in status.nodes
    ]
    return json_response(
        {"node": status.node, "epoch": status.epoch, "identity": status.identity, "nodes": nodes}
    )


ROUTES: dict[tuple[str, str], Route] = {
    ("GET", "/v1/status"): _status,
    ("GET", "/v1/documents"): rest_documents.list_documents,
    ("GET", _DOCUMENT): rest_documents.get,
    ("HEAD", _DOCUMENT): rest_documents.get,
    ("POST", _DOCUMENT): rest_documents.publish,
    ("GET", f"{_DOCUMENT}/history"): rest_documents.history,
    ("GET", f"{_DOCUMENT}/watch"): events.watch,
    ("GET", "/v1/rooms"): rest_rooms.list_rooms,
    ("GET", f"{_ROOM}/members"): rest_rooms.who,
    ("GET", f"{_ROOM}/messages"): rest_rooms.peek,
    ("POST", f"{_ROOM}/messages"): rest_rooms.send,
}


async def _any_other(request: web.Request) -> web.Response:
    if request.method == "OPTIONS":
        return web.Response(status=204, headers=_PREFLIGHT)
    return error_response(
        NotFound(
            f"there is no route {request.method} {quoted(request.path)}: see /v1/openapi.json, "
            "and write a '/' in a name as %2F"
        )
    )


def add_routes(app: web.Application, node: Node) -> None:
    for (method, path), route in ROUTES.items():
        app.router.add_route(method, path, as_handler(node, route))
    app.router.add_route("*", "/v1/{rest:.*}", _any_other)
