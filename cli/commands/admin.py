"""The commands about the cluster itself."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    IdempotencyKey,
    Json,
)
from raftcast.cli.output import as_json, say, say_table
from raftcast.core import limits
from raftcast.core.errors import Unavailable, ValidationError
from raftcast.core.names import quoted

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, NodeStatus

_COLUMNS = ["NODE", "ROLE", "READY", "TERM", "APPLIED", "LAG", "GRPC", "FORMAT", "HIGHEST"]
_POLL_SECONDS = 0.2
_UNITS = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB, "GiB": limits.GIB}
_ASSIGNMENT = re.compile(rf"(?P<name>[^=]+)=(?P<number>[0-9]{{1,19}})(?P<unit>{'|'.join(_UNITS)})")


@examples("status --endpoints node1:7401,node2:7402", "status --wait 60")
@client_command
def status(
    cluster: Cluster,
    wait: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="Wait up to this long for all to be ready."),
    ] = 0,
    json: Json = False,
) -> None:
    """Show each node's role, lag and formats. Exits with 1 unless all are ready and in place."""
    nodes = cluster.run(lambda client: _nodes_once_healthy(client, time.monotonic() + wait))
    healthy = _is_healthy(nodes)
    if json:
        say(as_json({"healthy": healthy, "nodes": [dataclasses.asdict(node) for node in nodes]}))
    else:
        say_table([_COLUMNS, *map(_row, nodes)])
        if formats := _describe_formats(nodes):
            say(formats)
        for note in _describe_members(nodes):
            say(note)
        has_leader = any(node.role == "leader" for node in nodes)
        verdict = "healthy" if healthy else "degraded" if has_leader else "degraded, no leader"
        relays = [node for node in nodes if node.member == "relay"]
        voters = [node for node in nodes if node.member != "relay"]
        summary = f"{sum(map(_is_serving, voters))} of {len(voters)} nodes are ready and voting"
        if relays:
            summary += f", and {sum(map(_is_serving, relays))} of {len(relays)} relays are ready"
        say(f"{verdict}: {summary}")
    if not healthy:
        raise typer.Exit(1)


def _row(node: "NodeStatus") -> list[object]:
    figures = [node.term, node.applied_index, node.lag]
    shown = ["-"] * len(figures) if node.role == "unreachable" else figures
    formats = node.active_format or "-", node.highest_format or "-"
    ready = "yes" if node.ready else "no"
    return [node.id, node.role, ready, *shown, node.grpc_address or "-", *formats]


def _describe_formats(nodes: list["NodeStatus"]) -> str | None:
    """During an upgrade, name the nodes that still run an older release."""
    newest = max(node.highest_format for node in nodes)
    if old := [node.id for node in nodes if 0 < node.highest_format < newest]:
        return f"format {newest} becomes active when all nodes read it: upgrade {', '.join(old)}"
    if any(node.role != "unreachable" and not node.highest_format for node in nodes):
        return "a node of format 1 answered, which knows no other's: name every node in --endpoints"
    return None


def _describe_members(nodes: list["NodeStatus"]) -> Iterator[str]:
    """What an unfinished change needs, which the table does not show."""
    if any(node.role == "forming" for node in nodes):
        yield "the first start needs every node in --peers"
    for node in nodes:
        if node.member == "learner" and node.role == "unreachable":
            yield (
                f"{node.id} has no vote, and does not answer at {node.peer_address}: start it, or "
                "move or remove it with `raftcast member`"
            )
        elif node.member and node.role in ("learner", "recovering"):
            yield (
                f"{node.id} votes once it has caught up and answers at {node.peer_address}: if "
                f"that is wrong, run `raftcast member move {node.id} HOST:PORT`"
            )
    voters = sum(node.member in ("voter", "learner") for node in nodes)
    if voters and voters % 2 == 0:
        yield f"{voters} voters survive no more failures than {voters - 1}: add or remove one"


def _is_serving(node: "NodeStatus") -> bool:
    return node.ready and node.role in ("leader", "follower", "relay")


def _is_healthy(nodes: list["NodeStatus"]) -> bool:
    return all(map(_is_serving, nodes)) and any(node.role == "leader" for node in nodes)


async def _nodes_once_healthy(client: "AsyncClient", deadline: float) -> list["NodeStatus"]:
    while time.monotonic() < deadline:
        with contextlib.suppress(Unavailable):
            if _is_healthy(nodes := await client.nodes()):
                return nodes
        await asyncio.sleep(_POLL_SECONDS)
    return await client.nodes()


@examples("transfer-leader n2")
@client_command
def transfer_leader(
    cluster: Cluster,
    node: Annotated[str, typer.Argument(metavar="NODE", help="Its id, as `status` shows it.")],
) -> None:
    """Make another node the leader. No write fails meanwhile."""
    cluster.run(lambda client: client.transfer_leader(node))
    say(f"{node} leads")


@examples("settings", "settings version-retain=500 room-retain-bytes=64MiB")
@client_command
def settings(
    cluster: Cluster,
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=N",
            help="What is kept for each document or room, such as version-retain=500 or "
            "room-retain-bytes=64MiB. 0 keeps all.",
        ),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Show the cluster's settings, or change them."""
    changes = {}
    for assignment in assignments or []:
        if not (match := _ASSIGNMENT.fullmatch(assignment)):
            raise ValidationError(f"{quoted(assignment)} is not NAME=N, with N a whole number")
        changes[match["name"]] = int(match["number"]) * _UNITS[match["unit"]]
    current = cluster.run(
        lambda client: client.settings(changes, idempotency_key=idempotency_key),
    )
    say(*([as_json(current)] if json else [f"{name}={value}" for name, value in current.items()]))
