"""The commands that send, read and acknowledge messages."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples, refuse_with, refuse_without
from raftcast.cli.connecting import TIMEOUT_SECONDS, Cluster, client_command, slow_client_command
from raftcast.cli.messages import body_of, message_fields, message_line, payload_of
from raftcast.cli.options import IdempotencyKey, Json, Room
from raftcast.cli.output import as_json, say, say_stderr, say_table, say_text, warn
from raftcast.core.errors import NotFound
from raftcast.core.names import quoted

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Receipt

Text = Annotated[str, typer.Argument(metavar="TEXT", help='Sent as {"text": TEXT}.')]
To = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only to this identity. Repeatable.")
]
RawText = Annotated[bool, typer.Option("--raw", help="TEXT is JSON, and the whole payload.")]
Queue = Annotated[
    str | None,
    typer.Option("--queue", metavar="QUEUE", help="Make it a task for one worker of this queue."),
]
MaxAttempts = Annotated[
    int | None,
    typer.Option(metavar="N", help="With --queue: it is dead after this many.", show_default="5"),
]
Seq = Annotated[int, typer.Argument(metavar="SEQ", help="The message's number in the room.")]


@examples(
    "send deploys 'shop is live' --mention bob",
    "send deploys psst --to bob",
    "send deploys 'go ahead' --reply-to 7 --once",
    "send dev 'review #41' --queue review --max-attempts 3",
)
@client_command
def send(
    cluster: Cluster,
    room: Room,
    text: Text,
    to: To = None,
    mention: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Highlight it for this identity. Repeatable."),
    ] = None,
    raw: RawText = False,
    online_only: Annotated[
        bool, typer.Option("--online-only", help="Do not keep it for those who are away.")
    ] = False,
    reply_to: Annotated[
        int | None,
        typer.Option(
            metavar="SEQ", min=1, help="Answer that message: if it was direct, only to its sender."
        ),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Unless you have answered it with --once before.")
    ] = False,
    new_trace: Annotated[
        bool, typer.Option("--new-trace", help="Start the loop guards afresh for this answer.")
    ] = False,
    queue: Queue = None,
    max_attempts: MaxAttempts = None,
    delay: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="With --queue: no worker gets it for this long."),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Send a message to a room, or a task to a queue. Exits with 1 if it reaches nobody."""
    if queue is None:
        refuse_without("--queue", max_attempts=max_attempts is not None, delay=delay is not None)
    else:
        refuse_with("--queue", to=to, online_only=online_only, reply_to=reply_to)
    if reply_to is None:
        refuse_without("--reply-to", once=once, new_trace=new_trace)
    payload = payload_of(text, raw)

    async def deliver(client: "AsyncClient") -> "Receipt":
        route: dict[str, Any] = {"to": to or None}
        if reply_to:
            route = await _route_of_reply(client, room, reply_to, to, new_trace)
        return await client.send(
            room,
            payload,
            mentions=mention or (),
            delivery_mode="online_only" if online_only else "store_if_offline",
            queue=queue,
            max_attempts=max_attempts,
            delay=delay or 0,
            reply_to=reply_to,
            once=once,
            idempotency_key=idempotency_key,
            **route,
        )

    receipt = cluster.run(deliver)
    if json:
        unreached = {"unreached": receipt.unreached} if receipt.unreached else {}
        say(as_json({"status": receipt.status, "seq": receipt.seq} | unreached))
    elif receipt.seq:
        say(f"{room} #{receipt.seq} {receipt.status}")
        if receipt.unreached:
            warn(f"mentioned, but not among its recipients: {', '.join(receipt.unreached)}")
    elif receipt.status == "no_recipients":
        why = "nobody else is named" if to else f"nobody else has joined {room}"
        say_stderr(f"{receipt.status}: {why}, and a sender never gets its own message")
    else:
        say_stderr(f"{receipt.status}: it was stopped as a loop; if it is none, add --new-trace")
    if not receipt.seq:
        raise typer.Exit(1)


