"""JSON answers, and the one mapping from our errors to HTTP statuses."""

from collections.abc import Mapping

from aiohttp import web

from raftcast.core import errors
from raftcast.core.errors import RaftcastError, ValidationError
from raftcast.core.values import encode_object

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


class HttpRefusal(ValidationError):
    """A fault in the HTTP message itself, for which RFC 9110 has a status."""

    def __init__(self, reason: str, status: int, headers: Mapping[str, str]) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers


def json_response(text: str, status: int = 200) -> web.Response:
    return web.Response(text=text + "\n", status=status, content_type="application/json")


def error_response(error: RaftcastError) -> web.Response:
    status = _STATUSES[error.code]
    headers: Mapping[str, str] = _ERROR_HEADERS.get(status, {})
    if isinstance(error, HttpRefusal):
        status, headers = error.status, error.headers
    response = json_response(encode_object({"code": error.code, "reason": str(error)}, {}), status)
    response.headers.update(headers)
    return response
