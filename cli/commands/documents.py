"""The commands that read and watch documents."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    Document,
    Epoch,
    Flat,
    Json,
    Prefix,
)
from raftcast.cli.output import Style, as_json, say, say_file, say_stderr, warn
from raftcast.core import limits
from raftcast.core.names import not_found, split_document
from raftcast.files.formats import Format

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Change, Snapshot


@examples("get shop/prod", "get shop/prod --version 3 --format yaml > app.yaml")
@client_command
def get(
    cluster: Cluster,
    document: Document,
    version: Annotated[int | None, typer.Option(metavar="N", help="An older version.")] = None,
    stale: Annotated[
        bool, typer.Option("--stale", help="Take one node's copy, even without a quorum.")
    ] = False,
    format_: Annotated[
        Format | None, typer.Option("--format", help="Print only its content, as a config file.")
    ] = None,
    flat: Flat = False,
    json: Json = False,
) -> None:
    """Print a document."""
    if (json and format_) or (flat and not format_):
        raise typer.BadParameter("--flat needs it, and --json excludes it", param_hint="'--format'")
    project, branch = split_document(document)
    snapshot = cluster.run(
        lambda client: client.get(project, branch, version=version, stale=stale),
    )
    if format_:
        from raftcast.files.writing import write_values

        if snapshot.removed or not snapshot.version:  # That must not become an empty config file.
            raise not_found(document, snapshot.version)
        say_file(write_values(snapshot.data, format_, flat, warn))
    elif json:
        fields = {"version": snapshot.version, "epoch": snapshot.epoch, "data": snapshot.data}
        say(as_json(fields | _removed(snapshot)))
    else:
        note = (
            " (deleted)" if snapshot.removed else "" if snapshot.version else " (nothing published)"
        )
        say(f"{document} version {snapshot.version}{note}", style=Style.BOLD)
        say(*_value_lines(snapshot.data))


@examples("history shop/prod --limit 5")
@client_command
def history(
    cluster: Cluster,
    document: Document,
    limit: Annotated[
        int, typer.Option(metavar="N", help="The most versions to list.")
    ] = limits.DEFAULT_HISTORY_VERSIONS,
    before: Annotated[int | None, typer.Option(metavar="N", help="Only older versions.")] = None,
    json: Json = False,
) -> None:
    """List a document's versions, newest first."""
    project, branch = split_document(document)
    changes = cluster.run(
        lambda client: client.history(project, branch, limit=limit, before_version=before),
    )
    if json:
        say(as_json([_change_fields(change) for change in changes]))
    elif not changes:
        say_stderr(f"{document} has no such versions")
    else:
        for change in changes:
            _say_change(change)


@examples("watch shop/prod", "watch shop/prod --after 0 --prefix db. --json")
@client_command
def watch(
    cluster: Cluster,
    document: Document,
    after: Annotated[
        int | None, typer.Option(metavar="N", help="First replay the versions after this one.")
    ] = None,
    epoch: Epoch = None,
    prefix: Prefix = "",
    json: Json = False,
) -> None:
    """Print each new version until interrupted, moving to another node if need be."""
    project, branch = split_document(document)
    watching = False

    async def follow(client: "AsyncClient") -> None:
        nonlocal watching
        async with client.watch(
            project, branch, after_version=after, epoch=epoch, prefix=prefix
        ) as changes:
            watching = True
            say_stderr(f"watching {document} after version {changes.version}")
            async for change in changes:
                if json:
                    say(as_json(_change_fields(change)))
                else:
                    _say_change(change)

    cluster.run(follow, wants_warnings=lambda: watching)


def _value_lines(values: dict[str, Any]) -> list[str]:
    return [f"  {key} = {as_json(value)}" for key, value in values.items()]


def _say_change(change: "Change") -> None:
    heading = f"version {change.version}  {change.time:%Y-%m-%d %H:%M:%S}Z  {change.author}"
    say(f"{heading}  {change.comment}".rstrip(), style=Style.BOLD)
    say(*_value_lines(change.changed))
    say(*(f"  {key} deleted" for key in change.deleted), style=Style.RED)
    if change.removed:
        say("  the document was deleted", style=Style.RED)


def _removed(version: "Change | Snapshot") -> dict[str, Any]:
    return {"removed": True} if version.removed else {}


def _change_fields(change: "Change") -> dict[str, Any]:
    return {
        "version": change.version,
        "changed": change.changed,
        "deleted": change.deleted,
        "author": change.author,
        "time": change.time.isoformat(timespec="milliseconds"),
        "comment": change.comment,
    } | _removed(change)
