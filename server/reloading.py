"""What SIGHUP reads again: the certificate and the cluster's secrets.

Each is taken whole, or refused with the reason while the old one stays. No connection is closed.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence

from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.tcp import TcpNetwork
from raftcast.core.errors import FatalError, RaftcastError
from raftcast.server.tls import Tls

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 15.0  # A pipe or a network disk may never answer.


async def reload_on_hangup(
    hangup: asyncio.Event,
    tls: Tls | None,
    network: TcpNetwork,
    membership: Membership,
    read_secrets: Callable[[], Sequence[bytes]],
) -> None:
    """Until cancelled. Signals that come during a reload cause one more."""
    while True:
        await hangup.wait()
        hangup.clear()
        async with _kept_on_failure("cluster secret"):
            network.use_secrets(secrets := await asyncio.to_thread(read_secrets))
            held = "the old one is accepted too" if len(secrets) > 1 else "no other is accepted"
            log.info("reloaded the cluster secret, and %s", held)
        if tls:
            async with _kept_on_failure("certificate"):
                await tls.reload(membership)
                log.info("reloaded the certificate, which lasts until %s", f"{tls.expiry():%F %T}Z")


@contextlib.asynccontextmanager
async def _kept_on_failure(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_RELOAD_SECONDS):
            yield
    except TimeoutError:
        log.error("kept the %s in use: reloading took over %g s", what, _RELOAD_SECONDS)
    except Exception as error:
        is_known = isinstance(error, FatalError | RaftcastError | OSError)
        log.error("kept the %s in use: %s", what, error, exc_info=not is_known)
