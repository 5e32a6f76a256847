"""One request under /v1: its token, query, body and headers, and its way to the node."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from google.protobuf.message import Message

from raftcast.core import errors, limits
from raftcast.core.acceptor import descriptor_of
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import read_json, read_json_in_steps
from raftcast.core.names import check_idempotency_key, check_number, quoted
from raftcast.core.steps import Steps, in_one_step
from raftcast.core.values import encode_object, parse_value
from raftcast.delivery.subscription import as_client_error
from raftcast.server.http.binding import Binding
from raftcast.server.http.holding import LIVENESS, serving
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret
from raftcast.server.liveness import quiet_seconds
from raftcast.server.node import Node
from raftcast.server.session import LIGHT_BYTES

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
_VERSION_TAG = re.compile(r'(?:W/)?("?)(?:(?P<epoch>\w{1,64})-)?(?P<version>[0-9]{1,18})\1', re.A)
_BODY_SECONDS = 30.0
_QUICK_BYTES = 4 * limits.KIB


def version_tag(epoch: str, version: int) -> str:
    """An ETag's text, and an event's id."""
    return f"{epoch}-{version}"


def json_response(text: str, status: int = 200) -> web.Response:
    return web.Response(text=text + "\n", status=status, content_type="application/json")


def error_response(error: RaftcastError) -> web.Response:
    text = encode_object({"code": error.code, "reason": str(error)}, {})
    response = json_response(text, _STATUSES[error.code])
    response.headers.update(_ERROR_HEADERS.get(response.status, {}))
    return response


class RestCall:
    def __init__(self, binding: Binding, request: web.Request, session: LiveSession) -> None:
        self.binding, self.request, self.session = binding, request, session
        self.stream: web.StreamResponse | None = None

    async def read_request(self) -> Any:
        """The rpc's request, from the path, the query or the body, and the headers."""
        binding, message = self.binding, self.binding.rpc.request_type()
        for name, field in binding.path_fields.items():
            setattr(message, field, self.request.match_info[name])
        target = getattr(message, binding.body_field) if binding.body_field else message
        fields = self._query()
        if binding.has_body:
            fields.finish()
            body = await self._body()
            await self.session.work(self._read_body(body, target), len(body))
        elif binding.method == "DELETE" and self.request.can_read_body:
            raise ValidationError("a DELETE takes its fields in the query, and has no body")
        else:
            read_json(fields, target, binding.left_out)
        if binding.takes_key:
            self._read_key(target)
        if binding.takes_condition:
            self._read_condition(target)
        self._refuse_unheeded_headers()
        return message

    async def ask(self, request: Message) -> Any:
        rpc = self.binding.rpc
        answer = await self.session.ask(rpc.as_call(request.SerializeToString()))
        return rpc.response_type.FromString(answer)

    async def render(self, make: Callable[[], str], size: int) -> str:
        """Turning a large answer into JSON waits for the token's turn, like other work."""
        return make() if size < _QUICK_BYTES else await self.session.work(in_one_step(make), 0)

    async def follow(
        self, request: Message, write: Callable[[bytes | None], Awaitable[None]]
    ) -> None:
        self.request.app[LIVENESS].follow(self.session, self._silence)
        await self.session.follow(self.binding.rpc.as_call(request.SerializeToString()), write)

    async def _silence(self) -> float:
        """A stream's client sends nothing, so it shows that it is frozen only by taking no more."""
        if (since := self.session.connection.writing_since) is None:
            return 0.0
        return min(
            time.monotonic() - since, quiet_seconds(descriptor_of(self.request.transport))[0]
        )

    async def start_stream(self, response: web.StreamResponse) -> None:
        """After this, an error can no longer be a status."""
        self.stream = response
        await response.prepare(self.request)

    def tagged_version(self, header: str) -> tuple[str, int] | None:
        """The epoch and version in that header. A bare number has no epoch."""
        if (text := self.request.headers.get(header)) is None:
            return None
        if not (match := _VERSION_TAG.fullmatch(text.strip())):
            raise ValidationError(f"{header} must be one EPOCH-VERSION, or a version number")
        return match["epoch"] or "", int(match["version"])

    def _query(self) -> Fields:
        """Text that is not of its field's type stays text, for Fields to refuse."""
        known = {each.name: each for each in self.binding.fields}
        typed: dict[str, object] = {}
        for name, text in self.request.query.items():
            if name in typed:
                raise ValidationError(f"the query has {quoted(name)} twice")
            typed[name], field = text, known.get(name)
            if field and field.is_number and re.fullmatch(r"-?[0-9]{1,20}", text):
                typed[name] = int(text)
                most = field.form.most_in_query or limits.MAX_NUMBER
                check_number(quoted(name), typed[name], int(field.form.positive_in_query), most)
            elif field and field.is_flag and text in ("true", "false"):
                typed[name] = text == "true"
        return Fields("the query", typed)

    async def _body(self) -> bytes:
        """What has arrived counts against the token."""
        connection, parts, size = self.session.connection, [], 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for part in self.request.content.iter_any():
                    if size + len(part) > limits.MAX_FRAME_BYTES:
                        error = LimitExceeded(
                            f"a body is limited to {limits.MAX_FRAME_BYTES:,} bytes"
                        )
                        raise self.session.note_refusal(error)
                    connection.hold(len(part), may_refuse=size + len(part) > LIGHT_BYTES)
                    parts.append(part)
                    size += len(part)
        except (HttpProcessingError, web.RequestPayloadError, TimeoutError):
            raise ValidationError(f"the body did not arrive whole in {_BODY_SECONDS:g} s") from None
        finally:
            connection.let_go(size)
        return b"".join(parts)

    def _read_body(self, body: bytes, target: Message) -> Steps[None]:
        """JSON whatever its Content-Type, since `curl -d` labels it as a form."""
        try:
            text = body.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValidationError("the body is not UTF-8") from None
        is_left_out = not text and not self.binding.body_field
        value = {} if is_left_out else parse_value("the body", text, check_depth=False)
        yield from read_json_in_steps(Fields("the body", value), target, self.binding.left_out)

    def _refuse_unheeded_headers(self) -> None:
        """A caller that relies on one must not be left to think that it holds."""
        binding, headers = self.binding, self.request.headers
        if binding.method in ("GET", "HEAD"):
            return
        if "If-Match" in headers and not binding.takes_condition:
            raise ValidationError("only a write to a document takes If-Match")
        if "Idempotency-Key" in headers and binding.rpc.is_idempotent and not binding.takes_key:
            raise ValidationError(
                f"{binding.rpc.name} takes no Idempotency-Key: /v1/openapi.json says which of its "
                "fields makes it safe to repeat"
            )

    def _read_key(self, message: Any) -> None:
        check_idempotency_key(key := self.request.headers.get("Idempotency-Key", ""))
        if key and message.idempotency_key not in ("", key):
            raise ValidationError("Idempotency-Key differs from the request's idempotencyKey")
        message.idempotency_key = key or message.idempotency_key

    def _read_condition(self, message: Any) -> None:
        condition = self.tagged_version("If-Match")
        if (unless := self.request.headers.get("If-None-Match")) is not None:
            if unless != "*" or condition:
                raise ValidationError("a write takes If-Match, or else If-None-Match: *")
            condition = "", 0
        if condition and (message.HasField("if_version") or message.epoch):
            raise ValidationError(
                "give a condition as a header or as ifVersion and epoch, not both"
            )
        if condition:
            message.epoch, message.if_version = condition


Route = Callable[[RestCall], Awaitable[web.StreamResponse]]


def as_handler(node: Node, binding: Binding, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call, header = None, request.headers.get("Authorization")
        try:
            principal = await authenticate(node, None if header is None else bearer_secret(header))
            with serving(request, session := LiveSession(node, principal)):
                return await route(call := RestCall(binding, request, session))
        except ConnectionError:
            return web.Response()  # Nobody is left to read it.
        except Exception as error:
            known = as_client_error(error)
            if call and call.stream is not None:
                if request.transport:  # What was sent so far must not look complete.
                    request.transport.abort()
                return call.stream
            return error_response(known)

    return handle
