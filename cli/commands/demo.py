"""The command that shows, and checks, that losing a node loses nothing."""

import asyncio
import tempfile
from pathlib import Path

import typer

from raftcast.cli.command import examples
from raftcast.cli.layout import DEFAULT_NODES
from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.cli.output import say, say_table


@examples("demo")
def demo() -> None:
    """Start three nodes, kill the leader under load, and check that nothing was lost."""
    from raftcast.cli.demo_story import run_story

    with (
        tempfile.TemporaryDirectory(prefix="raftcast-demo-") as folder,
        LocalCluster(nodes_on_free_ports(DEFAULT_NODES), Path(folder)) as cluster,
    ):
        checks = asyncio.run(run_story(cluster))
    say("")
    say_table(
        [
            ("ok" if found == expected else "WRONG", f"{found} of {expected}", what)
            for what, found, expected in checks
        ]
    )
    if any(found != expected for _, found, expected in checks):
        say("", "A check failed.")
        raise typer.Exit(1)
    say("", "Nothing was lost, doubled or reordered.")