async def _route_of_reply(
    client: "AsyncClient", room: str, seq: int, to: list[str] | None, new_trace: bool
) -> dict[str, Any]:
    """As `Message.reply` would send it, unless recipients are given."""
    found = await client.messages(room, after_seq=seq - 1, limit=1)
    if not found or (question := found[0]).seq != seq:
        if to:
            return {"to": to}
        # It may have been private, so its answer must not go to the room.
        raise NotFound(
            f"{quoted(room)} has no stored message {seq} that this token may see; "
            "to answer it all the same, name its sender with --to"
        )
    trace = {} if new_trace else {"hop": question.hop, "trace_id": question.trace_id}
    return {"to": to or (None if question.to is None else [question.sender])} | trace


@examples("ask dev 'May I merge?' --to bob --timeout 600", "ask dev 'review #41' --queue review")
@slow_client_command
def ask(
    cluster: Cluster,
    room: Room,
    text: Text,
    to: To = None,
    raw: RawText = False,
    queue: Queue = None,
    max_attempts: MaxAttempts = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Send a question or a task, and print its answer. Exits with 1 if none comes in --timeout.

    With neither --to nor --queue it joins the room, and asks everyone there.
    """
    if queue is None:
        refuse_without("--queue", max_attempts=max_attempts is not None)
    else:
        refuse_with("--queue", to=to)
    payload, reaching = payload_of(text, raw), min(cluster.timeout, TIMEOUT_SECONDS)
    answer = dataclasses.replace(cluster, timeout=reaching).run(
        lambda client: client.ask(
            room,
            payload,
            to=to or None,
            queue=queue,
            max_attempts=max_attempts,
            idempotency_key=idempotency_key,
            timeout=cluster.timeout,
        )
    )
    if json:
        say(as_json(message_fields(answer)))
    else:
        say_text(*(as_json(answer.payload) if raw else body_of(answer.payload)).split("\n"))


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
                say(as_json(message_fields(message)) if json else message_line(message))
        say_stderr(f"this identity has left {room}")

    cluster.run(follow, wants_warnings=lambda: listening)


@examples("messages deploys", "messages deploys --after 0 --limit 500", "messages dev --waiting")
@client_command
def messages(
    cluster: Cluster,
    room: Room,
    after: Annotated[
        int | None, typer.Option(metavar="SEQ", min=0, help="The first after this, not the newest.")
    ] = None,
    waiting: Annotated[
        bool, typer.Option("--waiting", help="The first that you have yet to acknowledge.")
    ] = False,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="The most to print.")
    ] = 100,
    json: Json = False,
) -> None:
    """Print stored messages in order, without joining or acknowledging."""
    newest = after is None and not waiting
    found = cluster.run(  # One more shows whether there are more.
        lambda client: client.messages(
            room, after_seq=after or 0, limit=limit + 1, newest=newest, waiting=waiting
        )
    )
    shown = found[-limit:] if newest else found[:limit]
    say(*([as_json([*map(message_fields, shown)])] if json else map(message_line, shown)))
    if len(found) > limit:
        say_stderr(f"there are more: add --after={0 if newest else shown[-1].seq}")
    elif not found and not json:
        say_stderr(f"{room} has no such message that this token may see")


@examples("ack deploys 7", "ack deploys 7 --only")
@client_command
def ack(
    cluster: Cluster,
    room: Room,
    seq: Seq,
    only: Annotated[bool, typer.Option("--only", help="Leave the earlier ones waiting.")] = False,
) -> None:
    """Acknowledge a message and all before it, so that they do not come again."""
    cluster.run(lambda client: client.ack(room, seq, only=only))
    say(f"{room} {'' if only else 'up to '}#{seq} acknowledged")


@examples("read-by deploys 7")
@client_command
def read_by(cluster: Cluster, room: Room, seq: Seq, json: Json = False) -> None:
    """List a message's recipients, and which have acknowledged it."""
    readers = cluster.run(lambda client: client.read_by(room, seq))
    if json:
        say(as_json(readers))
    elif readers:
        rows = [(name, "read" if has_read else "unread") for name, has_read in readers.items()]
        say_table(rows, has_heading=False)
    else:
        say_stderr(f"no member of {room} was sent #{seq}")
