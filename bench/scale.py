"""What relays cost, and how many subscriptions one node holds. It fails if a target is missed.

Linux only: it reads /proc. It takes the simulator from tests/, which must be on the path.
"""

import argparse
import asyncio
import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import harness

# isort: split
import grpc

from raftcast.cli.layout import as_relays
from raftcast.cli.local_cluster import LocalCluster, nodes_on_free_ports
from raftcast.cli.output import say, say_table
from raftcast.core.credentials import new_secret
from raftcast.core.limits import DEFAULT_KEEPALIVE_SECONDS, MAX_SESSION_FRAME_BYTES
from raftcast.protos.session_pb2 import ClientFrame
from raftcast.protos.session_pb2_grpc import SessionServiceStub

from process_stats import cpu_seconds, describe_machine, peak_resident_mib, resident_mib
from support.sim import SimCluster
from support.sim_traffic import leaders_traffic
from systems.base import Running, clients_on_all
from systems.ours import PROJECT, Raftcast, describe

VOTERS, RELAYS, FEW_SIMULATED = 3, 4, 3
MOST_COMMIT_RATIO, MOST_TRAFFIC_RATIO, MOST_MIB = 1.25, 1.5, 1024
DOCUMENTS = [f"document-{number}" for number in range(1000)]
_OPENING_AT_ONCE = 4
_PROBE_PAUSE_SECONDS = 0.05

Figures = dict[str, float]
_kept_open: list[object] = []  # Closing one would take the node's time from the others.


def compare(columns: dict[str, Figures]) -> Figures:
    """Print two columns, and return the second's ratios to the first."""
    base, other = columns.values()
    ratios = {name: other[name] / base[name] for name in base}
    rows = [["", *columns, "Ratio"]]
    for name in other:
        cells = (f"{each[name]:,.2f}" if name in each else "" for each in (base, other, ratios))
        rows.append([name, *cells])
    say_table(rows)
    say("")
    return ratios


async def commit_with(relays: int, writes: int) -> Figures:
    """One write at a time, on each voter in turn."""
    nodes, durations = nodes_on_free_ports(VOTERS + relays), []
    with (
        harness.scratch_folder() as folder,
        LocalCluster(nodes[:VOTERS], folder, root_token=new_secret()) as cluster,
    ):
        await cluster.start_all()
        voters = await describe(cluster)
        await cluster.set_relays(as_relays(nodes[VOTERS:]))
        async with clients_on_all(Raftcast, voters) as clients:
            leader, processes = await clients[0].leader(), cluster.processes
            before = {node: cpu_seconds([each.pid]) for node, each in processes.items()}
            for number in range(writes):
                started = time.perf_counter()
                await clients[number % VOTERS].write("commit")
                durations.append(time.perf_counter() - started)
            used = {node: cpu_seconds([processes[node].pid]) - before[node] for node in before}
        await cluster.wait_until_ready(*cluster.nodes)
    followers = (f"follower {number}" for number in range(1, VOTERS))
    names = {leader: "leader"} | {n.id: next(followers) for n in voters.nodes if n.id != leader}
    return {"Median commit, ms": 1000 * statistics.median(durations)} | {
        f"CPU a write, {names.get(node, node)}, ms": 1000 * used[node] / writes
        for node in names | used
    }


def commit(options: argparse.Namespace) -> bool:
    runs: dict[int, dict[str, list[float]]] = {0: defaultdict(list), RELAYS: defaultdict(list)}
    for relays in list(runs) * options.rounds:
        for name, value in harness.run(commit_with(relays, options.writes)).items():
            runs[relays][name].append(value)
    columns = {
        f"{relays} relays": {name: statistics.median(each) for name, each in figures.items()}
        for relays, figures in runs.items()
    }
    return compare(columns)["Median commit, ms"] <= MOST_COMMIT_RATIO


def traffic_with(relays: int) -> Figures:
    with harness.scratch_folder() as folder, contextlib.closing(SimCluster(folder)) as cluster:
        cluster.start(*cluster.names)
        cluster.elect("n1")
        cluster.settle()
        cluster.grow(*(f"r{number}" for number in range(1, relays + 1)), relay=True)
        cluster.run(0.5)
        counts = leaders_traffic(cluster)
    return {f"The leader's {unit} a write": count for unit, count in counts.items()}


def traffic(options: argparse.Namespace) -> bool:
    sizes = FEW_SIMULATED, options.simulated
    ratios = compare({f"{relays} simulated relays": traffic_with(relays) for relays in sizes})
    return max(ratios.values()) <= MOST_TRAFFIC_RATIO


