"""Listening sockets, with errors that an operator can act on."""

import os
import socket

from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError


def listen(purpose: str, address: Address) -> socket.socket:
    try:
        family, _, _, _, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family, backlog=socket.SOMAXCONN)
    except socket.gaierror as error:
        cause = error.strerror
    except OSError as error:
        cause = os.strerror(error.errno or 0)
    raise FatalError(f"cannot listen for {purpose} on {address}: {cause}")
