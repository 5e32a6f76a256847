"""The rows of the comparison, and what Raftcast aims for in each."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    ours: float
    etcd: float = math.nan
    nats: float = math.nan
    release: float = math.nan


class Row(NamedTuple):
    title: str
    target: str = ""
    is_met: Callable[[Figure], bool] | None = None
    more_is_better: bool = False


_RATE = "10x the better peer", lambda f: f.ours >= 10 * max(f.etcd, f.nats), True
_CPU = "1/3 of the better peer", lambda f: f.ours <= min(f.etcd, f.nats) / 3

ROWS = {
    "burst rate": Row("Burst to 1,000 watchers on 1,000 connections, deliveries/s", *_RATE),
    "burst cpu": Row("Server CPU a delivery on 1,000 connections, µs", *_CPU),
    "shared burst rate": Row("Burst to 1,000 watchers on 20 connections, deliveries/s", *_RATE),
    "shared burst cpu": Row("Server CPU a delivery on 20 connections, µs", *_CPU),
    "commit": Row(
        "One writer, median commit, ms", "no worse than etcd", lambda f: f.ours <= f.etcd
    ),
    "write rate": Row(
        "512 writes in flight, writes/s",
        "2x etcd, 0.7x NATS",
        lambda f: f.ours >= max(2 * f.etcd, 0.7 * f.nats),
        more_is_better=True,
    ),
    "write cpu": Row("The same, server CPU a write, µs"),
    "lone event": Row(
        "One event to 1,000 streams, ms", "within 1.5x etcd", lambda f: f.ours <= 1.5 * f.etcd
    ),
    "broadcast": Row(
        "One broadcast to 10,000 sockets, ms",
        "within 1.25x core NATS",
        lambda f: f.ours <= 1.25 * f.nats,
    ),
    "steady p99": Row(
        "1,000 writes/s to 10,000 subscriptions, p99, ms",
        "1/10 of etcd, under 1 s",
        lambda f: f.ours < min(f.etcd / 10, 1000),
    ),
    "steady cpu": Row("The same, server CPU a delivery, µs"),
    "failover": Row(
        "Leader killed to next commit, ms", "half of etcd", lambda f: f.ours <= f.etcd / 2
    ),
    "idle memory": Row("Memory of an idle node, MiB"),
    "loaded memory": Row("Memory with 10,000 subscriptions, MiB", "128", lambda f: f.ours <= 128),
    "connection memory": Row("Memory for each gRPC connection, KiB", "25", lambda f: f.ours <= 25),
    "stream memory": Row("Memory for each further stream, KiB", "25", lambda f: f.ours <= 25),
    "socket memory": Row("Memory for each socket, KiB", "25", lambda f: f.ours <= 25),
}


def advantage(name: str, figure: Figure) -> float:
    """How many times better than the better peer. Under 1, Raftcast loses."""
    peers = [value for value in (figure.etcd, figure.nats) if not math.isnan(value)]
    if not peers:
        return math.nan
    return figure.ours / max(peers) if ROWS[name].more_is_better else min(peers) / figure.ours
