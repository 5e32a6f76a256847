"""The commands about rooms and their members."""

import dataclasses
import enum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import IdempotencyKey, Json, Room
from raftcast.cli.output import as_json, iso_time, say, say_stderr, say_table, short_time

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Member, RoomSettings


class History(enum.StrEnum):
    SHARED = "shared"
    PRIVATE = "private"


@examples("join deploys")
@client_command
def join(cluster: Cluster, room: Room) -> None:
    """Become a member of a room, so that its broadcasts wait for you."""
    cluster.run(lambda client: client.join(room))
    say(f"joined {room}")


@examples("leave deploys")
@client_command
def leave(cluster: Cluster, room: Room, idempotency_key: IdempotencyKey = None) -> None:
    """Leave a room. Its waiting broadcasts are given up, and its direct messages kept."""
    cluster.run(lambda client: client.leave(room, idempotency_key=idempotency_key))
    say(f"left {room}")


@examples("room dev --history shared", "room dev --remove old-bot")
@client_command
def room(
    cluster: Cluster,
    room: Room,
    history: Annotated[
        History | None,
        typer.Option(help="shared: anyone with its grant may read the broadcasts from now on."),
    ] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="NAME", help="As an admin, make this member leave.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Show or change a room's settings, or remove a member."""
    key = idempotency_key
    if remove is not None:
        refuse_with("--remove", history=history)
        cluster.run(lambda client: client.remove_from_room(room, remove, idempotency_key=key))
        say(as_json({"removed": remove}) if json else f"removed {remove} from {room}")
        return

    async def configure(client: "AsyncClient") -> "RoomSettings":
        if history:
            await client.configure_room(room, history=history.value, idempotency_key=key)
        return await client.room_settings(room)

    settings = cluster.run(configure)
    if json:
        say(as_json(dataclasses.asdict(settings)))
    else:
        rows = [("history", settings.history), ("first member", settings.first_member or "-")]
        say_table(rows, has_heading=False)


@examples("who deploys", "who deploys --long")
@client_command
def who(
    cluster: Cluster,
    room: Room,
    long: Annotated[
        bool, typer.Option("--long", "-l", help="Add name, type, waiting count and last time seen.")
    ] = False,
    json: Json = False,
) -> None:
    """List a room's members, and which are online."""
    members = cluster.run(lambda client: client.who(room))
    if json:
        say(as_json([*map(_member_fields, members)]))
    elif not members:
        say_stderr(f"nobody has joined {room}")
    elif long:
        heading = "ID", "STATE", "NAME", "TYPE", "WAITING", "LAST SEEN"
        say_table([heading, *map(_member_row, members)])
    else:
        say_table([_member_row(member)[:2] for member in members], has_heading=False)


def _member_fields(member: "Member") -> dict[str, Any]:
    seen = iso_time(member.last_seen) if member.last_seen else None
    return dataclasses.asdict(member) | {"last_seen": seen}


def _member_row(member: "Member") -> tuple[object, ...]:
    state = "online" if member.online else "offline"
    seen = short_time(member.last_seen) if member.last_seen else "-"
    return member.id, state, member.name, member.agent_type or "-", member.waiting, seen
