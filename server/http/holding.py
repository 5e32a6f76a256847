"""Counts a request's socket against its token, and keeps it from being closed as idle."""

import contextlib
from collections.abc import Iterator

from aiohttp import web

from raftcast.core.acceptor import Acceptor
from raftcast.delivery.accounts import HTTP_SOCKETS
from raftcast.server.live_session import AsyncSession
from raftcast.server.liveness import Liveness

ACCEPTOR = web.AppKey("acceptor", Acceptor)
LIVENESS = web.AppKey("liveness", Liveness)


@contextlib.contextmanager
def serving(request: web.Request, session: AsyncSession) -> Iterator[None]:
    """The session is closed at the end."""
    try:
        session.take_socket(HTTP_SOCKETS)
        let_go = request.app[ACCEPTOR].hold(request.transport)
        try:
            yield
        finally:
            let_go()
            session.account.release(HTTP_SOCKETS)
    finally:
        session.close()
