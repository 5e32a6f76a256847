"""What every client command takes, and the client made from it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from raftcast.cli.layout import DEFAULT_BASE_PORT, DEFAULT_NODES, local_nodes
from raftcast.cli.output import warn
from raftcast.cli.secret_files import read_secret
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted

if TYPE_CHECKING:
    from raftcast.client import AsyncClient

T = TypeVar("T")

DEV_ENDPOINTS = ",".join(str(node.grpc) for node in local_nodes(DEFAULT_NODES, DEFAULT_BASE_PORT))
# Long enough for an election, and short enough for a person who forgot to start the cluster.
TIMEOUT_SECONDS = 5.0
TOKEN_VARIABLE = "RAFTCAST_TOKEN"

Endpoints = Annotated[
    str,
    typer.Option(
        envvar="RAFTCAST_ENDPOINTS",
        metavar="HOST:PORT,...",
        help="Nodes to try, in order.",
        show_default="the dev cluster",
    ),
]
Token = Annotated[
    str | None,
    typer.Option(envvar=TOKEN_VARIABLE, help="Your token or, without authentication, your name."),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long to try for.")]
IdempotencyKey = Annotated[
    str | None, typer.Option(help="Running it again with this key, within 10 minutes, is safe.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Document = Annotated[str, typer.Argument(metavar="PROJECT/BRANCH", help="Such as shop/prod.")]
Epoch = Annotated[
    str | None, typer.Option(help="The epoch that the version number given belongs to.")
]
Prefix = Annotated[str, typer.Option(help="Only keys that start with this.")]
Flat = Annotated[bool, typer.Option("--flat", help="Write dotted keys as they are, not nested.")]


def parse_document(document: str) -> tuple[str, str]:
    project, slash, branch = document.partition("/")
    if not slash:
        raise ValidationError(f"{quoted(document)} is not a document: write PROJECT/BRANCH")
    return project, branch


def client_token(given: str | None) -> str:
    return read_secret(TOKEN_VARIABLE) if given is None else given


def with_client(
    endpoints: str,
    token: str | None,
    timeout: float,
    work: Callable[["AsyncClient"], Awaitable[T]],
    wants_warnings: Callable[[], bool] = lambda: False,
) -> T:
    import asyncio

    from raftcast.client import AsyncClient, RaftcastError

    secret = client_token(token)

    def report(error: RaftcastError) -> None:
        if wants_warnings():
            warn(str(error))

    async def run() -> T:
        async with AsyncClient(endpoints, token=secret, timeout=timeout, on_error=report) as client:
            return await work(client)

    return asyncio.run(run())
