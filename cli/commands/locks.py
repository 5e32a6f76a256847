"""The commands that hold, list and break locks."""

import dataclasses
import math
import shlex
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command, holding_a_lease
from raftcast.cli.options import Command, IdempotencyKey, Json
from raftcast.cli.output import as_json, iso_time, say, say_stderr, say_table, short_time
from raftcast.core import limits

Name = Annotated[str, typer.Argument(metavar="NAME", help="The lock's, such as deploy/shop.")]


@examples(
    "lock deploy/shop -- ./deploy.sh v2",
    "lock nightly --wait 0 -- sh -c 'raftcast publish shop/prod a=1 --fence $RAFTCAST_FENCE'",
)
@client_command
def lock(
    cluster: Cluster,
    name: Name,
    command: Command,
    ttl: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the lock outlives this process.")
    ] = 10,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to wait for it. inf: for ever.")
    ] = 30,
) -> None:
    """Run a command while holding a lock, and exit with its code.

    The command gets $RAFTCAST_FENCE. It is ended, with its children, if the lock is lost.
    """
    from raftcast.cli.running.child import require_program
    from raftcast.cli.running.locked import inherited_descriptors, run_locked

    require_program(command[0])
    descriptors, patience = inherited_descriptors(), None if wait == math.inf else wait
    with holding_a_lease():
        code = cluster.run(lambda c: run_locked(c, name, ttl, patience, command, descriptors))
    raise typer.Exit(code)


@examples("locks", "locks deploy/")
@client_command
def locks(
    cluster: Cluster,
    prefix: Annotated[
        str, typer.Argument(metavar="PREFIX", help="Only names that start with this.")
    ] = "",
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="The most to list.")
    ] = limits.DEFAULT_LISTED,
    after: Annotated[str, typer.Option(metavar="NAME", help="Only names after this one.")] = "",
    json: Json = False,
) -> None:
    """List the locks that are held, and that your token may use."""
    found = cluster.run(lambda client: client.locks(prefix, after=after, limit=limit + 1))
    held = found[:limit]
    if json:
        say(as_json([dataclasses.asdict(each) | {"since": iso_time(each.since)} for each in held]))
    elif held:
        rows = [(e.name, e.holder, e.fence, short_time(e.since), e.waiters) for e in held]
        say_table([("LOCK", "HOLDER", "FENCE", "SINCE", "WAITERS"), *rows])
    else:
        say_stderr("no such lock is held" if prefix or after else "no lock is held")
    if len(found) > limit:
        say_stderr(f"there are more: add --after={shlex.quote(held[-1].name)}")


@examples("unlock deploy/shop --fence 41")
@client_command
def unlock(
    cluster: Cluster,
    name: Name,
    fence: Annotated[
        int | None, typer.Option(metavar="N", help="Only if the holder still has this fence.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """As an admin, take a lock from its holder. That hears of it only at its next renewal."""
    holder = cluster.run(
        lambda client: client.unlock(name, fence=fence, idempotency_key=idempotency_key)
    )
    say(as_json({"holder": holder}) if json else f"{name} was taken from {holder}")
