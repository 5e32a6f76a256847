"""The command's entry point. A user's error is printed as one line, not a traceback."""

import io
import os
import sys
from typing import Annotated

import typer

from raftcast.cli.command import add_commands, epilog
from raftcast.cli.commands import (
    admin,
    backups,
    bench,
    demo,
    dev,
    diff,
    documents,
    listing,
    locks,
    mcp,
    members,
    messaging,
    mirror,
    promote,
    publish_many,
    publishing,
    queues,
    redact,
    rooms,
    schemas,
    serve,
    tokens,
    watch,
)
from raftcast.cli.output import say, say_stderr
from raftcast.core.errors import NO_TOKEN, FatalError, RaftcastError, Unavailable

_UNIX_ONLY = "serve", "dev", "demo", "lock", "work"  # They run a node, or guard a process group.

app = typer.Typer(
    help="Push changes to the programs that need them, and keep doing so when a machine dies.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Drawing help with rich takes longer than all the rest of a start.
)
add_commands(app, demo, dev, serve, publishing, publish_many, promote)
add_commands(app, documents, watch, mirror, diff, listing, redact)
add_commands(app, messaging, rooms, queues, locks, admin, backups, bench)
add_commands(app, mcp)
add_commands(member_app := typer.Typer(help=members.SUMMARY), members)
app.add_typer(member_app, name="member", epilog=epilog([members.ADD_EXAMPLE]))
add_commands(schema_app := typer.Typer(help=schemas.SUMMARY), schemas)
app.add_typer(schema_app, name="schema", epilog=epilog([schemas.SET_EXAMPLE]))
add_commands(token_app := typer.Typer(help=tokens.SUMMARY), tokens)
app.add_typer(token_app, name="token", epilog=epilog([tokens.CREATE_EXAMPLE]))


def _say_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        say(f"raftcast {metadata.version('raftcast')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_say_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    if sys.platform == "win32" and context.invoked_subcommand in _UNIX_ONLY:
        raise FatalError(f"`raftcast {context.invoked_subcommand}` needs Linux or macOS")


def main() -> None:
    # gRPC reads these when it is imported, which the commands put off until they need it.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="raftcast", standalone_mode=False))
    except typer.TyperException as error:
        message, words = error.format_message(), sys.argv[1:]
        if (
            message.startswith("No such option")
            and words[0] in ("lock", "work")
            and "--" not in words
        ):
            message += " (put -- before the command)"
        say_stderr(f"error: {message}")
        sys.exit(error.exit_code)
    except RaftcastError as error:
        key = error.idempotency_key if isinstance(error, Unavailable) else None
        advice = f"; it may have happened, so retry with --idempotency-key={key}" if key else ""
        if str(error) == NO_TOKEN:
            advice = ": give --token, or set RAFTCAST_TOKEN"
        say_stderr(f"error: {error}{advice} [{error.code}]")
    except OSError as error:
        say_stderr(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except FatalError as error:
        say_stderr(f"error: {error}")
    sys.exit(1)
