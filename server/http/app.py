"""The HTTP routes."""

import asyncio
import logging
import urllib.parse

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from raftcast.core.acceptor import Acceptor
from raftcast.core.addresses import Address
from raftcast.delivery.accounts import Account
from raftcast.server.http import routes, sdk_socket, static_files
from raftcast.server.http.holding import ACCEPTOR, LIVENESS
from raftcast.server.http.websocket import JsonSockets
from raftcast.server.liveness import Liveness
from raftcast.server.node import Node

# Lets the page check that an address is of its own cluster before it sends its token there.
_EPOCH_HEADER = "Raftcast-Epoch"
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def is_worth_logging(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each request that is not HTTP, and quotes it, tokens and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _is_local(url: str) -> bool:
    try:
        return Address(urllib.parse.urlsplit(url).hostname or "", 0).is_loopback
    except ValueError:
        return False


@web.middleware
async def _refuse_foreign_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Without tokens, any page in the user's browser could otherwise reach the node."""
    for header, scheme in (("Host", "//"), ("Origin", "")):
        if header in request.headers and not _is_local(scheme + request.headers[header]):
            raise web.HTTPForbidden(text=f"with --no-auth, {header} must be a loopback address\n")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    request.app[ACCEPTOR].hold(request.transport)()  # It has been of use, and is now the newest.
    response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
    # The page fails over between nodes. A browser adds no token by itself, so any origin is safe.
    if request.path.startswith("/v1/") or request.path == "/readyz":
        response.headers["Access-Control-Allow-Origin"] = "*"
        response.headers["Access-Control-Expose-Headers"] = f"ETag, {_EPOCH_HEADER}"


def make_app(node: Node, acceptor: Acceptor) -> web.Application:
    # Its one warning quotes a client's subprotocols, where browsers' programs often put a token.
    logging.getLogger("aiohttp.websocket").setLevel(logging.ERROR)
    nobody = Account(node.hub.accounts, "", "")  # For the work of clients that need no token.

    async def healthz(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_request: web.Request) -> web.Response:
        reason, headers = node.why_not_ready(), {_EPOCH_HEADER: node.epoch}
        status = 503 if reason else 200
        return web.Response(text=f"{reason or 'ready'}\n", status=status, headers=headers)

    async def metrics(_request: web.Request) -> web.Response:
        turn: asyncio.Queue[bytes | Exception] = asyncio.Queue(1)

        def render() -> None:
            try:
                turn.put_nowait(node.metrics.render())
            except Exception as error:  # In a job it would end the node.
                turn.put_nowait(error)

        node.hub.budget.defer(nobody, render)
        if isinstance(body := await turn.get(), Exception):
            raise body
        return web.Response(body=body, headers={"Content-Type": _METRICS_TYPE})

    app = web.Application(
        middlewares=[_refuse_foreign_pages] if node.authenticator.auth_is_off else [],
    )
    app[ACCEPTOR], app[LIVENESS] = acceptor, Liveness()
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/ws", JsonSockets(node).serve, allow_head=False)
    app.router.add_get(sdk_socket.PATH, sdk_socket.SdkSockets(node).serve, allow_head=False)
    static_files.add_routes(app)
    routes.add_routes(app, node)
    return app
