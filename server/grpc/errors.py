"""The one mapping from our errors to gRPC statuses."""

from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from raftcast.core import errors

_STATUS_CODES = {
    errors.ValidationError.code: grpc.StatusCode.INVALID_ARGUMENT,
    errors.Unauthenticated.code: grpc.StatusCode.UNAUTHENTICATED,
    errors.Forbidden.code: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFound.code: grpc.StatusCode.NOT_FOUND,
    errors.Conflict.code: grpc.StatusCode.ABORTED,
    errors.VersionPruned.code: grpc.StatusCode.OUT_OF_RANGE,
    errors.LimitExceeded.code: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable.code: grpc.StatusCode.UNAVAILABLE,
    errors.InternalError.code: grpc.StatusCode.INTERNAL,
}
# The message travels twice in the trailers, escaped, and clients refuse trailers over 8 KiB.
_MESSAGE_CHARS = 400


async def abort(
    context: grpc.aio.ServicerContext[Any, Any],
    error: errors.RaftcastError,
    code: grpc.StatusCode | None = None,
) -> NoReturn:
    code = code or _STATUS_CODES[error.code]
    status = status_pb2.Status(code=code.value[0], message=str(error)[:_MESSAGE_CHARS])
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.code, domain="raftcast"))
    rich = rpc_status.to_status(status)
    await context.abort(rich.code, rich.details, rich.trailing_metadata)
