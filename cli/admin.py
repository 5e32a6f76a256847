"""The commands about the cluster itself."""

import dataclasses
import re
from typing import Annotated

import typer

from raftcast.cli.options import (
    DEV_ENDPOINTS,
    TIMEOUT_SECONDS,
    Endpoints,
    IdempotencyKey,
    Json,
    Timeout,
    Token,
    with_client,
)
from raftcast.cli.output import as_json, say, say_table
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted

_UNITS = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB, "GiB": limits.GIB}
_ASSIGNMENT = re.compile(rf"(?P<name>[^=]+)=(?P<number>[0-9]{{1,19}})(?P<unit>{'|'.join(_UNITS)})")


def status(
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Show each node's role and lag. Exits with 1 unless all are ready and voting."""
    nodes = with_client(endpoints, token, timeout, lambda client: client.nodes())
    serving = sum(node.ready and node.role in ("leader", "follower") for node in nodes)
    has_leader = any(node.role == "leader" for node in nodes)
    healthy = has_leader and serving == len(nodes)
    if json:
        say(as_json({"healthy": healthy, "nodes": [dataclasses.asdict(node) for node in nodes]}))
    else:
        rows: list[list[object]] = [["NODE", "ROLE", "READY", "TERM", "APPLIED", "LAG", "GRPC"]]
        for node in nodes:
            figures = [node.term, node.applied_index, node.lag]
            shown = ["-"] * len(figures) if node.role == "unreachable" else figures
            ready = "yes" if node.ready else "no"
            rows.append([node.id, node.role, ready, *shown, node.grpc_address or "-"])
        say_table(rows)
        verdict = "healthy" if healthy else "degraded" if has_leader else "degraded, no leader"
        say(f"{verdict}: {serving} of {len(nodes)} nodes are ready and voting")
    if not healthy:
        raise typer.Exit(1)


def settings(
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=N",
            help="What is kept for each document or room, such as version-retain=500 or "
            "room-retain-bytes=64MiB. 0 keeps all.",
        ),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Show the cluster's settings, or change them."""
    changes = {}
    for assignment in assignments or []:
        if not (match := _ASSIGNMENT.fullmatch(assignment)):
            raise ValidationError(f"{quoted(assignment)} is not NAME=N, with N a whole number")
        changes[match["name"]] = int(match["number"]) * _UNITS[match["unit"]]
    current = with_client(
        endpoints,
        token,
        timeout,
        lambda client: client.settings(changes, idempotency_key=idempotency_key),
    )
    say(*([as_json(current)] if json else [f"{name}={value}" for name, value in current.items()]))
