"""One request under /v1: its token, query, body and headers, and its way to the node."""

import asyncio
import contextlib
import re
import time
import urllib.parse
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from google.protobuf.message import Message

from raftcast.core import limits
from raftcast.core.acceptor import descriptor_of
from raftcast.core.errors import Conflict, LimitExceeded, Unavailable, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import read_json, read_json_in_steps
from raftcast.core.names import check_idempotency_key, check_number, quoted
from raftcast.core.steps import Steps, in_one_step
from raftcast.core.values import parse_value
from raftcast.delivery.subscription import as_client_error
from raftcast.server.http.binding import Binding
from raftcast.server.http.conditions import Tag, write_conditions
from raftcast.server.http.event_format import is_event_source, retry_later
from raftcast.server.http.holding import LIVENESS, serving
from raftcast.server.http.responses import HttpRefusal, error_response
from raftcast.server.live_session import LiveSession, authenticate, bearer_secret
from raftcast.server.liveness import quiet_seconds
from raftcast.server.node import Node
from raftcast.server.session import LIGHT_BYTES

_BODY_SECONDS = 30.0
_SLOWEST_BYTES_PER_SECOND = 8 * limits.KIB  # A body gets that much more time as it arrives.
_CODINGS = "identity", "gzip", "deflate", "br", "zstd"  # aiohttp undoes these, or refuses them.
_QUICK_BYTES = 4 * limits.KIB


class _HeadersSentError(Exception):
    """Ends a stream that was asked for with HEAD."""


class RestCall:
    def __init__(self, binding: Binding, request: web.Request, session: LiveSession) -> None:
        self.binding, self.request, self.session = binding, request, session
        self.stream: web.StreamResponse | None = None
        self._conditions: list[Tag] = []

    async def read_request(self) -> Any:
        """The rpc's request, from the path, the query or the body, and the headers."""
        self._check_target()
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
            self._read_conditions(target)
        self._refuse_unheeded_headers()
        return message

    async def ask(self, request: Message) -> Any:
        rpc = self.binding.rpc
        answer = await self.session.ask(rpc.as_call(request.SerializeToString()))
        return rpc.response_type.FromString(answer)

    async def ask_on_conditions(self, request: Any) -> Any:
        """Each is tried in turn. Versions only rise, so none that holds meanwhile is passed."""
        for condition in self._conditions:
            request.epoch, request.if_version = condition
            if condition != self._conditions[-1]:
                with contextlib.suppress(Conflict):
                    return await self.ask(request)
        return await self.ask(request)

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
        if self.request.transport is None:  # It has left, which only the next write would show.
            self.session.close()
        if (since := self.session.connection.writing_since) is None:
            return 0.0
        return min(
            time.monotonic() - since, quiet_seconds(descriptor_of(self.request.transport))[0]
        )

    async def start_stream(self, response: web.StreamResponse) -> None:
        """After this, an error can no longer be a status."""
        self.stream = response
        await response.prepare(self.request)
        if self.request.method == "HEAD":
            raise _HeadersSentError

    def _check_target(self) -> None:
        """The library would keep such bytes as other text, which names another thing."""
        try:
            target = self.request.raw_path.encode(errors="surrogateescape")
            urllib.parse.unquote_to_bytes(target).decode()
        except UnicodeDecodeError:
            raise ValidationError("the path or the query is not UTF-8") from None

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
        coding = ", ".join(self.request.headers.getall("Content-Encoding", ())).lower()
        if coding and coding not in _CODINGS:
            reason = f"a body's Content-Encoding cannot be {quoted(coding)}"
            raise HttpRefusal(reason, 415, {"Accept-Encoding": "gzip, deflate"})
        try:
            async with asyncio.timeout(_BODY_SECONDS) as timeout:
                async for part in self.request.content.iter_any():
                    if size + len(part) > limits.MAX_FRAME_BYTES:
                        error = LimitExceeded(
                            f"a body is limited to {limits.MAX_FRAME_BYTES:,} bytes"
                        )
                        raise self.session.note_refusal(error)
                    connection.hold(len(part), may_refuse=size + len(part) > LIGHT_BYTES)
                    parts.append(part)
                    size += len(part)
                    timeout.reschedule(
                        (timeout.when() or 0) + len(part) / _SLOWEST_BYTES_PER_SECOND
                    )
        except TimeoutError:
            reason = f"the body did not arrive whole in {_BODY_SECONDS:g} s"
            raise HttpRefusal(reason, 408, {"Connection": "close"}) from None
        except (HttpProcessingError, web.RequestPayloadError):
            reason = f"the body is not valid {coding}" if coding else "the body is cut or malformed"
            self.request.content.feed_eof()  # Or aiohttp would read on, and log the error.
            raise HttpRefusal(reason, 422, {"Connection": "close"}) from None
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
        for name in ("If-Match", "If-None-Match"):
            if name in headers and not binding.takes_condition:
                raise ValidationError(f"only a write to a document takes {name}")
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

    def _read_conditions(self, message: Any) -> None:
        self._conditions = write_conditions(self.request)
        if self._conditions and (message.HasField("if_version") or message.epoch):
            raise ValidationError(
                "give a condition as a header or as ifVersion and epoch, not both"
            )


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
        except _HeadersSentError:
            assert call
            assert call.stream is not None
            return call.stream
        except Exception as error:
            known = as_client_error(error)
            if call and call.stream is not None:
                if request.transport:  # What was sent so far must not look complete.
                    request.transport.abort()
                return call.stream
            if (
                isinstance(known, Unavailable)
                and binding.rpc.is_stream
                and is_event_source(request)
            ):
                return retry_later(known)
            return error_response(known)

    return handle
