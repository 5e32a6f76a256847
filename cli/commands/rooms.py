"""The commands that send to and listen in rooms."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    IdempotencyKey,
    Json,
)
from raftcast.cli.output import as_json, say, say_stderr, say_table
from raftcast.core.values import parse_value

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Message

Room = Annotated[str, typer.Argument(metavar="ROOM", help="The room's name, such as deploys.")]


@examples("send deploys 'shop is live' --mention bob", "send deploys psst --to bob")
@client_command
def send(
    cluster: Cluster,
    room: Room,
    text: Annotated[str, typer.Argument(metavar="TEXT", help='Sent as {"text": TEXT}.')],
    to: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only to this identity. Repeatable.")
    ] = None,
    mention: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Highlight it for this identity. Repeatable."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="TEXT is JSON, and the whole payload.")
    ] = False,
    online_only: Annotated[
        bool, typer.Option("--online-only", help="Do not keep it for those who are away.")
    ] = False,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Send a message to a room. Exits with 1 if it reaches nobody."""
    payload = parse_value("TEXT", text) if raw else {"text": text}
    receipt = cluster.run(
        lambda client: client.send(
            room,
            payload,
            to=to or None,
            mentions=mention or (),
            delivery_mode="online_only" if online_only else "store_if_offline",
            idempotency_key=idempotency_key,
        ),
    )
    if json:
        say(as_json({"status": receipt.status, "seq": receipt.seq}))
    elif receipt.seq:
        say(f"{room} #{receipt.seq} {receipt.status}")
    else:
        why = "nobody else is named" if to else f"nobody else has joined {room}"
        say_stderr(f"{receipt.status}: {why}, and a sender never gets its own message")
    if not receipt.seq:
        raise typer.Exit(1)


@examples("listen deploys --ack", "listen --json")
@client_command
def listen(
    cluster: Cluster,
    room: Annotated[
        str | None, typer.Argument(metavar="ROOM", help="Joins it. Without: all of your rooms.")
    ] = None,
    ack: Annotated[
        bool, typer.Option("--ack", help="Acknowledge what is printed, so it is not redelivered.")
    ] = False,
    json: Json = False,
) -> None:
    """Print waiting messages, then new ones, until interrupted."""
    listening = False

    async def follow(client: "AsyncClient") -> None:
        nonlocal listening
        async with client.subscribe(room, auto_ack=ack) as messages:
            listening = True
            say_stderr(f"listening in {room or 'all of your rooms'}")
            async for message in messages:
                say(as_json(_message_fields(message)) if json else _message_line(message))
        say_stderr(f"this identity has left {room}")

    cluster.run(follow, wants_warnings=lambda: listening)


@examples("who deploys")
@client_command
def who(
    cluster: Cluster,
    room: Room,
    json: Json = False,
) -> None:
    """List a room's members, and which are online."""
    members = cluster.run(lambda client: client.who(room))
    if json:
        say(as_json([{"id": member.id, "online": member.online} for member in members]))
    elif members:
        say_table(
            [(member.id, "online" if member.online else "offline") for member in members],
            has_heading=False,
        )
    else:
        say_stderr(f"nobody has joined {room}")


def _message_line(message: "Message") -> str:
    payload = message.payload
    is_text = isinstance(payload, dict) and list(payload) == ["text"]
    body = payload["text"] if is_text and isinstance(payload["text"], str) else as_json(payload)
    audience = f" to {', '.join(message.to)}" if message.to else ""
    note = " (mentions you)" if message.mentioned else ""
    return f"{message.room} #{message.seq} {message.sender}{audience}{note}: {body}"


def _message_fields(message: "Message") -> dict[str, Any]:
    names = "room", "seq", "sender", "payload", "to", "mentions", "mentioned", "kind", "hop"
    fields = {name: getattr(message, name) for name in (*names, "message_id", "trace_id")}
    return fields | {"time": message.time.isoformat(timespec="milliseconds")}
