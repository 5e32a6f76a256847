"""What the kernel does for the HTTP port."""

import contextlib
import socket
import sys

import pytest

from raftcast.core.addresses import Address
from raftcast.server.listening import drop_stalled_clients, listen


async def test_a_crowd_can_connect_while_the_node_is_busy(launch):
    cluster = await launch(size=1)
    with cluster.suspended("n1"), contextlib.ExitStack() as sockets:
        for _ in range(300):
            sockets.enter_context(socket.create_connection(cluster.nodes["n1"].http, timeout=0.9))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs TCP_USER_TIMEOUT")
def test_a_client_that_takes_nothing_is_dropped():
    with listen("HTTP", Address("127.0.0.1", 0)) as listener:
        drop_stalled_clients(listener, 0.2)
        with socket.create_connection(listener.getsockname()), listener.accept()[0] as served:
            served.settimeout(30)
            with pytest.raises(TimeoutError, match="Connection timed out"):
                served.sendall(bytes(50_000_000))
