"""The commands that take and restore backups."""

import contextlib
import signal
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import STANDARD_STREAM
from raftcast.cli.output import say, say_stderr, warn
from raftcast.core.errors import ValidationError
from raftcast.core.limits import MIB


@examples("backup monday.backup", "backup - --stale | gzip > last.backup.gz")
@client_command
def backup(
    cluster: Cluster,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file to write, or - for standard output.")
    ],
    stale: Annotated[
        bool,
        typer.Option(
            "--stale", help="Take the most up-to-date node's copy, even without a quorum."
        ),
    ] = False,
) -> None:
    """Save all documents, rooms, tokens and settings, while the cluster runs."""
    from raftcast.cli.progress import byte_progress
    from raftcast.core.replacing import replacing

    is_piped = file == STANDARD_STREAM
    if is_piped and sys.stdout.isatty():
        raise ValidationError("a backup is not for a terminal: redirect it, and give `exec` a -T")
    _clean_up_when_terminated()
    target = contextlib.nullcontext(sys.stdout.buffer) if is_piped else replacing(file, 0o600)
    with target as opened, byte_progress("Backing up") as show:
        made = cluster.run(lambda client: client.backup(opened, stale=stale, on_progress=show))
        opened.flush()
    (say_stderr if is_piped else say)(
        f"backed up {made.size_bytes / MIB:,.1f} MiB from {made.node}: "
        f"cluster {made.epoch} up to entry {made.applied_index}"
    )


@examples("restore monday.backup --data-dir data/n1")
def restore(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The backup, or - for standard input.")
    ],
    data_dir: Annotated[
        Path,
        typer.Option(
            envvar="RAFTCAST_DATA_DIR",
            metavar="DIR",
            help="The node's folder. It must be empty or new.",
        ),
    ],
) -> None:
    """Prepare a node's folder from a backup. Do so for every node of the new cluster."""
    from raftcast.cli.progress import byte_progress
    from raftcast.cluster.storage.restore import restore

    _clean_up_when_terminated()
    source = sys.stdin.buffer if file == STANDARD_STREAM else file.open("rb")
    with source, byte_progress("Restoring") as show:
        header = restore(iter(partial(source.read, MIB), b""), data_dir, show)
    taken = f"{datetime.fromtimestamp(header.time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}Z"
    say(f"{data_dir} holds the backup of {taken}. Restore it for every node, then start them all.")
    warn(f"tokens revoked since {taken} work again, and those made since then do not")


def _clean_up_when_terminated() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
