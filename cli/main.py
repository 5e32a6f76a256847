"""The command's entry point. Whatever a user can get wrong ends in one line, not a traceback."""

import os
import sys
from collections.abc import Callable

import typer

from raftcast.cli import admin, demo, dev, documents, serve
from raftcast.cli.output import complain
from raftcast.core.errors import FatalError, RaftcastError

app = typer.Typer(
    help="Push changes to the programs that need them, and keep doing so when a machine dies.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Run": [demo.demo, dev.dev, serve.serve],
    "Documents": [
        documents.publish,
        documents.get,
        documents.watch,
        documents.history,
        documents.rollback,
    ],
    "Cluster": [admin.status, admin.settings],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    # gRPC reads these when it is imported, which the commands put off until they need it.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="raftcast", standalone_mode=False))
    except typer.TyperException as error:
        complain(f"error: {error.format_message()}")
        sys.exit(error.exit_code)
    except RaftcastError as error:
        complain(f"error: {error} [{error.code}]")
    except (FatalError, OSError) as error:
        complain(f"error: {error}")
    sys.exit(1)
