"""What /metrics reports. Only refusals carry a name that users chose, and only the recent ones."""

import contextlib
import math
from collections.abc import Callable, Iterator
from datetime import datetime

import apsw
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from raftcast.broker.broker import Broker
from raftcast.cluster.replica import Replica
from raftcast.core.errors import DamagedError
from raftcast.core.formats import FORMAT_VERSION
from raftcast.delivery.accounts import Accounts
from raftcast.delivery.hub import Hub

_BUCKETS = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_DROP_REASONS = ("hop", "trace", "no_recipients", "rate", "retention")
_ROLES = ("leader", "follower", "candidate", "forming", "recovering", "joining", "learner", "relay")


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.commit_seconds = self._histogram(
            "raftcast_commit_seconds", "From taking a batch of writes to applying it here"
        )
        self.sync_seconds = self._histogram(
            "raftcast_sync_seconds", "Writing and syncing the journal"
        )

    def observe(self, replica: Replica, hub: Hub, broker: Broker) -> None:
        self._registry.register(_NodeCollector(replica, hub, broker))

    def show_certificate_expiry(self, expiry: Callable[[], datetime]) -> None:
        name, description = "raftcast_certificate_expiry_seconds", "When it expires, in Unix time"
        Gauge(name, description, registry=self._registry).set_function(lambda: expiry().timestamp())

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def _histogram(self, name: str, description: str) -> Histogram:
        return Histogram(name, description, buckets=_BUCKETS, registry=self._registry)


class _NodeCollector(Collector):
    def __init__(self, replica: Replica, hub: Hub, broker: Broker) -> None:
        self._replica, self._hub, self._broker = replica, hub, broker

    def collect(self) -> Iterator[Metric]:
        replica, hub, journal = self._replica, self._hub, self._replica.journal
        sent, outcomes = hub.table.events_sent, self._broker.outcomes
        waiting = math.nan
        with contextlib.suppress(DamagedError, apsw.Error):
            waiting = self._broker.audience.rooms.waiting()
        for name, description, value in (
            ("ready", "1 if this node is in touch with a quorum", int(replica.ready)),
            ("client_connections", "Open client streams and calls", len(hub.connections)),
            ("watch_conns", "Open watch subscriptions", hub.table.open["watch"]),
            ("broker_subscriptions", "Open room subscriptions", hub.table.open["subscribe"]),
            ("broker_waiting", "Stored messages times the recipients yet to acknowledge", waiting),
            ("leases", "Leases, locks, places in line and claims", self._broker.leases.count),
            ("active_format", "The format that this node writes", replica.formats.active),
            ("highest_format", "The latest format that this release reads", FORMAT_VERSION),
            ("raft_term", "The current term", journal.term),
            ("raft_commit_index", "The last entry known to be committed", journal.commit_index),
            ("raft_applied_index", "The last entry applied", replica.store.applied.number),
            ("raft_journal_entries", "Entries in the journal", len(journal.entries)),
            (
                "raft_peers_connected",
                "Other voters in contact",
                len(replica.membership.voter_heartbeats()),
            ),
            ("refilling", "1 while a damaged state is refilled", int(replica.repair.is_under_way)),
            ("state_mismatches", "Nodes whose state differs", len(replica.digests.differs_from)),
        ):
            yield GaugeMetricFamily(f"raftcast_{name}", description, value)
        for name, description, value in (
            ("watch_events", "Versions sent to watchers", sent["watch"]),
            ("broker_accepted", "Messages accepted by the cluster", outcomes["accepted"]),
            ("broker_delivered", "Messages sent to this node's subscribers", sent["subscribe"]),
            ("watch_dropped", "Watchers ended with snapshot_required", hub.table.dropped),
            ("raft_snapshots_installed", "Snapshots received", replica.snapshots_installed),
            ("damage_found", "Times that a file was found damaged", replica.repair.found),
            ("repairs", "Times that one was mended", replica.repair.repaired),
        ):
            yield CounterMetricFamily(f"raftcast_{name}", description, value)
        roles = GaugeMetricFamily("raftcast_raft_role", "1 for this node's role", labels=["role"])
        for role in _ROLES:
            roles.add_metric([role], int(role == replica.role))
        yield roles
        yield from _members(replica)
        tasks = GaugeMetricFamily("raftcast_tasks", "Tasks in all queues", labels=["state"])
        for state, count in self._broker.tasks.totals.items():
            tasks.add_metric([state], count)
        yield tasks
        dropped = CounterMetricFamily(
            "raftcast_broker_dropped", "Messages that the cluster dropped", labels=["reason"]
        )
        for reason in _DROP_REASONS:
            dropped.add_metric([reason], outcomes[reason])
        yield dropped
        yield from _accounts(hub.accounts)


def _members(replica: Replica) -> Iterator[Metric]:
    known, reports = replica.membership.known, replica.reporting.everyone()
    members = GaugeMetricFamily("raftcast_members", "The cluster's nodes", labels=["member"])
    ready = GaugeMetricFamily("raftcast_members_ready", "Those that are ready", labels=["member"])
    for kind, nodes in (
        ("voter", known.voters),
        ("learner", known.learners),
        ("relay", known.relays),
    ):
        members.add_metric([kind], len(nodes))
        ready.add_metric([kind], sum(reports[n].pulse.ready for n in nodes if n in reports))
    yield from (members, ready)


def _accounts(accounts: Accounts) -> Iterator[Metric]:
    yield CounterMetricFamily("raftcast_refusals", "Refusals at any limit", accounts.refused)
    refused = CounterMetricFamily(
        "raftcast_identity_refusals", "The same, by whom and what", labels=["identity", "limit"]
    )
    for labels, refusals in accounts.refusals.items():
        refused.add_metric(labels, refusals.count)
    yield refused
    for name, description, values in (
        ("held", "What all clients hold of it", accounts.totals),
        ("share", "What one token may hold of it", accounts.shares),
    ):
        gauge = GaugeMetricFamily(f"raftcast_resource_{name}", description, labels=["resource"])
        for resource, value in values.items():
            gauge.add_metric([resource], value)
        yield gauge
