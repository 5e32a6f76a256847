"""The command's entry point. Whatever a user can get wrong ends in one line, not a traceback."""

import os
import sys
from collections.abc import Callable

import typer

from raftcast.cli import admin, bench, demo, dev, documents, rooms, serve, tokens
from raftcast.cli.output import complain
from raftcast.core.errors import FatalError, RaftcastError, Unavailable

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
    "Rooms": [rooms.send, rooms.listen, rooms.who],
    "Cluster": [admin.status, admin.settings, bench.bench],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(tokens.app, name="token", rich_help_panel="Cluster")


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
        key = error.idempotency_key if isinstance(error, Unavailable) else None
        advice = f"; it may have happened, so retry with --idempotency-key={key}" if key else ""
        complain(f"error: {error}{advice} [{error.code}]")
    except (FatalError, OSError) as error:
        complain(f"error: {error}")
    sys.exit(1)
