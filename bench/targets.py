"""The rows of the comparison, and what Raftcast aims for in each."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    grpc: float
    websocket: float
    etcd: float
    nats: float
    others: tuple[float, ...]  # The last release and the floors, if they were measured.


class Row(NamedTuple):
    title: str
    target: str = ""
    is_met: Callable[[float, Figure], bool] | None = None
    more_is_better: bool = False

    def best_of_ours(self, figure: Figure) -> float:
        ours = [value for value in (figure.grpc, figure.websocket) if not math.isnan(value)]
        return max(ours) if self.more_is_better else min(ours)


ROWS = {
    "burst rate": Row(
        "Burst to 1,000 watchers on 1,000 connections, deliveries/s",
        "15x etcd",
        lambda ours, f: ours >= 15 * f.etcd,
        more_is_better=True,
    ),
    "burst cpu": Row(
        "Server CPU a delivery on 1,000 connections, µs",
        "1/8 of etcd",
        lambda ours, f: ours <= f.etcd / 8,
    ),
    "shared burst rate": Row(
        "Burst to 1,000 watchers on 20 connections, deliveries/s", more_is_better=True
    ),
    "shared burst cpu": Row("Server CPU a delivery on 20 connections, µs"),
    "commit": Row("One writer, median commit, ms", "as etcd", lambda ours, f: ours <= f.etcd),
    "write rate": Row(
        "512 writes in flight, writes/s",
        "2x etcd, 0.7x NATS",
        lambda ours, f: ours >= max(2 * f.etcd, 0.7 * f.nats),
        more_is_better=True,
    ),
    "write cpu": Row("Server CPU a write, µs", "half of etcd", lambda ours, f: ours <= f.etcd / 2),
    "message rate": Row(
        "512 stored messages in flight, messages/s",
        "0.7x NATS",
        lambda ours, f: ours >= 0.7 * f.nats,
        more_is_better=True,
    ),
    "message cpu": Row("Server CPU a message, µs"),
    "read rate": Row(
        "512 consistent reads in flight, reads/s",
        "as etcd",
        lambda ours, f: ours >= f.etcd,
        more_is_better=True,
    ),
    "read cpu": Row("Server CPU a read, µs"),
    "fleet": Row(
        "1,000 clients each load 2,000 keys, s", "half of etcd", lambda ours, f: ours <= f.etcd / 2
    ),
    "lone event": Row(
        "One event to 1,000 streams, ms", "half of etcd", lambda ours, f: ours <= f.etcd / 2
    ),
    "broadcast": Row(
        "One broadcast to 10,000 sockets, ms",
        "within 1.25x core NATS",
        lambda ours, f: ours <= 1.25 * f.nats,
    ),
    "steady p99": Row(
        "1,000 writes/s to 10,000 subscriptions, p99, ms",
        "1/20 of etcd, under 1 s",
        lambda ours, f: ours < min(f.etcd / 20, 1000),
    ),
    "steady cpu": Row("The same, server CPU a delivery, µs"),
    "prefix p99": Row(
        "1,000 writes/s to 100 watchers of 1,000 documents, p99, ms",
        "half of etcd",
        lambda ours, f: ours <= f.etcd / 2,
    ),
    "fan-out": Row("20 versions to 10,000 subscriptions, ms"),
    "scaling": Row("The same to 100,000, times as long", "11", lambda ours, _: ours <= 11),
    "task rate": Row(
        "10 workers, tasks/s",
        "half of NATS",
        lambda ours, f: ours >= f.nats / 2,
        more_is_better=True,
    ),
    "task cpu": Row("Server CPU a task, µs"),
    "deep queue": Row(
        "A task from 100,000 waiting, times as long as from 100",
        "1, within 10%",
        lambda ours, _: ours <= 1.1,
    ),
    "handover rate": Row(
        "10 contenders for one lock, handovers/s",
        "as etcd",
        lambda ours, f: ours >= f.etcd,
        more_is_better=True,
    ),
    "lease cpu": Row(
        "10,000 leases of 10 s, % of a core on the busiest node", "10", lambda ours, _: ours < 10
    ),
    "failover": Row(
        "Leader killed to next commit, ms", "half of etcd", lambda ours, f: ours <= f.etcd / 2
    ),
    "frozen leader": Row(
        "Leader frozen to next commit, ms", "under etcd", lambda ours, f: ours < f.etcd
    ),
    "idle memory": Row("Memory of an idle node, MiB"),
    "loaded memory": Row(
        "Memory with 10,000 subscriptions, MiB", "128", lambda ours, _: ours <= 128
    ),
    "connection memory": Row("Memory for each SDK connection, KiB"),
    "stream memory": Row("Memory for each further stream, KiB"),
    "socket memory": Row("Memory for each socket, KiB"),
}


def advantage(name: str, figure: Figure) -> float:
    """How many times better our better transport is than the better peer. Under 1, we lose."""
    peers = [value for value in (figure.etcd, figure.nats) if not math.isnan(value)]
    if not peers:
        return math.nan
    ours = ROWS[name].best_of_ours(figure)
    return ours / max(peers) if ROWS[name].more_is_better else min(peers) / ours
