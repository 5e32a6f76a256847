"""The options that every client command shares, and the client made from them."""

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, ParamSpec, TypeVar

import typer

from raftcast.cli.layout import DEFAULT_BASE_PORT, DEFAULT_NODES, local_nodes
from raftcast.cli.output import warn
from raftcast.cli.secret_files import read_secret
from raftcast.core.errors import RaftcastError, Unavailable

if TYPE_CHECKING:
    from raftcast.client import AsyncClient

P = ParamSpec("P")
T = TypeVar("T")

_DEV_ENDPOINTS = ",".join(str(node.grpc) for node in local_nodes(DEFAULT_NODES, DEFAULT_BASE_PORT))
# Long enough for an election, and short enough for a person who forgot to start the cluster.
TIMEOUT_SECONDS = 5.0
_TOKEN_VARIABLE = "RAFTCAST_TOKEN"


@dataclass(frozen=True)
class Cluster:
    endpoints: Annotated[
        str,
        typer.Option(
            envvar="RAFTCAST_ENDPOINTS",
            metavar="HOST:PORT,...",
            help="Nodes to try, in order. For the HTTP port, write ws:// or wss:// first.",
            show_default="the dev cluster",
        ),
    ] = _DEV_ENDPOINTS
    token: Annotated[
        str | None,
        typer.Option(
            envvar=_TOKEN_VARIABLE, help="Your token or, without authentication, your name."
        ),
    ] = None
    ca: Annotated[
        Path | None,
        typer.Option(
            "--ca", envvar="RAFTCAST_CA", metavar="FILE", help="Use TLS, and trust this authority."
        ),
    ] = None
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to try for.")] = (
        TIMEOUT_SECONDS
    )
    spread: Annotated[
        bool,
        typer.Option(
            "--spread",
            envvar="RAFTCAST_SPREAD",
            help="Use any node of the cluster, chosen at random.",
        ),
    ] = False

    def client(
        self,
        first: int = 0,
        wants_warnings: Callable[[], bool] = lambda: False,
        on_error: Callable[[RaftcastError], None] | None = None,
    ) -> "AsyncClient":
        """Make a client that tries endpoint number `first` first, modulo their count."""
        from raftcast.client import AsyncClient

        listed = self.endpoints.split(",")
        first %= len(listed)
        return AsyncClient(
            listed[first:] + listed[:first],
            token=self._secret,
            ca=self.ca,
            timeout=self.timeout,
            spread=self.spread,
            on_error=on_error or (lambda error: warn(str(error)) if wants_warnings() else None),
        )

    def run(
        self,
        work: Callable[["AsyncClient"], Awaitable[T]],
        wants_warnings: Callable[[], bool] = lambda: False,
    ) -> T:
        import asyncio

        async def with_client() -> T:
            async with self.client(wants_warnings=wants_warnings) as client:
                return await work(client)

        return asyncio.run(with_client())

    @functools.cached_property
    def _secret(self) -> str:
        return read_secret(_TOKEN_VARIABLE) if self.token is None else self.token


@contextlib.contextmanager
def holding_a_lease() -> Iterator[None]:
    """Suggest no idempotency key on a timeout: a repeat needs a lease of its own."""
    try:
        yield
    except Unavailable as error:
        error.idempotency_key = None
        raise


def client_command(
    command: Callable[Concatenate[Cluster, P], None], timeout: float = TIMEOUT_SECONDS
) -> Callable[..., None]:
    """Show Typer the fields of Cluster as options, in place of the command's first parameter."""
    _, *own = inspect.signature(command).parameters.values()
    shared = dict(inspect.signature(Cluster).parameters)
    shared["timeout"] = shared["timeout"].replace(default=timeout)

    @functools.wraps(command)
    def call(*positional: Any, **named: Any) -> None:
        cluster = Cluster(**{name: named.pop(name) for name in shared})
        command(cluster, *positional, **named)

    parameters = [*own, *shared.values()]
    call.__dict__["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


# For commands that wait for work on every document or every node, or for an answer.
slow_client_command = functools.partial(client_command, timeout=60.0)
