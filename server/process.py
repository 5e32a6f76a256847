"""Runs a node as a process: real time, real sockets, a real disk and signals."""

import asyncio
import contextlib
import dataclasses
import gc
import logging
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import apsw
import uvloop
from aiohttp import web

from raftcast.cluster.peers.tcp import TcpNetwork
from raftcast.cluster.replica import Environment
from raftcast.cluster.storage.disk import ThreadedDisk
from raftcast.cluster.tuning import Tuning
from raftcast.core import limits
from raftcast.core.acceptor import Acceptor
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError, LimitExceeded
from raftcast.delivery.accounts import GRPC_SOCKETS, HTTP_SOCKETS
from raftcast.server.grpc.serving import serve_grpc
from raftcast.server.http.app import is_worth_logging, make_app
from raftcast.server.listening import (
    drop_stalled_clients,
    listen,
    raise_file_limit,
    sockets_allowed,
)
from raftcast.server.node import Node, NodeSettings
from raftcast.server.reloading import reload_on_hangup
from raftcast.server.tls import Tls, TlsFiles
from raftcast.server.workers import WorkerProcesses

log = logging.getLogger(__name__)

_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_EXIT_SECONDS = 4.0
_READINESS_PERIOD_SECONDS = 0.1
# At Python's 700, a fan-out's short-lived objects outlive collections and bring on full ones.
_GC_ALLOCATIONS = 20_000


@dataclass(frozen=True)
class ProcessSettings:
    node: NodeSettings
    raft: Address
    grpc: Address
    http: Address
    data_dir: Path
    cluster_secrets: Sequence[bytes] = field(repr=False)
    reread_cluster_secrets: Callable[[], Sequence[bytes]]
    tls: TlsFiles | None
    stop_with_stdin: bool


class _Runtime:
    """The node's clock, and the guard that ends the process when the replicated log fails."""

    def __init__(self, data_dir: Path) -> None:
        self._loop, self._data_dir = asyncio.get_running_loop(), data_dir

    now = staticmethod(time.monotonic)

    def unix_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        if seconds:
            self._loop.call_later(seconds, self.guard, callback)
        else:
            self._loop.call_soon(self.guard, callback)

    def call_from_thread(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.guard, callback)

    def guard(self, callback: Callable[[], None]) -> None:
        try:
            callback()
        except Exception as error:
            known = self.explain(error)
            log.critical("stopping: %s", known or "an internal error", exc_info=not known)
            # Memory no longer matches the disk, so not one more message or reply may leave.
            os._exit(1)

    def explain(self, error: Exception) -> FatalError | None:
        if isinstance(error, OSError | apsw.Error):
            return FatalError(f"storage error in {self._data_dir}: {error}")
        return error if isinstance(error, FatalError) else None


