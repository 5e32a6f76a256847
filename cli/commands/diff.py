"""The command that compares versions and branches."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.difference import Content, Difference
from raftcast.cli.options import (
    Json,
)
from raftcast.cli.output import Style, as_json, say, say_stderr
from raftcast.core.errors import NotFound, ValidationError
from raftcast.core.names import split_document

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Snapshot

# A document, and a version of it. None: the newest.
_Side = tuple[str, int | None]


@examples("diff shop/prod", "diff shop/prod 3 5", "diff shop/staging shop/prod")
@client_command
def diff(
    cluster: Cluster,
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="PROJECT/BRANCH [N] [PROJECT/BRANCH] [N]",
            help="The old side, then the new. With a document alone: its last change.",
        ),
    ],
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if they differ.")
    ] = False,
    json: Json = False,
) -> None:
    """Compare two versions of a document, or two documents."""
    old_side, new_side = _parse_sides(arguments)

    async def read_both(client: "AsyncClient") -> tuple["Snapshot", "Snapshot"]:
        new = await _read(client, new_side)
        is_last_change = len(arguments) == 1
        return await _read(
            client, (new_side[0], new.version - 1) if is_last_change else old_side
        ), new

    old, new = cluster.run(read_both)
    difference = Difference(Content.of(old), Content.of(new))
    titles = f"{old_side[0]} version {old.version}", f"{new_side[0]} version {new.version}"
    if json:
        say(as_json({"old_version": old.version, "new_version": new.version} | difference.fields()))
    elif difference:
        say(f"--- {titles[0]}", f"+++ {titles[1]}", style=Style.BOLD)
        difference.show()
    else:
        say_stderr(f"{titles[0]} and {titles[1]} are the same")
    if difference and exit_code:
        raise typer.Exit(1)


def _parse_sides(arguments: list[str]) -> tuple[_Side, _Side]:
    split_document(document := arguments[0])
    match [int(each) if re.fullmatch(r"[0-9]{1,18}", each) else each for each in arguments[1:]]:
        case []:
            return (document, None), (document, None)
        case [int(old)]:
            return (document, old), (document, None)
        case [int(old), int(new)]:
            return (document, old), (document, new)
        case [str(other)]:
            return (document, None), (other, None)
        case [int(old), str(other)]:
            return (document, old), (other, None)
        case [str(other), int(new)]:
            return (document, None), (other, new)
        case [int(old), str(other), int(new)]:
            return (document, old), (other, new)
    raise ValidationError("give two sides, such as: shop/prod 3 5, or: shop/staging shop/prod")


async def _read(client: "AsyncClient", side: _Side) -> "Snapshot":
    document, version = side
    snapshot = await client.get(*split_document(document), version=version)
    if version is None and not snapshot.version:
        raise NotFound(f"nothing has been published to {document}")
    return snapshot
