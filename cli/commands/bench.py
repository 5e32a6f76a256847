"""The command that measures a running cluster."""

import asyncio
import dataclasses
from functools import partial
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    Json,
)
from raftcast.cli.output import as_json, say, say_table
from raftcast.core.names import split_document

_TIMEOUT_SECONDS = 15.0


@examples("bench --watchers 500")
@partial(client_command, timeout=_TIMEOUT_SECONDS)
def bench(
    cluster: Cluster,
    document: Annotated[
        str,
        typer.Argument(metavar="PROJECT/BRANCH", help="A scratch document. Its versions stay."),
    ] = "raftcast/bench",
    writes: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="Versions in each of the two bursts.")
    ] = 2000,
    watchers: Annotated[
        int,
        typer.Option(min=1, max=10_000, help="How many watchers, each with its own connection."),
    ] = 100,
    json: Json = False,
) -> None:
    """Measure commit time, write rate and fan-out. It puts real load on the cluster."""
    from raftcast.cli.bench_load import VALUE_BYTES, WRITES_IN_FLIGHT, BenchLoad
    from raftcast.cli.progress import progress_bars

    with progress_bars() as progress:
        load = BenchLoad(cluster, split_document(document), progress)
        figures = asyncio.run(load.measure(writes, watchers))
    if json:
        say(as_json(dataclasses.asdict(figures)))
        return
    say_table(
        [
            ["One writer, median commit", f"{figures.commit_median_ms:,.1f} ms"],
            ["One writer, p99 commit", f"{figures.commit_p99_ms:,.1f} ms"],
            [f"{WRITES_IN_FLIGHT} writes in flight", f"{figures.writes_per_second:,.0f} writes/s"],
            [
                f"Burst to {watchers:,} watchers",
                f"{figures.deliveries_per_second:,.0f} deliveries/s",
            ],
        ],
        has_heading=False,
    )
    say(
        f"Every watcher got every version in order. Values are {VALUE_BYTES} bytes. This process "
        f"was {figures.client_busy:.0%} busy in the burst: near 100%, it is the limit."
    )
