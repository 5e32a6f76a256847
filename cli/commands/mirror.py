"""The command that keeps a file, or a folder of them, current."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import Flat, Prefix
from raftcast.cli.output import warn
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted, split_document
from raftcast.files.formats import Format, format_of

if TYPE_CHECKING:
    from raftcast.client import AsyncClient


@examples(
    "mirror shop/prod app.yaml --exec 'systemctl reload shop'",
    "mirror edge/nginx nginx.conf --check 'nginx -t -c \"$RAFTCAST_FILE\"'",
    "mirror --all svc/ config --once --keep-existing",
)
@client_command
def mirror(
    cluster: Cluster,
    document: Annotated[
        str,
        typer.Argument(
            metavar="PROJECT/BRANCH", help="Such as shop/prod. With --all, the start of names."
        ),
    ],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", readable=False, help="Replaced at each change. With --all, a folder."
        ),
    ],
    all_: Annotated[
        bool, typer.Option("--all", help="Write each document to FILE/PROJECT/BRANCH.FORMAT.")
    ] = False,
    check: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Must accept $RAFTCAST_FILE before that is swapped in."),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="CMD", help="Run by the shell after the file has changed."),
    ] = None,
    exec_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, help="How long either CMD may run.")
    ] = 60,
    once: Annotated[bool, typer.Option("--once", help="Write the file, and exit.")] = False,
    keep_existing: Annotated[
        bool,
        typer.Option(
            "--keep-existing", help="If the cluster is away, the file that is there will do."
        ),
    ] = False,
    format_: Annotated[
        Format | None, typer.Option("--format", help="If the file's name does not tell.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Write even a .env file as it was published.")
    ] = False,
    flat: Flat = False,
    prefix: Prefix = "",
) -> None:
    """Keep a file current, for a program that knows nothing of Raftcast."""
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until the mirror runs, and handles it.
    if exact and (flat or prefix):
        raise typer.BadParameter("--flat and --prefix exclude it", param_hint="'--exact'")
    if all_ and prefix:
        raise typer.BadParameter(
            "it selects keys of one document, not --all", param_hint="'--prefix'"
        )
    if (
        check is not None and not check.strip()
    ):  # As from an unset variable. It would pass anything.
        raise typer.BadParameter("the command is empty", param_hint="'--check'")
    if "*" in document:  # A name may hold one, so this is no error.
        start = quoted(document.partition("*")[0])
        warn(f"{quoted(document)} is no pattern; for many documents: mirror --all {start} FOLDER")
    if all_ and file.exists() and not file.is_dir():
        raise ValidationError(f"{file} is not a folder")
    if not all_ and not format_:
        try:
            format_ = format_of(file)
        except ValidationError:
            if flat or prefix:  # Otherwise the document's own file may do.
                raise

    from raftcast.cli.mirroring.content import Rendering
    from raftcast.cli.mirroring.file_mirror import FileMirror
    from raftcast.cli.mirroring.folder_mirror import FolderMirror
    from raftcast.cli.mirroring.hooks import Hook
    from raftcast.cli.mirroring.job import Options

    rendering = Rendering(format_, flat, exact)
    options = Options(
        Hook("the check", check, exec_timeout) if check else None,
        Hook("the command", command, exec_timeout) if command else None,
        once,
        keep_existing,
    )

    async def run(client: "AsyncClient") -> None:
        if all_:
            await FolderMirror(client, document, file, rendering, options).run()
        else:
            name = split_document(document)
            await FileMirror(client, name, prefix, file, rendering, options).run()

    cluster.run(run, lambda: not once)
