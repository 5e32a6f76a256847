"""A whole node without its sockets, so that a simulation runs the very code that serves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from raftcast.access.authenticator import Authenticator
from raftcast.broker.auto_acks import AutoAcks
from raftcast.broker.presence import PresenceReporter
from raftcast.broker.rules import ACCEPTED
from raftcast.cluster.peers.links import NodeInfo
from raftcast.cluster.replica import OUT_OF_TOUCH, STOPPING, Environment, Listeners, Replica
from raftcast.core import limits
from raftcast.core.errors import Unavailable
from raftcast.delivery.hub import Hub
from raftcast.delivery.table import DeliverySettings
from raftcast.protos.cluster_pb2 import StatusResponse
from raftcast.protos.session_pb2 import Welcome
from raftcast.server.machine import StateMachine
from raftcast.server.metrics import Metrics

# Time for an election and for the requests in hand. It usually takes a few milliseconds.
_LEAVE_SECONDS = 2.0
_LEAVE_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class NodeSettings:
    id: str
    voters: Sequence[str]
    advertised_grpc: str
    advertised_http: str
    delivery: DeliverySettings = field(default_factory=DeliverySettings)
    recent_events: int = limits.DEFAULT_WATCH_EVENT_RETAIN
    root_token: str | None = field(default=None, repr=False)  # None: no authentication.


class Node:
    def __init__(self, settings: NodeSettings, environment: Environment) -> None:
        self.id, self.clock, self.rng = settings.id, environment.clock, environment.rng
        self._settings, self.disk = settings, environment.disk
        self.hub = Hub(self.clock, settings.delivery)
        self.authenticator = Authenticator(settings.root_token, self.clock)
        self.machine = StateMachine(self.hub.table, self.authenticator, settings.recent_events)
        self.metrics = Metrics()
        listeners = Listeners(
            self._on_contact_changed,
            self.metrics.commit_seconds.observe,
            self.metrics.sync_seconds.observe,
        )
        self.replica = Replica(
            self.id,
            settings.voters,
            self._node_info,
            self.machine,
            environment,
            listeners,
        )
        self.presence = PresenceReporter(self.id, self.replica.propose, self.clock, self.rng)
        self.auto_acks = AutoAcks(
            self.replica.propose, self.clock, lambda: self.hub.pacer.is_backlogged
        )
        self.metrics.observe(self.replica, self.hub, self.machine)

    @property
    def epoch(self) -> str:
        return self.replica.membership.identity.cluster_id

    def why_not_ready(self) -> str | None:
        """A node that serves but has no vote must not let an operator take the next one down."""
        membership, reason = self.replica.membership, self._outage()
        if reason not in (None, OUT_OF_TOUCH):
            return reason
        if not membership.may_vote:
            reason = "this node is recovering from the others, and has no vote yet"
        if reason and (absent := membership.absent_peers()):
            return f"{reason}: it is not connected to {', '.join(absent)}"
        return reason

    def _outage(self) -> str | None:
        if self.replica.is_leaving:
            return STOPPING
        if not self.epoch:
            membership = self.replica.membership
            reason = membership.why_not_formed() or f"{membership.identity.voters[0]} founds it"
            return f"the cluster has not formed: {reason}"
        return None if self.replica.ready else OUT_OF_TOUCH

    def welcome(self) -> Welcome:
        if reason := self._outage():
            raise Unavailable(reason)
        return Welcome(
            node=self.id,
            epoch=self.epoch,
            keepalive_ms=self.hub.settings.keepalive_ms,
            endpoints=sorted(node_info.grpc_address for node_info in self._node_infos().values()),
        )

    def status(self) -> StatusResponse:
        replica, node_infos = self.replica, self._node_infos()
        reports = {peer: (link.heartbeat, link.term) for peer, link in replica.links.up.items()}
        reports[self.id] = replica.heartbeat(), replica.journal.term
        response = StatusResponse(node=self.id, epoch=self.epoch)
        for voter in replica.membership.identity.voters:
            node_info, status = (
                node_infos.get(voter, NodeInfo()),
                response.nodes.add(id=voter, role="unreachable"),
            )
            status.grpc_address, status.http_address = (
                node_info.grpc_address,
                node_info.http_address,
            )
            heartbeat, term = reports.get(voter, (None, 0))
            if heartbeat is not None:
                status.role, status.ready, status.term = heartbeat.role, heartbeat.ready, term
                status.commit_index, status.applied_index = (
                    heartbeat.commit_index,
                    heartbeat.applied_index,
                )
                status.lag, status.subscriptions = heartbeat.lag, node_info.subscriptions
                status.writes, status.deliveries = node_info.writes, node_info.deliveries
        return response

    def stop(self, done: Callable[[], None]) -> None:
        """Hand leadership over, answer the requests in hand, and send clients elsewhere.

        Nothing needs saving: to the data, a stop is no different from a crash.
        """
        deadline = self.clock.now() + _LEAVE_SECONDS

        def finish_if_due() -> None:
            is_due = self.replica.has_left and not any(c.owes_answers for c in self.hub.connections)
            if is_due or self.clock.now() > deadline:
                self.hub.close_all(Unavailable(STOPPING))
                done()
            else:
                self.clock.call_later(_LEAVE_POLL_SECONDS, finish_if_due)

        self.replica.leave()
        finish_if_due()

    def _node_info(self) -> NodeInfo:
        return NodeInfo(
            grpc_address=self._settings.advertised_grpc,
            http_address=self._settings.advertised_http,
            subscriptions=len(self.hub.table),
            writes=self.machine.versions_made + self.machine.message_outcomes[ACCEPTED],
            deliveries=self.hub.table.events_sent.total(),
        )

    def _node_infos(self) -> dict[str, NodeInfo]:
        return self.replica.last_node_infos | {self.id: self._node_info()}

    def _on_contact_changed(self, in_touch: bool) -> None:
        if not in_touch:
            self.hub.close_all(Unavailable(OUT_OF_TOUCH))
