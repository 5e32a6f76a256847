"""The command that lists documents and rooms."""

import dataclasses
import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    Json,
)
from raftcast.cli.output import as_json, say, say_stderr, say_table
from raftcast.core import limits

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, DocumentInfo, RoomInfo


@examples("list", "list shop/ --documents --limit 20 --after shop/prod")
@client_command
def list_(
    cluster: Cluster,
    prefix: Annotated[
        str, typer.Argument(metavar="PREFIX", help="Only names that start with this.")
    ] = "",
    only_documents: Annotated[bool, typer.Option("--documents", help="List no rooms.")] = False,
    only_rooms: Annotated[bool, typer.Option("--rooms", help="List no documents.")] = False,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="The most to list of each kind.")
    ] = limits.DEFAULT_LISTED,
    after: Annotated[str, typer.Option(metavar="NAME", help="Only names after this one.")] = "",
    json: Json = False,
) -> None:
    """List the documents and rooms that your token may see."""

    async def read(client: "AsyncClient") -> tuple[list["DocumentInfo"], list["RoomInfo"]]:
        documents, rooms = [], []
        if only_documents or not only_rooms:  # One extra item shows whether there are more.
            documents = await client.list_documents(prefix, after=after, limit=limit + 1)
        if only_rooms or not only_documents:
            rooms = await client.list_rooms(prefix, after=after, limit=limit + 1)
        return documents, rooms

    documents, rooms = cluster.run(read)
    tables: dict[str, list[tuple[object, ...]]] = {
        "documents": [("DOCUMENT", "VERSION", "KEYS", "BYTES")],
        "rooms": [("ROOM", "LAST SEQ", "MEMBERS")],
    }
    for each in documents[:limit]:
        name = f"{each.project}/{each.branch}"
        tables["documents"].append((name, each.version, each.key_count, each.size_bytes))
    tables["rooms"] += [(room.name, room.last_seq, room.member_count) for room in rooms[:limit]]
    kinds: dict[str, list[Any]] = {"documents": documents, "rooms": rooms}
    if json:
        listed = {kind: list(map(dataclasses.asdict, kinds[kind][:limit])) for kind in kinds}
        say(as_json(listed | {"more": max(len(documents), len(rooms)) > limit}))
        return
    if not documents and not rooms:
        narrowed = " with such a name" if prefix or after else ""
        say_stderr(f"there is nothing{narrowed} that this token may see")
    for number, kind in enumerate(kind for kind in kinds if kinds[kind]):
        if number:
            say("")
        say_table(tables[kind])
        if len(kinds[kind]) > limit:
            say_stderr(
                f"there are more: add --{kind} --after={shlex.quote(str(tables[kind][-1][0]))}"
            )
