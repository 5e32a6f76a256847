"""The commands that list and change the cluster's members."""

from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import Json
from raftcast.cli.output import as_json, say, say_table

SUMMARY = "Add, remove, move and list the cluster's nodes, while it serves."
ADD_EXAMPLE = "member add n4 10.0.0.4:7421"

Node = Annotated[str, typer.Argument(metavar="NODE", help="Its --id.")]
PeerAddress = Annotated[
    str, typer.Argument(metavar="HOST:PORT", help="Where the other nodes reach it.")
]


@examples(ADD_EXAMPLE, "member add r1 10.0.0.5:7421 --relay")
@client_command
def add(
    cluster: Cluster,
    node: Node,
    address: PeerAddress,
    relay: Annotated[
        bool, typer.Option("--relay", help="It serves every call, but never votes.")
    ] = False,
) -> None:
    """Add a node, which is started with `serve --join`. It votes once it has caught up."""
    answered = cluster.run(lambda client: client.add_member(node, address, relay=relay))
    say(f"added {node} as a relay" if relay else f"added {node}: it votes once it has caught up")
    if not answered:
        say(
            f"nothing answers at {address} yet: start {node} there with `raftcast serve --join`, "
            f"or undo this with `raftcast member remove {node}`"
        )


@examples("member remove n2")
@client_command
def remove(cluster: Cluster, node: Node) -> None:
    """Take a node out of the cluster, whether it leads, follows or is down. It then stops."""
    cluster.run(lambda client: client.remove_member(node))
    say(f"removed {node}")


@examples("member move n3 10.0.0.9:7421")
@client_command
def move(cluster: Cluster, node: Node, address: PeerAddress) -> None:
    """Give a node a new peer address, where it runs with its data folder or an empty one."""
    answered = cluster.run(lambda client: client.move_member(node, address))
    say(f"moved {node} to {address}")
    if not answered:
        say(f"nothing answers at {address} yet: start {node} there with `raftcast serve --join`")


@examples("member list")
@client_command
def list_(cluster: Cluster, json: Json = False) -> None:
    """List the voters, learners and relays, and their peer addresses. It needs no quorum."""
    nodes = cluster.run(lambda client: client.nodes())
    names = "id", "member", "peer_address", "role", "source"
    rows = [[getattr(node, name) for name in names] for node in nodes]
    if json:
        say(as_json([dict(zip(names, row, strict=True)) for row in rows]))
    else:
        columns = ["NODE", "MEMBER", "ADDRESS", "ROLE", "SOURCE"]
        say_table([columns, *([cell or "-" for cell in row] for row in rows)])
