"""The command that keeps a file current."""

from pathlib import Path
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    Document,
    Flat,
    Prefix,
)
from raftcast.core.names import split_document
from raftcast.files.formats import Format, format_of


@examples("mirror shop/prod app.yaml --exec 'systemctl reload shop'")
@client_command
def mirror(
    cluster: Cluster,
    document: Document,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Replaced at each change.")],
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="CMD", help="Run by the shell after the file has changed."),
    ] = None,
    exec_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, help="How long CMD may run.")
    ] = 60,
    once: Annotated[bool, typer.Option("--once", help="Write the file, and exit.")] = False,
    format_: Annotated[
        Format | None, typer.Option("--format", help="If the file's name does not tell.")
    ] = None,
    flat: Flat = False,
    prefix: Prefix = "",
) -> None:
    """Keep a file current, for a program that knows nothing of Raftcast."""
    from raftcast.cli.file_mirror import FileMirror, Hook

    hook = Hook(command, exec_timeout) if command else None
    job = FileMirror(split_document(document), prefix, file, format_ or format_of(file), flat, hook)
    cluster.run(lambda client: job.run(client, once), lambda: not once)
