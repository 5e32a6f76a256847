"""The command that follows one document, or many."""

import re
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.changes import change_fields, content_fields, say_change, value_lines
from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.difference import File
from raftcast.cli.options import Epoch, Json, Prefix
from raftcast.cli.output import Style, as_json, say, say_stderr, warn
from raftcast.core.names import quoted, split_document

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, DocumentChange


@examples(
    "watch shop/prod",
    "watch shop/prod --after 0 --prefix db. --json",
    "watch --all svc/ --snapshot",
)
@client_command
def watch(
    cluster: Cluster,
    document: Annotated[
        str,
        typer.Argument(
            metavar="PROJECT/BRANCH", help="Such as shop/prod. With --all, a prefix such as svc/."
        ),
    ],
    all_: Annotated[
        bool, typer.Option("--all", help="Follow every document whose name has that prefix.")
    ] = False,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="With --all, first print each document's content.")
    ] = False,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="First replay the versions after this one. With --all, a cursor."
        ),
    ] = None,
    epoch: Epoch = None,
    prefix: Prefix = "",
    json: Json = False,
) -> None:
    """Print each new version until interrupted, moving to another node if need be."""
    if "*" in document or (document.endswith("/") and not all_):
        start = shlex.quote(document.partition("*")[0])
        warn(f"{quoted(document)} is no pattern; to follow many documents: watch --all {start}")
    if all_:
        refuse_with("--all", epoch=epoch, prefix=prefix)
        if snapshot:
            refuse_with("--snapshot", after=after)
        _watch_all(cluster, document, snapshot, after, json)
        return
    if snapshot:
        raise typer.BadParameter("it needs --all", param_hint="'--snapshot'")
    if after is not None and not re.fullmatch(r"[-+]?[0-9]{1,30}", after):
        raise typer.BadParameter(f"{quoted(after)} is not a version", param_hint="'--after'")
    _watch_one(cluster, document, None if after is None else int(after), epoch, prefix, json)


def _watch_one(
    cluster: Cluster, document: str, after: int | None, epoch: str | None, prefix: str, json: bool
) -> None:
    project, branch = split_document(document)
    watching = False

    async def follow(client: "AsyncClient") -> None:
        nonlocal watching
        async with client.watch(
            project, branch, after_version=after, epoch=epoch, prefix=prefix
        ) as changes:
            watching, before = True, None
            say_stderr(f"watching {document} after version {changes.version}")
            async for change in changes:
                if json:
                    say(as_json(change_fields(change)))
                else:
                    await say_change(client, document, change, before)
                before = change

    cluster.run(follow, wants_warnings=lambda: watching)


def _watch_all(
    cluster: Cluster, prefix: str, snapshot: bool, after: str | None, json: bool
) -> None:
    cursor: str | None = None  # After the last change that was printed.

    async def follow(client: "AsyncClient") -> None:
        nonlocal cursor
        async with client.watch_all(prefix, snapshot=snapshot, after=after) as changes:
            cursor = changes.cursor
            say_stderr(f"watching all of {quoted(prefix)} after cursor {cursor}")
            async for change in changes:
                following = changes.cursor
                await _say_document_change(client, change, following, json)
                cursor = following

    try:
        cluster.run(follow, wants_warnings=lambda: cursor is not None)
    except KeyboardInterrupt:
        if cursor:
            resume = ["raftcast", "watch", "--all", prefix, "--after", cursor]
            say_stderr(f"to resume: {shlex.join(resume)}")
        raise


async def _say_document_change(
    client: "AsyncClient", change: "DocumentChange", cursor: str, json: bool
) -> None:
    document = f"{change.project}/{change.branch}"
    if json:
        content = {"snapshot": True, "version": change.version, "changed": change.changed}
        fields = content | content_fields(change) if change.is_snapshot else change_fields(change)
        names = {"project": change.project, "branch": change.branch}
        say(as_json(names | fields | {"cursor": cursor}))
    elif change.is_snapshot:
        say(f"{document} version {change.version}  (snapshot)", style=Style.BOLD)
        say(*value_lines(change.changed))
        if file := File.of(change):
            say(f"  {file}")
    else:
        await say_change(client, document, change, is_named=True)
