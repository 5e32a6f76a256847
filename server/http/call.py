"""One request under /v1: its token, query, body and headers, and its way to the node."""

import asyncio
import contextlib
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from raftcast.core import errors, limits
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.names import check_idempotency_key, quoted
from raftcast.core.values import encode_object, parse_value
from raftcast.delivery.subscription import as_client_error
from raftcast.protos.session_pb2 import Request
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret
from raftcast.server.node import Node
from raftcast.server.plans import Caller

_STATUSES = {
    errors.ValidationError.code: 422,
    errors.Unauthenticated.code: 401,
    errors.Forbidden.code: 403,
    errors.NotFound.code: 404,
    errors.Conflict.code: 409,
    errors.VersionPruned.code: 410,
    errors.LimitExceeded.code: 429,
    errors.Unavailable.code: 503,
    errors.InternalError.code: 500,
}
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_NUMBERS = {"version", "limit", "afterVersion", "beforeVersion", "beforeSeq"}
_FLAGS = {"stale", "snapshot"}
_VERSION_TAG = re.compile(r'(?:W/)?("?)(?:(?P<epoch>\w{1,64})-)?(?P<version>[0-9]{1,18})\1', re.A)
_BODY_SECONDS = 30.0


def version_tag(epoch: str, version: int) -> str:
    """An ETag's text, and an event's id."""
    return f"{epoch}-{version}"


def json_array(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"


def json_response(fields: Mapping[str, Any], status: int = 200, **verbatim: str) -> web.Response:
    text = encode_object(fields, verbatim) + "\n"
    return web.Response(text=text, status=status, content_type="application/json")


def error_response(error: RaftcastError) -> web.Response:
    response = json_response({"code": error.code, "reason": str(error)}, _STATUSES[error.code])
    response.headers.update(_ERROR_HEADERS.get(response.status, {}))
    return response


class RestCall:
    def __init__(self, node: Node, request: web.Request, session: LiveSession) -> None:
        self.node, self.request, self._session = node, request, session
        self.path = request.match_info
        self.query = Fields("the query", _typed_query(request))
        self.stream: web.StreamResponse | None = None

    async def ask(self, request: Request) -> bytes:
        self.query.finish()
        return await self._session.ask(request)

    async def follow(self, request: Request, write: Callable[..., Awaitable[None]]) -> None:
        self.query.finish()
        self._session.mark_online()
        self._session.handle([request])
        await self._session.pump(write, lambda: self._session.is_idle)

    async def start_stream(self, response: web.StreamResponse) -> None:
        """After this, an error can no longer be a status."""
        self.stream = response
        await response.prepare(self.request)

    async def body(self) -> Any:
        """JSON whatever its Content-Type, since that of `curl -d` is a form's."""
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                text = (await self.request.read()).decode("utf-8-sig")
        except web.HTTPRequestEntityTooLarge:
            raise LimitExceeded(f"a body is limited to {limits.MAX_FRAME_BYTES:,} bytes") from None
        except (HttpProcessingError, web.RequestPayloadError, TimeoutError):
            raise ValidationError(f"the body did not arrive whole in {_BODY_SECONDS:g} s") from None
        except UnicodeDecodeError:
            raise ValidationError("the body is not UTF-8") from None
        return parse_value("the body", text, check_depth=False)

    def idempotency_key(self) -> str:
        check_idempotency_key(key := self.request.headers.get("Idempotency-Key", ""))
        return key

    def tagged_version(self, header: str) -> tuple[str, int] | None:
        """The epoch and version in that header. A bare number has no epoch."""
        if (text := self.request.headers.get(header)) is None:
            return None
        if not (match := _VERSION_TAG.fullmatch(text.strip())):
            raise ValidationError(f"{header} must be one EPOCH-VERSION, or a version number")
        return match["epoch"] or "", int(match["version"])


Route = Callable[[RestCall], Awaitable[web.StreamResponse]]


def as_handler(node: Node, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = None
        try:
            async with _session(node, request) as session:
                return await route(call := RestCall(node, request, session))
        except ConnectionError:
            return web.Response()  # Nobody is left to read it.
        except Exception as error:
            known = as_client_error(error)
            if call and call.stream is not None:
                if request.transport:  # What was sent so far must not pass for the whole.
                    request.transport.abort()
                return call.stream
            return error_response(known)

    return handle


@contextlib.asynccontextmanager
async def _session(node: Node, request: web.Request) -> AsyncIterator[LiveSession]:
    header = request.headers.get("Authorization")
    principal = await authenticate(node, None if header is None else bearer_secret(header))
    with contextlib.closing(LiveSession(Caller(node, principal), math.inf)) as session:
        yield session


def _typed_query(request: web.Request) -> dict[str, object]:
    """Text that is not of its name's type stays text, for Fields to refuse."""
    typed: dict[str, object] = {}
    for name, text in request.query.items():
        if name in typed:
            raise ValidationError(f"the query has {quoted(name)} twice")
        typed[name] = text
        if name in _NUMBERS and re.fullmatch(r"-?[0-9]{1,20}", text):
            typed[name] = int(text)
        elif name in _FLAGS and text in ("true", "false"):
            typed[name] = text == "true"
    return typed
