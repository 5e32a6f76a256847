"""Listening sockets, with errors that an operator can act on."""

import os
import socket

from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError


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
