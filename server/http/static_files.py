"""The page and the OpenAPI description, which need no token."""

from importlib import resources
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

_CONTENT_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
# The page connects to other nodes, but runs and loads only its own files.
_POLICY = (
    "default-src 'self'; connect-src * ws: wss:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def add_routes(app: web.Application) -> None:
    package = resources.files("raftcast.server.http")
    files = {
        f"/{folder}/{file.name}": file
        for folder in ("page", "page/client")
        for file in package.joinpath(folder).iterdir()
    }
    files["/"] = files.pop("/page/index.html")
    files["/v1/openapi.json"] = package / "openapi.json"
    for path, file in files.items():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            app.router.add_get(path, _serving(file.read_bytes(), content_type))


def _serving(body: bytes, content_type: str) -> Handler:
    async def serve(_request: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _POLICY}
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)

    return serve