def run_node(settings: ProcessSettings) -> None:
    """Serve until SIGINT, SIGTERM or removal. Raises FatalError if the node cannot start."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # Every later thread inherits this.
    raise_file_limit()
    # A busy loop would keep the journal's thread waiting 5 ms after each system call.
    sys.setswitchinterval(0.001)
    try:
        uvloop.run(_serve(settings))
    except* FatalError as group:
        raise group.exceptions[0] from None


async def _serve(settings: ProcessSettings) -> None:
    stop, hangup = _signal_events(settings.stop_with_stdin)
    if tls := _load_tls(settings):
        await tls.check_grpc()
    peer_tls, http_tls = (tls.peers, tls.http) if tls else (lambda: None, lambda: None)
    grpc_tls = tls.grpc if tls else None
    peer_listener, http_listener = listen("peers", settings.raft), listen("HTTP", settings.http)
    listen("gRPC", settings.grpc).close()  # gRPC binds for itself, and does not say why it cannot.

    runtime, sockets = _Runtime(settings.data_dir), sockets_allowed()
    network = TcpNetwork(settings.node.id, settings.cluster_secrets, runtime.guard, peer_tls)
    try:
        disk = ThreadedDisk(settings.data_dir, runtime.call_from_thread)
        workers = WorkerProcesses(runtime, runtime.call_from_thread)
        environment = Environment(runtime, network, disk, random.Random(), Tuning(), workers)
        node = Node(dataclasses.replace(settings.node, ceilings=sockets), environment)
    except Exception as error:
        raise runtime.explain(error) or error from None

    def on_removed() -> None:
        log.warning("%s", node.replica.membership.identity.explain_removal())
        stop.set()

    node.on_removed = on_removed
    if tls:
        tls.check_peers(node.replica.membership)
        node.metrics.show_certificate_expiry(tls.expiry)
        log.info("TLS is on, and the certificate lasts until %s", f"{tls.expiry():%F %T}Z")
    log.info("peers on %s, gRPC on %s, HTTP on %s", settings.raft, settings.grpc, settings.http)

    logging.getLogger("aiohttp.server").addFilter(is_worth_logging)
    full = LimitExceeded(f"a node is limited to {sockets[HTTP_SOCKETS]:,} {HTTP_SOCKETS}")
    acceptor = Acceptor(
        lambda: sockets_allowed()[HTTP_SOCKETS],
        lambda: node.hub.accounts.note_refusal("", HTTP_SOCKETS, full),
    )
    http = web.AppRunner(make_app(node, acceptor), access_log=None, shutdown_timeout=1)
    await http.setup()
    assert http.server
    drop_stalled_clients(http_listener, limits.STALLED_HTTP_SECONDS)
    gc.freeze()  # Spares every later collection a walk over the imported modules.
    gc.set_threshold(_GC_ALLOCATIONS)
    try:
        async with asyncio.TaskGroup() as tasks:
            servers = [
                tasks.create_task(network.run(node.replica, peer_listener)),
                tasks.create_task(serve_grpc(node, settings.grpc, grpc_tls, sockets[GRPC_SOCKETS])),
                tasks.create_task(acceptor.run(http_listener, http.server, http_tls)),
                tasks.create_task(_log_readiness(node)),
                tasks.create_task(
                    reload_on_hangup(
                        hangup,
                        tls,
                        network,
                        node.replica.membership,
                        settings.reread_cluster_secrets,
                    )
                ),
            ]
            await stop.wait()
            log.info("stopping")
            has_left = asyncio.Event()
            runtime.guard(lambda: node.stop(has_left.set))
            await has_left.wait()
            for server in servers:
                server.cancel()
    finally:
        await http.cleanup()


def _load_tls(settings: ProcessSettings) -> Tls | None:
    if not settings.tls:
        listeners = settings.grpc, settings.http, settings.raft
        if exposed := ", ".join(str(each) for each in listeners if not each.is_loopback):
            log.warning("listening on %s without TLS: tokens and data travel in clear", exposed)
        return None
    node = settings.node
    advertised = {Address.parse(each).host for each in (node.advertised_grpc, node.advertised_http)}
    host = Address.parse(node.peer_addresses[node.id]).host
    return Tls(settings.tls, host, advertised)


async def _log_readiness(node: Node) -> None:
    logged: str | None = ""
    while not node.replica.is_leaving:
        if (reason := node.why_not_ready()) != logged:
            if logged := reason:
                log.warning("not ready: %s", reason)
            else:
                log.info("ready")
        await asyncio.sleep(_READINESS_PERIOD_SECONDS)


def _signal_events(with_stdin: bool) -> tuple[asyncio.Event, asyncio.Event]:
    """One for a signal to stop, and one for SIGHUP."""
    loop, stop, hangup = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def report(event: asyncio.Event) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(event.set)

    def await_signal() -> None:
        """On a thread, so that neither a hung disk nor a busy loop can delay the exit."""
        while signal.sigwait(_SIGNALS) == signal.SIGHUP:
            report(hangup)
        report(stop)
        time.sleep(_EXIT_SECONDS)
        os._exit(0)

    def on_stdin_closed() -> None:
        loop.remove_reader(sys.stdin.fileno())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=await_signal, name="signals", daemon=True).start()
    if with_stdin:
        loop.add_reader(sys.stdin.fileno(), on_stdin_closed)
    return stop, hangup