async def watch_everything(node: Running, numbers: range, ready: Callable[[], None]) -> float:
    """Return when all had every document's first version.

    They speak the SDK's protocol without the SDK, whose own memory would fill the machine.
    """
    watches = ({"project": PROJECT, "branch": each} for each in DOCUMENTS)
    frame = ClientFrame(requests=[{"id": n, "watch": each} for n, each in enumerate(watches, 1)])
    options = [
        ("grpc.use_local_subchannel_pool", 1),  # Or all would share one socket.
        ("grpc.max_receive_message_length", MAX_SESSION_FRAME_BYTES),
    ]
    opening, unopened = asyncio.Semaphore(_OPENING_AT_ONCE), len(numbers)

    async def until_each_has(kind: str, stream: grpc.aio.StreamStreamCall) -> None:
        waiting = {request.id for request in frame.requests}
        while waiting:
            for response in (await stream.read()).responses:
                if response.watch.HasField(kind):
                    waiting.remove(response.id)
                elif not response.watch.HasField("keepalive"):
                    raise SystemExit(f"a subscription got {response}")

    async def connect() -> None:
        nonlocal unopened
        async with opening:
            channel = grpc.aio.insecure_channel(str(node.nodes[0].grpc), options)
            metadata = [("authorization", f"Bearer {node.token}")]
            stream = SessionServiceStub(channel).Connect(metadata=metadata)
            _kept_open.append((channel, stream))
            await stream.write(frame)
            await until_each_has("watching", stream)
        if not (unopened := unopened - 1):
            ready()
        await until_each_has("changes", stream)

    await asyncio.gather(*(connect() for _ in numbers))
    return time.monotonic()


async def hold(connections: int) -> Figures:
    count = connections * len(DOCUMENTS)
    flags = [f"--token-share=subscriptions={count}"]
    with (
        harness.scratch_folder() as folder,
        LocalCluster(nodes_on_free_ports(1), folder, flags, new_secret()) as cluster,
    ):
        await cluster.start_all()
        node = await describe(cluster)
        idle, started, calls = resident_mib(node.pids[0]), time.monotonic(), []
        async with (
            clients_on_all(Raftcast, node) as (client,),
            harness.in_workers(partial(watch_everything, node), range(connections)) as arrivals,
        ):
            opened, held = time.monotonic(), resident_mib(node.pids[0])
            say(f"{count:,} subscriptions are open, in {held:,.0f} MiB", "")
            cpu_before = cpu_seconds(node.pids)
            while (asked := time.monotonic()) < opened + DEFAULT_KEEPALIVE_SECONDS:
                await client.write("probe")
                calls.append(time.monotonic() - asked)
                await asyncio.sleep(_PROBE_PAUSE_SECONDS)
            busy = (cpu_seconds(node.pids) - cpu_before) / (asked - opened)
            for document in DOCUMENTS:
                await client.write(document)
            return {
                "Subscriptions": count,
                "Opening them, s": opened - started,
                "Memory for each, with its share of a connection, bytes": (
                    (held - idle) * 2**20 / count
                ),
                "CPU while they only get keepalives, % of a core": 100 * busy,
                "The slowest write meanwhile, ms": 1000 * max(calls),
                "A version to each, s": max(await arrivals()) - asked,
                "Peak memory, MiB": peak_resident_mib(node.pids[0]),
            }


def subscriptions(options: argparse.Namespace) -> bool:
    figures = harness.run(hold(options.connections))
    say_table([["One node", ""], *([name, f"{value:,.1f}"] for name, value in figures.items())])
    return figures["Peak memory, MiB"] <= MOST_MIB


def main() -> None:
    parts = {part.__name__: part for part in (commit, traffic, subscriptions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=3, help="of the commits, alternating")
    parser.add_argument("--writes", type=int, default=1500, help="in each round")
    parser.add_argument("--simulated", type=int, default=100, help="relays")
    parser.add_argument("--connections", type=int, default=1000, help="of 1,000 subscriptions")
    options = parser.parse_args()
    if options.connections < harness.WORKERS:
        parser.error(f"--connections must be at least {harness.WORKERS}")
    say(describe_machine(), "")
    chosen = [options.only] if options.only else parts
    if missed := [name for name in chosen if not parts[name](options)]:
        raise SystemExit(f"Missed the target of: {', '.join(missed)}")


if __name__ == "__main__":
    main()
