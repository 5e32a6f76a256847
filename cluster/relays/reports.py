"""Lets every node tell how every other is, though relays have few links.

A node reports the relays below it to its source or to the other voters, and all that it knows to
the relays that it feeds. A report lasts as long as its link. Figures are sent less often the more
relays there are, so that a link carries no more for them. Any other change is sent at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Heartbeat, Links
from raftcast.cluster.relays.feeds import Feeds
from raftcast.cluster.relays.route import Route
from raftcast.cluster.storage.journal import Journal
from raftcast.core.clock import Clock
from raftcast.protos.peer_pb2 import PeerMessage, Reports

Report = Reports.Report

_SECONDS_FOR_EACH_RELAY = 0.15
_LEAST_SECONDS = 0.5
_FIELDS = (
    "role",
    "ready",
    "electable",
    "commit_index",
    "applied_index",
    "lag",
    "active_format",
    "highest_format",
    "erased_through",
    "source",
    "address",
    "card",
)


def report_seconds(relays: int) -> float:
    return max(_LEAST_SECONDS, _SECONDS_FOR_EACH_RELAY * relays)


def _report(node: str, term: int, heartbeat: Heartbeat) -> Report:
    return Report(node=node, term=term, pulse={name: getattr(heartbeat, name) for name in _FIELDS})


def _summary(reports: dict[str, Report]) -> list[object]:
    pulses = ((node, report.pulse) for node, report in reports.items())
    return [
        (node, each.role, each.ready, each.erased_through, each.source, each.address)
        for node, each in pulses
    ]


@dataclass
class Reporting:
    links: Links
    journal: Journal
    membership: Membership
    route: Route
    feeds: Feeds
    clock: Clock
    heartbeat: Callable[[], Heartbeat]

    def __post_init__(self) -> None:
        self._node = self.membership.identity.node
        self._sent: dict[str, tuple[float, list[object]]] = {}

    def everyone(self) -> dict[str, Report]:
        """This node, and each member that is heard from, directly or not."""
        heartbeats, above = self.links.heartbeats(), self._above()
        direct = {p: _report(p, self.links.up[p].term, each) for p, each in heartbeats.items()}
        own = _report(self._node, self.journal.term, self.heartbeat())
        return self._heard_from([*above, *self.feeds.feeds]) | direct | {self._node: own}

    def forget(self, peer: str) -> None:
        self._sent.pop(peer, None)

    def send(self) -> None:
        if not (relays := self.membership.known.relays):
            return
        everyone, fed = self.everyone(), list(self.feeds.feeds)
        below = {n: everyone[n] for n in (*fed, *self._heard_from(fed)) if n in everyone}
        period = report_seconds(len(relays))
        now, sent, self._sent = self.clock.now(), self._sent, {}
        for peers, reports in ((self._above(), below), (fed, everyone)):
            summary = _summary(reports) if peers else []
            for peer in (peer for peer in peers if self.links.heartbeat_of(peer)):
                at, before = self._sent[peer] = sent.get(peer, (-math.inf, []))
                is_due = summary != before or (reports and now - at > period)
                if is_due and not self.links.socket_is_full(peer):
                    self._sent[peer] = now, summary
                    self.links.send(peer, PeerMessage(reports=Reports(reports=reports.values())))

    def _above(self) -> list[str]:
        known = self.membership.known
        if self.membership.is_relay:
            return [self.route.source] if self.route.source else []
        return known.voters + known.learners

    def _heard_from(self, peers: list[str]) -> dict[str, Report]:
        links = (self.links.up[peer] for peer in peers if self.links.heartbeat_of(peer))
        members = self.membership.known.by_id
        return {each.node: each for link in links for each in link.reports if each.node in members}
