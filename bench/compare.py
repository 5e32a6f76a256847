"""Measures Raftcast beside etcd and NATS, in one run, on loopback. Linux only: it reads /proc."""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from raftcast.cli.output import say, say_table

from process_stats import describe_machine
from systems.bare import Bare
from systems.bare_stack import BareStack
from systems.base import System
from systems.etcd import Etcd
from systems.jetstream import JetStream
from systems.ours import Raftcast, RaftcastWebSocket
from targets import ROWS, Figure, advantage

PEERS: dict[str, list[type[System]]] = {
    "burst": [Etcd, JetStream],
    "shared_burst": [Etcd, JetStream],
    "commit": [Etcd, JetStream],
    "throughput": [Etcd, JetStream],
    "messages": [JetStream],
    "reads": [Etcd],
    "fleet": [Etcd],
    "lone_event": [Etcd],
    "broadcast": [JetStream],
    "steady": [Etcd],
    "prefix_watch": [Etcd],
    "scaling": [],
    "tasks": [JetStream],
    "deep_queue": [],
    "handovers": [Etcd],
    "leases": [],
    "failover": [Etcd, JetStream],
    "frozen_leader": [Etcd],
    "memory": [Etcd],
    "stream_memory": [],
}
_WITHOUT_THE_SDK = "broadcast", "stream_memory"
_SINCE_THE_RELEASE = "prefix_watch", "tasks", "deep_queue", "handovers", "leases"
_WITHOUT_A_FLOOR = *_SINCE_THE_RELEASE, "failover", "frozen_leader", "memory", "stream_memory"


class Column(NamedTuple):
    title: str
    system: type[System]
    python: str = sys.executable


def measure(scenario: str, column: Column) -> dict[str, float]:
    command = column.python, Path(__file__).with_name("measure.py"), scenario, column.system.name
    run = subprocess.run(command, stdout=subprocess.PIPE, check=issubclass(column.system, Raftcast))
    if run.returncode:  # It has said why.
        say(f"{column.title} did not finish a run of {scenario}, which is left out.")
        return {}
    figures: dict[str, float] = json.loads(run.stdout)
    return figures


def shown(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.{0 if value >= 20 else 2}f}"


def report(figures: dict[str, Figure], columns: list[Column], has_peers: bool) -> None:
    rows = [["", *(column.title for column in columns), "Times better", "Target", ""]]
    for name, figure in figures.items():
        row = ROWS[name]
        is_judged = row.is_met and has_peers
        verdict = (
            ("met" if row.is_met(row.best_of_ours(figure), figure) else "MISSED")
            if is_judged
            else ""
        )
        values = map(shown, [*figure[:4], *figure.others, advantage(name, figure)])
        rows.append([row.title, *values, row.target, verdict])
    say_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument(
        "--release", metavar="PYTHON", help="also measure the release installed there"
    )
    parser.add_argument("--floor", action="store_true", help="also measure bare prototypes")
    parser.add_argument("--chart", type=Path, help="where to write a picture of the ratios")
    options = parser.parse_args()

    columns = [
        Column(system.name, system) for system in (Raftcast, RaftcastWebSocket, Etcd, JetStream)
    ]
    say(f"{describe_machine()}. Medians of {options.runs} alternating runs.")
    for _, system, _ in columns[:1] + ([] if options.no_peers else columns[2:]):
        say(f"{system.name} {system.version()} {system.durability}.")
    say("All clients are Python, which limits the delivery rates: compare server CPU too.", "")
    columns += [Column("Last release", Raftcast, options.release)] if options.release else []
    columns += [Column(each.name, each) for each in (Bare, BareStack)] if options.floor else []
    results: dict[str, dict[Column, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(1, options.runs + 1):
        for scenario in options.only:
            systems = [Raftcast, *([] if options.no_peers else PEERS[scenario])]
            systems += [] if scenario in _WITHOUT_THE_SDK else [RaftcastWebSocket]
            systems += [] if scenario in _WITHOUT_A_FLOOR else [Bare]
            systems += [BareStack] if scenario == "commit" else []
            for column in (column for column in columns if column.system in systems):
                if column.python != sys.executable and scenario in _SINCE_THE_RELEASE:
                    continue
                measured = measure(scenario, column)
                for name, value in measured.items():
                    results[name][column].append(value)
                listed = ", ".join(f"{name} {shown(value)}" for name, value in measured.items())
                print(f"run {run}, {column.title}: {listed}", file=sys.stderr)
    medians = {
        name: [statistics.median(results[name][each] or [math.nan]) for each in columns]
        for name in ROWS
        if name in results
    }
    figures = {name: Figure(*row[:4], tuple(row[4:])) for name, row in medians.items()}
    report(figures, columns, not options.no_peers)
    if options.chart and not options.no_peers:
        import chart

        chart.draw(figures, options.chart)


if __name__ == "__main__":
    main()
