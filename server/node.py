"""A whole node without its sockets, so that a simulation runs the very code that serves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from raftcast.access import operations as access_operations
from raftcast.access.authenticator import Authenticator
from raftcast.admin import member_operations
from raftcast.admin import operations as admin_operations
from raftcast.admin.backups import Backups
from raftcast.broker import operations as broker_operations
from raftcast.broker import queue_operations
from raftcast.broker import read_operations as room_read_operations
from raftcast.broker.auto_acks import AutoAcks
from raftcast.broker.broker import Broker
from raftcast.broker.presence import PresenceReporter
from raftcast.broker.rules import ACCEPTED
from raftcast.cluster.configuration import Members
from raftcast.cluster.membership import PeerFlags
from raftcast.cluster.peers.links import NodeInfo
from raftcast.cluster.replica import OUT_OF_TOUCH, STOPPING, Environment, Listeners, Replica
from raftcast.core import limits
from raftcast.core.clock import wait_until
from raftcast.core.errors import Unavailable, ValidationError
from raftcast.delivery.accounts import Accounts, Resource
from raftcast.delivery.hub import Hub
from raftcast.delivery.table import DeliverySettings
from raftcast.leases import operations as lease_operations
from raftcast.leases.leases import Leases
from raftcast.protos.session_pb2 import Welcome
from raftcast.server.audit import Audit
from raftcast.server.dispatch import Dispatcher
from raftcast.server.metrics import Metrics
from raftcast.state.checks import Checks
from raftcast.state.machine import StateMachine
from raftcast.state.operation import handlers_in
from raftcast.state.verdicts import Checked, Verdicts
from raftcast.watch import operations as watch_operations
from raftcast.watch import read_operations, schema_operations
from raftcast.watch.documents import Documents

# Time for an election and for pending requests. It usually takes a few milliseconds.
_LEAVE_SECONDS = 2.0
_LEAVE_POLL_SECONDS = 0.002
_NO_SOURCE = "it reaches no source; if the members have changed, give one of them in --join"
_TASK_SECONDS = 20.0  # Well within the SDK's default timeout.


@dataclass(frozen=True)
class NodeSettings:
    id: str
    voters: Sequence[str]  # To found a cluster with. None if this node joins one.
    advertised_grpc: str
    advertised_http: str
    delivery: DeliverySettings = field(default_factory=DeliverySettings)
    recent_events: int = limits.DEFAULT_WATCH_EVENT_RETAIN
    root_token: str | None = field(default=None, repr=False)  # None: no authentication.
    shares: Mapping[Resource, int] = field(default_factory=dict)
    ceilings: Mapping[Resource, int] = field(default_factory=dict)
    peer_addresses: Mapping[str, str] = field(default_factory=dict)
    join: Sequence[str] = ()


class Node:
    def __init__(self, settings: NodeSettings, environment: Environment) -> None:
        self.id, self.clock, self.rng = settings.id, environment.clock, environment.rng
        self._settings, self.keepalive_ms = settings, settings.delivery.keepalive_ms
        accounts = Accounts(self.clock, settings.shares, settings.ceilings)
        self.hub, self.metrics = Hub(self.clock, settings.delivery, accounts), Metrics()

        self.authenticator = access = Authenticator(
            settings.root_token, self.clock, lambda time: self.replica.wall_clock.has_passed(time)
        )
        checks = Checks(environment.workers, self.clock)
        self.leases = leases = Leases(self.hub.table.wake)
        self.documents = Documents(
            self.hub.table,
            settings.recent_events,
            checks,
            leases,
            lambda: self.replica.erasure.request(),
        )
        self.broker = Broker(self.hub.table, access, leases)
        self.machine = machine = StateMachine(access.require_live)
        verdicts = Verdicts(
            machine.postponed,
            machine.question,
            checks,
            lambda: self.replica.role == "leader",
            lambda commands, done: self.replica.propose(commands, done),
        )
        machine.subjects += access, self.documents, self.broker, leases, checks, verdicts

        self.on_removed: Callable[[], None] = lambda: None  # It must then be stopped.
        listeners = Listeners(
            self._on_contact_changed,
            lambda: self.on_removed(),
            self.metrics.commit_seconds.observe,
            self.metrics.sync_seconds.observe,
        )
        flags = PeerFlags(self.id, settings.voters, settings.peer_addresses, settings.join)
        self.replica: Replica = Replica(
            flags, self._node_info, self.machine, environment, listeners
        )
        backups = Backups(self.replica, environment.disk, self.clock, self.hub.table.wake)
        admin = admin_operations.Admin(self.replica, self.machine, backups, self.clock)
        handlers = [
            *handlers_in(access_operations, access),
            *handlers_in(watch_operations, self.documents),
            *handlers_in(read_operations, self.documents),
            *handlers_in(schema_operations, self.documents),
            Checked(machine.postponed),
            *handlers_in(broker_operations, self.broker),
            *handlers_in(room_read_operations, self.broker),
            *handlers_in(queue_operations, self.broker),
            *handlers_in(lease_operations, leases),
            *handlers_in(admin_operations, admin),
            *handlers_in(member_operations, admin),
        ]
        self.machine.register(handlers)
        self.dispatcher = Dispatcher(handlers)
        self.audit = Audit(self.clock, settings.root_token)

        self.presence = PresenceReporter(self.id, self.replica.propose, self.clock, self.rng)
        self.auto_acks = AutoAcks(
            self.replica.propose, self.clock, lambda: self.hub.pacer.is_backlogged
        )
        self.metrics.observe(self.replica, self.hub, self.broker)

    @property
    def epoch(self) -> str:
        return self.replica.cluster_id

    @property
    def active_format(self) -> int:
        return self.replica.formats.active

    @property
    def has_data(self) -> bool:
        replica = self.replica
        is_sound = replica.repair.has_state and not replica.repair.is_under_way
        # A relay's state is a whole copy once it reaches the entry that added the relay.
        applied = replica.store.configuration
        is_filled = applied is not None and self.id in Members(applied).relays
        return is_sound and (replica.membership.may_vote or replica.ready or is_filled)

    def wall_time_ms(self) -> int:
        return self.replica.wall_clock.now_ms()

    def require_format(self, needed: int, what: str) -> None:
        formats = self.replica.formats
        if needed > formats.active:
            # A node that is behind may not have heard of the switch.
            if reason := self._outage():
                raise Unavailable(reason)
            raise ValidationError(
                f"{what} needs format {needed}, and the cluster is at format {formats.active}: "
                f"{formats.why_not(needed)}"
            )

    def after_started_writes(self, done: Callable[[], None]) -> None:
        postponed, tickets = self.machine.postponed, self.machine.postponed.started()
        wait_until(self.clock, lambda: tickets.isdisjoint(postponed.started()), _TASK_SECONDS, done)

    def after_erasure(self, done: Callable[[list[str]], None]) -> None:
        replica, index = self.replica, self.replica.store.erase_through

        def connected() -> dict[str, bool]:
            reports = replica.reporting.everyone()
            return {node: each.pulse.erased_through >= index for node, each in reports.items()}

        def finish() -> None:
            erased = connected()
            done([node for node in sorted(replica.membership.known.by_id) if not erased.get(node)])

        wait_until(self.clock, lambda: all(connected().values()), _TASK_SECONDS, finish)

    def why_not_ready(self) -> str | None:
        """A node that serves but has no vote must not let an operator take the next one down."""
        membership, reason = self.replica.membership, self._outage()
        if reason not in (None, OUT_OF_TOUCH):
            return reason
        if membership.is_relay:
            source = self.replica.route.source
            where = f"it takes its entries from {source}" if source else _NO_SOURCE
            return reason and f"{reason}: {where}"
        if not membership.is_voter:
            reason = "this node is a learner: it is catching up, and has no vote yet"
        elif not membership.may_vote:
            reason = "this node is recovering from the others, and has no vote yet"
        if reason and not membership.may_vote and membership.is_member:
            reason += f" (if it has a new address, run `raftcast member move {self.id} HOST:PORT`)"
        if reason and (old := sorted(self.replica.old_followers.waiting)):
            reason += f": upgrade {', '.join(old)}, which cannot catch up from this node"
        if reason and (absent := membership.absent_peers()):
            return f"{reason}: it is not connected to {', '.join(absent)}"
        if reason and not membership.could_elect():
            return (
                f"{reason}: too many voters have lost their logs for one to lead. Restore every "
                "node from a backup, or from what `raftcast backup --stale` takes of a sound one"
            )
        return reason

    def _outage(self) -> str | None:
        if self.replica.is_leaving:
            return STOPPING
        if self.replica.repair.is_under_way or self.replica.store.damage:
            return self.replica.repair.explain()
        membership = self.replica.membership
        if not membership.is_member and self.epoch:
            return f"this node is no member yet: run `raftcast member add {self.id} HOST:PORT`"
        if not membership.is_member:
            return f"no member of a cluster has answered at {', '.join(self._settings.join)}"
        if not self.epoch:
            reason = membership.why_not_formed() or f"{membership.identity.voters[0]} founds it"
            return f"the cluster has not formed: {reason}"
        return None if self.replica.ready else OUT_OF_TOUCH

    def welcome(self) -> Welcome:
        if reason := self._outage():
            raise Unavailable(reason)
        infos = self.replica.node_infos().values()
        return Welcome(
            node=self.id,
            epoch=self.epoch,
            active_format=self.replica.formats.active,
            keepalive_ms=self.keepalive_ms,
            endpoints=sorted(info.grpc_address for info in infos),
            http_endpoints=sorted(info.http_address for info in infos),
        )

    def stop(self, done: Callable[[], None]) -> None:
        """Hand leadership over, answer pending requests, and send clients elsewhere.

        Nothing needs saving: to the data, a stop is no different from a crash.
        """
        deadline = self.clock.now() + _LEAVE_SECONDS

        def finish_if_due() -> None:
            is_idle = self.replica.has_left and self.hub.budget.is_idle
            is_due = is_idle and not any(c.has_answers for c in self.hub.connections)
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
            writes=self.documents.versions_made + self.broker.outcomes[ACCEPTED],
            deliveries=sum(self.hub.table.events_sent.values()),
        )

    def _on_contact_changed(self, in_touch: bool) -> None:
        if not in_touch:
            self.hub.close_all(Unavailable(self._outage() or OUT_OF_TOUCH))
