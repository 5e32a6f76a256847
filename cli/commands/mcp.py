"""The command that serves MCP."""

import functools
import importlib.util
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.core.errors import FatalError
from raftcast.core.names import check_name

# A model cannot tell an election from an outage, so a call outlasts one with time to spare.
_patient_command = functools.partial(client_command, timeout=10.0)


@examples("mcp --token alice --room dev", "mcp --channel")
@_patient_command
def mcp(
    cluster: Cluster,
    room: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Join this room. Repeatable.")
    ] = None,
    channel: Annotated[
        bool, typer.Option("--channel", help="Also push each message to the host.")
    ] = False,
    ttl: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=2, max=86_400, help="How long locks and claims outlive a crash."
        ),
    ] = 30,
) -> None:
    """Give a model rooms, tasks, locks and documents, as an MCP server on standard input."""
    if not importlib.util.find_spec("mcp"):
        raise FatalError("this command needs the mcp package: pip install 'raftcast[mcp]'")
    for name in room or ():
        check_name("room", name)

    import asyncio

    from raftcast.cli.mcp.server import serve

    asyncio.run(serve(cluster, room or [], channel, ttl))
