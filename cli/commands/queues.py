"""The commands that work on queues, and look after them. `send` and `ask` fill them."""

import dataclasses
import enum
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples, refuse_with, refuse_without
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.messages import body_of
from raftcast.cli.options import Command, IdempotencyKey, Json, Room
from raftcast.cli.output import as_json, iso_time, say, say_stderr, say_table
from raftcast.core import limits

if TYPE_CHECKING:
    from raftcast.client import QueueInfo, TaskInfo

_MOST_AT_ONCE = 100  # Each takes seven descriptors, and many systems allow a process 1,024.
_CELL_CHARS = 60


class State(enum.StrEnum):
    WAITING = "waiting"
    DELAYED = "delayed"
    CLAIMED = "claimed"
    DEAD = "dead"


@examples("work dev review -- ./review.sh", "work dev resize --raw --concurrency 4 -- ./resize.py")
@client_command
def work(
    cluster: Cluster,
    room: Room,
    queue: Annotated[str, typer.Argument(metavar="QUEUE", help="Such as review.")],
    command: Command,
    ttl: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a claim outlives this process.")
    ] = 60,
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, max=_MOST_AT_ONCE, help="How many to run at once.")
    ] = 1,
    retry_delay: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a task rests after a failure.")
    ] = 1,
    raw: Annotated[
        bool, typer.Option("--raw", help="The command reads and writes whole payloads, as JSON.")
    ] = False,
    json: Json = False,
) -> None:
    """Run a command for each task of a queue, until interrupted.

    The task is its standard input, and its standard output is the result. If it exits with an
    error, the task is tried again until it has no attempts left.
    """
    from raftcast.cli.running.child import require_program
    from raftcast.cli.running.signals import exit_if_interrupted, until_stopped
    from raftcast.cli.running.worker import Worker

    most = limits.MAX_DELAY_MS // 1000
    if not 0 <= retry_delay <= most:
        raise typer.BadParameter(f"it must be from 0 to {most:,}", param_hint="'--retry-delay'")
    require_program(command[0])
    worker = Worker(room, queue, command, ttl, retry_delay, raw, json)
    stopped_by = cluster.run(
        lambda client: until_stopped(worker.run(client, concurrency)), lambda: worker.has_started
    )
    exit_if_interrupted(stopped_by)


@examples("queue dev", "queue dev review --state claimed", "queue dev review --retry 17")
@client_command
def queue(
    cluster: Cluster,
    room: Room,
    queue: Annotated[
        str | None, typer.Argument(metavar="QUEUE", help="Also list this queue's dead tasks.")
    ] = None,
    state: Annotated[State | None, typer.Option(help="List these tasks, not the dead.")] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="The most tasks to list.")
    ] = limits.DEFAULT_LISTED,
    after: Annotated[int, typer.Option(metavar="SEQ", min=0, help="Only tasks after this.")] = 0,
    retry: Annotated[
        int | None, typer.Option(metavar="SEQ", min=1, help="Send this dead task again.")
    ] = None,
    discard: Annotated[
        int | None,
        typer.Option(metavar="SEQ", min=1, help="Remove this dead task, or your waiting one."),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Count a room's tasks, list a queue's, or deal with a dead one."""
    key = idempotency_key
    if queue is None:
        refuse_without("QUEUE", state=state, after=after, retry=retry, discard=discard)
        counts = cluster.run(lambda client: client.queues(room))
        if json:
            say(as_json([*map(dataclasses.asdict, counts)]))
        elif counts:
            _say_counts(counts)
        else:
            say_stderr(f"{room} has no tasks")
    elif retry:
        refuse_with("--retry", discard=discard, state=state, after=after)
        seq = cluster.run(lambda c: c.resend_task(room, queue, retry, idempotency_key=key))
        say(as_json({"seq": seq}) if json else f"{room} #{retry} was sent again, as #{seq}")
    elif discard:
        refuse_with("--discard", state=state, after=after)
        cluster.run(lambda client: client.discard_task(room, queue, discard, idempotency_key=key))
        say(as_json({"discarded": discard}) if json else f"{room} #{discard} was discarded")
    else:
        _show_queue(cluster, room, queue, state or State.DEAD, after, limit, json)


def _show_queue(
    cluster: Cluster, room: str, queue: str, state: State, after: int, limit: int, json: bool
) -> None:
    from raftcast.client import AsyncClient, QueueInfo

    async def read(client: AsyncClient) -> tuple[QueueInfo, list["TaskInfo"]]:
        tasks = await client.list_tasks(
            room, queue, state=state.value, after_seq=after, limit=limit + 1
        )
        counts = (each for each in await client.queues(room) if each.name == queue)
        return next(counts, QueueInfo(queue, 0, 0, 0, 0)), tasks

    counts, found = cluster.run(read)
    tasks = found[:limit]
    if json:
        listed = [dataclasses.asdict(task) | {"time": iso_time(task.time)} for task in tasks]
        say(as_json(dataclasses.asdict(counts) | {"tasks": listed, "more": len(found) > limit}))
        return
    _say_counts([counts])
    if tasks:
        say("")
        heading = state.upper(), "SENDER", "ATTEMPTS", "WORKER", "TASK", "REASON"
        say_table([heading, *map(_task_row, tasks)])
    if len(found) > limit:
        say_stderr(f"there are more: add --after={tasks[-1].seq}")


def _say_counts(counts: list["QueueInfo"]) -> None:
    heading = "QUEUE", *(state.upper() for state in State)
    say_table([heading, *map(dataclasses.astuple, counts)])


def _task_row(task: "TaskInfo") -> tuple[object, ...]:
    body = body_of(task.payload)
    start = body if len(body) <= _CELL_CHARS else f"{body[: _CELL_CHARS - 3]}..."
    return task.seq, task.sender, task.attempts, task.worker or "-", start, task.reason or "-"
