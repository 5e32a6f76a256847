"""The HTTP routes."""

import logging
import urllib.parse
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from raftcast.core.addresses import Address
from raftcast.server.node import Node
from raftcast.server.websocket import serve_websocket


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


def make_app(node: Node) -> web.Application:
    async def healthz(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_request: web.Request) -> web.Response:
        reason = node.why_not_ready()
        return web.Response(text=f"{reason or 'ready'}\n", status=503 if reason else 200)

    async def metrics(_request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=node.metrics.render(), headers=headers)

    app = web.Application(middlewares=[_refuse_foreign_pages] if node.gate.is_open else [])
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/ws", partial(serve_websocket, node), allow_head=False)
    return app
