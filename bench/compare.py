"""Measures Raftcast beside etcd and NATS, in one run, on loopback. Linux only: it reads /proc."""

import argparse
import math
import multiprocessing
import statistics
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness

# isort: split
from raftcast.cli.output import say, say_table

import scenarios
from process_stats import describe_machine
from systems.base import Running, System
from systems.etcd import Etcd
from systems.jetstream import JetStream
from systems.ours import Raftcast
from targets import ROWS, Figure, advantage

Scenario = Callable[[type[System], Running], Awaitable[scenarios.Figures]]

SYSTEMS: list[type[System]] = [Raftcast, Etcd, JetStream]
PEERS: dict[Scenario, list[type[System]]] = {
    scenarios.burst: [Etcd, JetStream],
    scenarios.shared_burst: [Etcd, JetStream],
    scenarios.commit: [Etcd, JetStream],
    scenarios.throughput: [Etcd, JetStream],
    scenarios.lone_event: [Etcd],
    scenarios.broadcast: [JetStream],
    scenarios.steady: [Etcd],
    scenarios.failover: [Etcd, JetStream],
    scenarios.memory: [Etcd],
    scenarios.stream_memory: [],
}


def measure(scenario: Scenario, system: type[System]) -> scenarios.Figures:
    """In a process of its own, so that no client library leaves anything behind for the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_measure_here, scenario, system).result()
        except EOFError:  # A subscriber failed, and has said why.
            if system is Raftcast:
                raise
            say(f"{system.name} did not finish a run of {scenario.__name__}, which is left out.")
            return {}


def _measure_here(scenario: Scenario, system: type[System]) -> scenarios.Figures:
    return harness.run(_on_a_fresh_cluster(scenario, system))


async def _on_a_fresh_cluster(scenario: Scenario, system: type[System]) -> scenarios.Figures:
    with harness.scratch_folder() as folder:
        async with system.cluster(folder) as cluster:
            return await scenario(system, cluster)


def shown(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.{0 if value >= 20 else 2}f}"


def report(figures: dict[str, Figure], has_peers: bool) -> None:
    rows = [["", "Raftcast", "etcd", "NATS", "Times better", "Target", ""]]
    for name, figure in figures.items():
        row = ROWS[name]
        is_judged = row.is_met and has_peers
        verdict = ("met" if row.is_met(figure) else "MISSED") if is_judged else ""
        values = map(shown, [*figure, advantage(name, figure)])
        rows.append([row.title, *values, row.target, verdict])
    say_table(rows)


def main() -> None:
    by_name = {scenario.__name__: scenario for scenario in PEERS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--chart", type=Path, help="where to write a picture of the ratios")
    options = parser.parse_args()

    say(f"{describe_machine()}. Medians of {options.runs} alternating runs.")
    for system in SYSTEMS[:1] if options.no_peers else SYSTEMS:
        say(f"{system.name} {system.version()} {system.durability}.")
    say("All clients are Python, which limits the delivery rates: compare server CPU too.", "")
    results: dict[str, dict[type[System], list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(1, options.runs + 1):
        for scenario in map(by_name.__getitem__, options.only):
            for system in [Raftcast, *([] if options.no_peers else PEERS[scenario])]:
                measured = measure(scenario, system)
                for name, value in measured.items():
                    results[name][system].append(value)
                listed = ", ".join(f"{name} {shown(value)}" for name, value in measured.items())
                print(f"run {run}, {system.name}: {listed}", file=sys.stderr)
    figures = {
        name: Figure(*(statistics.median(results[name][each] or [math.nan]) for each in SYSTEMS))
        for name in ROWS
        if name in results
    }
    report(figures, not options.no_peers)
    if options.chart and not options.no_peers:
        import chart

        chart.draw(figures, options.chart)


if __name__ == "__main__":
    main()
