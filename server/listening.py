"""Listening sockets, and how many clients they may take."""

import contextlib
import os
import socket
import sys

from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError
from raftcast.delivery.accounts import GRPC_SOCKETS, HTTP_SOCKETS, Resource

if sys.platform != "win32":  # The command loads this module there too.
    import resource

# Files, peers, the sockets that are closing, and what the libraries open.
_RESERVED_FILES = 192
_FEWEST_FILES = 256
_MAX_OPEN_FILES = 1 << 20
# gRPC accepts for itself, so the ports cannot lend each other room. One gRPC socket has many calls.
_HTTP_PART = 0.6


def raise_file_limit() -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, _MAX_OPEN_FILES), hard_limit))
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < _FEWEST_FILES:
        raise FatalError(f"a node needs {_FEWEST_FILES} open files, and may have {limit}")


def sockets_allowed() -> dict[Resource, int]:
    usable = max(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _FEWEST_FILES) - _RESERVED_FILES
    return {HTTP_SOCKETS: int(usable * _HTTP_PART), GRPC_SOCKETS: int(usable * (1 - _HTTP_PART))}


def drop_stalled_clients(listener: socket.socket, seconds: float) -> None:
    """Closing a transport waits for its buffer to drain, which a frozen client prevents."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Only Linux has it.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(seconds * 1000))


def listen(purpose: str, address: Address) -> socket.socket:
    try:
        family, _, _, _, socket_address = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        return socket.create_server(socket_address, family=family, backlog=socket.SOMAXCONN)
    except socket.gaierror as error:
        cause = error.strerror
    except OSError as error:
        cause = os.strerror(error.errno or 0)
    raise FatalError(f"cannot listen for {purpose} on {address}: {cause}")
