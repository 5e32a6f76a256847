"""One member of the replicated log: joins its parts, and routes messages between them.

It does no I/O of its own and owns no thread. Whatever happens (a frame, a proposal, a finished
sync, the timer) changes memory and asks for a step. A step ticks PySyncObj, applies what is
committed, sends the next batch, starts a sync and releases the messages that waited for one.

An exception from any method but `propose` is fatal to the process.
"""

import logging
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from raftcast.cluster.applier import Applier, Machine
from raftcast.cluster.changes import ChangeRequests, Changes
from raftcast.cluster.configuration import Members
from raftcast.cluster.digests import Digests
from raftcast.cluster.election import Election
from raftcast.cluster.engine import Engine
from raftcast.cluster.erasure import Erasure
from raftcast.cluster.flow_control import FlowControl
from raftcast.cluster.formats import Formats, OldFollowers
from raftcast.cluster.forwarding import Forwarding
from raftcast.cluster.handover import Handover
from raftcast.cluster.log_time import LogTimeSource, QuorumContact
from raftcast.cluster.membership import Membership, PeerFlags
from raftcast.cluster.peers.links import Heartbeat, Link, Links, Network, NodeInfo
from raftcast.cluster.postponing import Postponing
from raftcast.cluster.proposals import Done, Proposals
from raftcast.cluster.read_index import FIRST_READ_INDEX_FORMAT, ReadIndex
from raftcast.cluster.relays.feeds import Feeds, take_feed
from raftcast.cluster.relays.reports import Reporting
from raftcast.cluster.relays.route import Route
from raftcast.cluster.repair import Repair
from raftcast.cluster.replication import Follower
from raftcast.cluster.snapshots import SnapshotReceiver, SnapshotSender
from raftcast.cluster.storage.compaction import Compactor
from raftcast.cluster.storage.data_folder import open_data_folder
from raftcast.cluster.storage.disk import Disk
from raftcast.cluster.storage.journal import Position
from raftcast.cluster.storage.scan import Scan
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.cluster.wall_clock import WallClock
from raftcast.core.clock import Clock
from raftcast.core.errors import Unavailable
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION
from raftcast.core.limits import COMMAND_DEADLINE_MS
from raftcast.core.workers import Workers
from raftcast.protos.peer_pb2 import Hello, PeerMessage

log = logging.getLogger(__name__)

OUT_OF_TOUCH = "this node is out of touch with a quorum"
STOPPING = "this node is stopping"
_SKIPPED = "this node fell behind and skipped to a snapshot"

_FREQUENT = {"append", "append_reply", "forward", "feed", "reports"}
_FREQUENT |= {"read_index_request", "read_index_reply", "read_round", "read_round_echo"}


@dataclass(frozen=True)
class Environment:
    """All that differs between a real node and a simulated one."""

    clock: Clock
    network: Network
    disk: Disk
    rng: random.Random
    tuning: Tuning
    workers: Workers


@dataclass(frozen=True)
class Listeners:
    contact_changed: Callable[[bool], None]
    removed: Callable[[], None]
    # Each gets a duration in seconds.
    committed: Callable[[float], None]
    synced: Callable[[float], None]


class Replica:
    def __init__(
        self,
        flags: PeerFlags,
        node_info: Callable[[], NodeInfo],
        machine: Machine,
        environment: Environment,
        listeners: Listeners,
    ) -> None:
        clock, disk = environment.clock, environment.disk
        rng, tuning = environment.rng, environment.tuning
        self._clock, self._disk, self._tuning = clock, disk, tuning
        self._listeners, self._node_info = listeners, node_info

        self.network, node = environment.network, flags.node
        identity, journal, store, damage = open_data_folder(disk, node, flags.voters, rng, machine)
        self.journal = journal
        self.store: Store = store
        self.links = links = Links(environment.network, journal, tuning)
        self.membership = Membership(identity, flags, disk, journal, links, clock, rng, tuning)
        self.formats = Formats(store, links, self.membership)
        self._engine = engine = Engine(
            node, journal, clock, tuning, self._send, self._send_snapshot
        )
        self._election = Election(engine, journal, links, self.membership, clock, rng, tuning)
        self._handover = Handover(engine, self._election, journal, links, self.membership, clock)
        self.old_followers = old = OldFollowers(engine, journal, links, self._handover, clock)
        self.route = route = Route(
            engine,
            self._election,
            journal,
            links,
            self.network,
            self.membership,
            clock,
            tuning,
        )
        self._changes = Changes(
            engine,
            journal,
            links,
            self.network,
            self.membership,
            self.formats,
            self._handover,
            clock,
            tuning,
            self._follow_members,
        )
        self.change_requests = ChangeRequests(
            self._changes, self.membership, route, links, clock, rng, tuning
        )
        self._follower = Follower(engine, journal, links)
        self._sender = SnapshotSender(store, disk, links, rng, tuning, self.wake)
        for_relays = SnapshotSender(store, disk, links, rng, tuning, self.wake)
        self._feeds = Feeds(node, journal, store, links, for_relays, clock, tuning, self.wake)
        self.reporting = Reporting(
            links, journal, self.membership, route, self._feeds, clock, self.heartbeat
        )
        self._receiver = SnapshotReceiver(
            store, disk, journal, links, self._on_installed, self._on_caught_up, self.wake
        )
        self._flow = FlowControl(
            engine, journal, store, links, self.membership, self._sender, old, clock, tuning
        )
        self._compactor = Compactor(journal, store, tuning, self._flow.needed_index, self.wake)
        self.erasure = Erasure(
            store, journal, disk, clock, self._flow.needed_index, self._receiver.drop, self.wake
        )
        self._proposals = Proposals(clock, rng, tuning, listeners.committed)
        self._reads = ReadIndex(
            engine, journal, store, links, self.membership, route, clock, rng, tuning
        )
        self._forwarding = Forwarding(
            engine,
            journal,
            links,
            self.membership,
            route,
            self._handover,
            self._proposals,
            clock,
            tuning,
        )
        self._log_time = LogTimeSource(clock, tuning)
        self._contact = QuorumContact(clock, tuning, self._on_contact_changed)
        self._postponing = Postponing(
            machine.postponed, store, self.membership, clock, self._on_prepared
        )
        self.wall_clock = WallClock(clock, links, self.membership, lambda: route.source)
        self.digests = Digests(store, self.membership)
        self._applier = Applier(
            machine, journal, store, self._proposals, self._contact, self.digests, clock, tuning
        )
        self.repair = repair = Repair(
            store,
            journal,
            engine,
            self._election,
            self._handover,
            links,
            self.membership,
            clock,
            self._stop_serving,
            self._on_emptied,
        )
        if damage:
            repair.begin(damage)
        self.scan = Scan(
            store,
            journal,
            lambda: self.membership.identity,
            disk,
            clock,
            tuning,
            self._on_mended,
        )

        self.snapshots_installed = 0
        self._last_node_infos: dict[str, NodeInfo] = {}
        self._step_is_due, self._awake_at = False, clock.now()
        self._announced: tuple[object, ...] = ()
        self._logged_leader: tuple[str | None, int] = None, 0
        self._followed: tuple[Members, Members] | None = None
        self._follow_members()
        store.on_damage = self.wake
        self.scan.start()
        clock.call_later(0, self._on_heartbeat_timer)
        clock.call_later(tuning.state_commit_seconds, self._on_commit_timer)

    # For the node's clients

    @property
    def ready(self) -> bool:
        return self._contact.is_current and not self.store.damage

    @property
    def leader(self) -> str | None:
        return self.route.leader

    @property
    def role(self) -> str:
        if self._engine.is_leader:
            return "leader"
        if standing := self.membership.standing:
            return standing
        return "candidate" if self._engine.is_candidate else "follower"

    def propose(
        self,
        commands: Sequence[bytes],
        done: Done,
        rows: int = 0,
        writes: int = 0,
        owner: Hashable = None,
    ) -> None:
        """Commit the commands in one entry, or raise a RaftcastError.

        With none, it is a read barrier: when `done` runs, the state includes every write that
        was acknowledged anywhere before this call. `rows` is what the commands add to the usual
        cost of applying them, so that costly ones do not share an entry, and `writes` is how many
        they hold between them. Owners take turns, and only one owner's proposals keep their order.
        """
        if self.is_leaving:
            raise Unavailable(STOPPING)
        if not self.repair.has_state:
            raise Unavailable(self.repair.explain())
        self._contact.check()
        # A node that is catching up can queue a read, but a write's deadline needs the log time.
        if not self.ready and (commands or not self.route.has_leader):
            raise Unavailable(OUT_OF_TOUCH)
        if commands or not self.ready or self.formats.active < FIRST_READ_INDEX_FORMAT:
            self._proposals.add(commands, done, rows, writes, owner)
        else:
            self._reads.add(done)
        self.wake()

    def leave(self) -> None:
        """Take no more proposals, finish those pending, and let another node lead."""
        self._handover.leave()
        self._send_heartbeats()
        self._check_timeouts_and_roles()

    def hand_over_to(self, successor: str) -> None:
        """Ask the leader to transfer leadership. There is no reply: watch `leader`."""
        if self._engine.is_leader:
            self._handover.choose(successor)
            self.wake()
        else:
            self.links.offer(self.route.upstream, PeerMessage(hand_over_to=successor))

    @property
    def is_leaving(self) -> bool:
        return self._handover.is_leaving

    @property
    def has_left(self) -> bool:
        is_idle = self._proposals.is_empty and self._reads.is_empty
        return self.is_leaving and is_idle and self._handover.is_over

    def node_infos(self) -> dict[str, NodeInfo]:
        """Each node's last reported info, whether or not it is still connected."""
        return self._last_node_infos | {self.membership.identity.node: self._node_info()}

    def heartbeat(self) -> Heartbeat:
        identity, applied = self.membership.identity, self.store.applied.number
        reported = [heartbeat.commit_index for heartbeat in self.links.heartbeats().values()]
        has_digest = self.store.active_format > FIRST_FORMAT and not self.store.damage
        return Heartbeat(
            cluster_id=identity.cluster_id,
            folder_id=identity.folder_id,
            founders=identity.founders,
            backup=identity.backup,
            role=self.role,
            leading=self._engine.is_leader and self._flow.is_fit_to_lead,
            slow_disk=self._flow.last_sync_was_slow,
            accepting=self._flow.is_accepting,
            recovery_term=self.membership.recovery_term,
            electable=self._is_electable,
            ready=self.ready and not self.is_leaving,
            commit_index=self.journal.commit_index,
            applied_index=applied,
            lag=max([self.journal.commit_index, *reported]) - applied,
            active_format=self.formats.active,
            highest_format=FORMAT_VERSION,
            needs_snapshot_from=self.repair.needs_snapshot_from,
            digest=self.store.digest if has_digest else None,
            prepared=self._postponing.commands.prepared,
            erased_through=self.erasure.erased_through,
            unix_ms=self.wall_clock.own_ms(),
            installed_index=self.store.installed_index,
            agreed_through=self.digests.agreed_with_voters(),
            card=self._node_info(),
            configuration_index=self.membership.known.index,
            changing=self.membership.is_changing,
            without_vote=not self.membership.may_vote,
            leader=self.leader if self.route.has_leader else None,
            source=self.route.source,
            agreed_unix_ms=self.wall_clock.agreed_ms() if self.membership.known.relays else None,
            address=self.membership.flags.addresses.get(identity.node),
        )

    # For the network

    @property
    def cluster_id(self) -> str:
        return self.membership.identity.cluster_id

    def hello(self, dialed: str | None) -> Hello:
        identity, known = self.membership.identity, self.membership.known
        return Hello(
            node=identity.node,
            voters=identity.voters,
            cluster_id=identity.cluster_id,
            folder_id=identity.folder_id,
            members_changed=bool(known.index) or not identity.voters,
            dialed=dialed,
            dials_voter=bool(known.index) and dialed in known.voters,
        )

    def admits(self, peer: str, cluster_id: str, dials_voter: bool) -> bool:
        return self.membership.admits(peer, cluster_id, dials_voter)

    def link_up(self, peer: str) -> None:
        self.links.up[peer] = Link()
        self._engine.forget_match(peer)  # It may have come back without its disk.
        self._follower.on_new_link()
        if peer == self._engine.leader and not self.membership.is_relay:
            self._proposals.fail_in_flight_as_unknown("the connection to the leader broke")
        self._send_heartbeats([peer])

    def link_down(self, peer: str) -> None:
        del self.links.up[peer]
        self._sender.stop(peer)
        self._feeds.stop(peer)
        self.reporting.forget(peer)
        self.old_followers.waiting.discard(peer)
        if peer == self._engine.leader:
            self._election.lost_leader()
        self._check_timeouts_and_roles()

    def receive(self, peer: str, message: PeerMessage) -> None:
        kind = message.WhichOneof("kind")
        if kind == "pulse":
            self._note_heartbeat(peer, message)
        if not self.membership.shares_cluster(peer) or self.membership.is_removed:
            return
        if message.term > self.journal.term:
            self._sender.stop_all()
            self._engine.adopt_term(peer, message.term)
        if self.membership.is_relay or peer in self._feeds.feeds:
            self._receive_on_relay_link(peer, kind, message)
        elif kind == "reports":
            self._note_reports(peer, message)
        elif kind == "pre_vote_request":
            self._election.on_pre_vote_request(peer, message.pre_vote_request)
        elif kind == "pre_vote_grant":
            self._election.on_pre_vote_grant(peer, message.pre_vote_grant)
        elif message.term < self.journal.term:
            pass  # Nothing from an earlier term counts. Our next heartbeat tells its sender.
        elif kind == "member_change":
            self.change_requests.on_request(peer, message.member_change)
        elif kind == "change_refusal":
            self.change_requests.on_refusal(message.change_refusal)
        elif self._engine.is_leader:
            self._receive_as_leader(peer, kind, message)
        else:
            self._receive_as_follower(peer, kind, message)
        if kind not in _FREQUENT:
            self._check_timeouts_and_roles()
        elif kind != "append_reply" or not self._engine.is_leader or self._leader_has_work:
            self.wake()

    def wake(self) -> None:
        if not self._step_is_due:
            self._step_is_due = True
            self._clock.call_later(0, self._step)

    # Messages

    @property
    def _is_electable(self) -> bool:
        return self.membership.may_vote and not self.is_leaving and self.repair.has_state

    @property
    def _leader_has_work(self) -> bool:
        """After a sync or a follower's reply. Of those that an entry brings, one commits it."""
        return self._engine.tick_is_due or bool(self._engine.hidden) or self._handover.is_under_way

    def _note_heartbeat(self, peer: str, message: PeerMessage) -> None:
        heartbeat = message.pulse
        self.membership.on_heartbeat(peer, heartbeat, message.term)
        if self.links.up[peer].heartbeat:
            self._last_node_infos[peer] = heartbeat.card
            self.formats.note_heartbeats()
            self.digests.on_heartbeat(peer, heartbeat)
            self._feeds.on_heartbeat(peer, heartbeat)
        self._follow_members()

    def _receive_as_leader(self, peer: str, kind: str | None, message: PeerMessage) -> None:
        match kind:
            case "append_reply" | "pulse" if peer not in self._engine.followers:
                pass
            case "append_reply" if message.append_reply.accepted:
                self._engine.follower_accepted(peer, message.append_reply.index)
            case "append_reply":
                self._engine.follower_refused(peer, message.append_reply.index)
            case "forward":
                self._forwarding.on_forward(message)
            case "read_index_request":
                self._reads.on_request(peer, message.read_index_request)
            case "read_round_echo":
                self._reads.on_echo(peer, message.read_round_echo)
            case "hand_over_to":
                self._handover.choose(message.hand_over_to)
            case "snapshot_reply":
                self._sender.on_reply(peer, message.snapshot_reply)
            case "pulse" if self.membership.takes_entries(peer, message.pulse):
                self._engine.follower_is_alive(peer)
                if message.pulse.recovery_term >= self.journal.term:
                    self._sender.stop_all()
                    self._election.renew_term_for(peer)
                elif least := message.pulse.needs_snapshot_from:
                    self._refill(peer, least)

    def _receive_as_follower(self, peer: str, kind: str | None, message: PeerMessage) -> None:
        if kind in ("append", "snapshot_part") or message.pulse.leading:
            if self._engine.leader != peer:
                self._engine.follow(peer)
            self._election.heard_leader()
        match kind:
            case "append" if self._flow.is_accepting and not self.repair.needs_snapshot_from:
                self._follower.on_append(peer, message.append)
                if message.append.entries or not self.membership.may_vote:
                    self._follow_members()
            case "read_index_reply":
                self._reads.on_reply(message.read_index_reply)
            case "read_round":
                self._reads.on_round(peer, message.read_round)
            case "snapshot_part" if self._flow.is_accepting:
                self._receiver.on_part(peer, message.snapshot_part)
            case "snapshot_part":
                self._receiver.end(peer, message.snapshot_part)
            case "vote_request":
                self._election.on_vote_request(peer, message.vote_request)
            case "vote_grant":
                self._election.on_vote_grant(peer)
            case "take_over" if peer == self._engine.leader and self._is_electable:
                if self.membership.may_stand:
                    self._election.campaign()
            case "pulse" if peer == self._engine.leader and not message.pulse.leading:
                self._election.lost_leader()

    def _receive_on_relay_link(self, peer: str, kind: str | None, message: PeerMessage) -> None:
        """Only a batch belongs to a term. All that comes down is committed."""
        match kind:
            case "reports":
                self._note_reports(peer, message)
            case "feed":
                self.links.up[peer].heard_at = self._clock.now()
                take_feed(message.feed, self.journal, self._engine)
                if not self._flow.is_accepting:
                    self._send_heartbeats([peer])
            case "snapshot_part" if self._flow.is_accepting:
                self._receiver.on_part(peer, message.snapshot_part)
            case "snapshot_part":
                self._receiver.end(peer, message.snapshot_part)
            case "read_index_reply":
                self._reads.on_reply(message.read_index_reply)
            case "change_refusal":
                self.change_requests.on_refusal(message.change_refusal)
            case _ if peer not in self._feeds.feeds:
                pass
            case "snapshot_reply":
                self._feeds.snapshots.on_reply(peer, message.snapshot_reply)
            case "forward":
                self._feeds.hurry(peer)
                self._forwarding.on_forward(message)
            case "read_index_request":
                self._feeds.hurry(peer)
                self._reads.on_relay_request(peer, message.read_index_request)
            case "member_change":
                self.change_requests.on_request(peer, message.member_change)
            case "hand_over_to":
                self.hand_over_to(message.hand_over_to)

    def _note_reports(self, peer: str, message: PeerMessage) -> None:
        self.links.up[peer].reports = reports = message.reports.reports
        members = self.membership.known.by_id
        self._last_node_infos |= {r.node: r.pulse.card for r in reports if r.node in members}

    def _send(self, peer: str, message: PeerMessage) -> None:
        if self.membership.shares_cluster(peer):
            self.links.send(peer, message)
            if self.links.congested(peer):
                self._engine.set_visible(peer, False)

    def _send_snapshot(self, peer: str, least_index: int = 0) -> None:
        self._engine.set_visible(peer, False)
        if not self.old_followers.must_wait(peer) and self.repair.has_state:
            self._sender.start(peer, least_index)

    def _refill(self, peer: str, least_index: int) -> None:
        """The peer once applied that entry, so it is committed, whether or not a majority is up."""
        self._engine.skip_to(min(least_index, self.journal.last.number))
        if self.store.applied.number >= least_index:
            self._send_snapshot(peer, least_index)

    def _send_heartbeats(self, peers: Sequence[str] = ()) -> None:
        message, known = PeerMessage(pulse=self.heartbeat()), self.membership.known
        for peer in peers or self.links.up:
            theirs = self.links.up[peer].configuration_index
            if theirs is None or theirs < known.index:
                message.pulse.configuration.CopyFrom(known.configuration)
            else:
                message.pulse.ClearField("configuration")
            if not self.links.socket_is_full(peer):
                self.links.send(peer, message)

    # Steps

    def _step(self) -> None:
        """Runs several times for each commit, so it leaves out all that can wait."""
        self._step_is_due = False
        self._reset_timeouts_after_pause()
        if self.store.damage:
            self._discard_state()
        if self._engine.is_leader:
            if self._engine.hidden:
                self._flow.update_visibility()
            if self._engine.tick_is_due:
                self._engine.tick()
            self._handover.advance()
        if self.journal.configurations:
            self._follow_members()
        self._flush()  # First, so that replication and the sync overlap with apply.
        if self._applier.has_work:
            self._contact.check()
            self._applier.apply_some()
            self._compactor.compact_if_due()
            if self.store.damage:  # At once, since memory may hold half of an entry.
                self._discard_state()
            elif self._applier.has_work:
                self.wake()
        if self._feeds.feeds:
            self._feeds.advance()
        self._postponing.prepare_soon()
        self._send_batch()
        if not self._reads.is_empty:
            self._reads.advance()

    def _flush(self) -> None:
        # No entry commits before the leader's next sync, so all that it will hold go out together.
        if self.journal.syncing_since is None:
            self._engine.send_appended()
        self.journal.sync(self._disk, self._clock, self._on_synced)
        self.links.release_synced()

    def _check_timeouts_and_roles(self) -> None:
        """The work that `_step` leaves out: timeouts, elections and membership."""
        self._reset_timeouts_after_pause()
        self._contact.check()
        self._follow_members()
        self.route.advance(self.ready, bool(self.digests.differs_from))
        self._flow.update_visibility()
        self.repair.advance()
        if not self.repair.is_under_way:
            self.erasure.advance()
        if not self._flow.is_stalled and not self.is_leaving and self.repair.may_campaign:
            self._election.pre_vote_if_due()
        self._engine.tick()
        if not self._engine.is_leader:
            self._sender.stop_all()
        self.old_followers.advance()
        self._changes.advance()
        self._announce_changes()
        self.wake()

    def _reset_timeouts_after_pause(self) -> None:
        """A large entry stalls every node at once, which must not count as a peer's timeout."""
        now, before = self._clock.now(), self._awake_at
        self._awake_at = now
        if now - before > self._tuning.election_min_seconds / 2:
            self._election.restart_timeout()
            for peer in self.membership.voter_heartbeats() if self._engine.is_leader else ():
                self._engine.follower_is_alive(peer)

    def _on_heartbeat_timer(self) -> None:
        self._clock.call_later(self._tuning.heartbeat_seconds, self._on_heartbeat_timer)
        self._proposals.expire()
        self._forwarding.on_heartbeat_timer()
        self._reads.on_heartbeat_timer()
        self.membership.on_heartbeat_timer()
        self.change_requests.on_heartbeat_timer()
        self._check_timeouts_and_roles()
        self._send_heartbeats()
        self.reporting.send()

    def _on_commit_timer(self) -> None:
        self._clock.call_later(self._tuning.state_commit_seconds, self._on_commit_timer)
        self.store.commit()
        self.journal.sync_marker(self._disk)

    def _on_synced(self, seconds: float) -> None:
        if self._engine.is_leader:
            self._engine.leader_synced()
        self._flush()
        self._listeners.synced(seconds)
        self._flow.note_sync(seconds)
        leader_has_work = self._engine.is_leader and self._leader_has_work
        if leader_has_work or self._applier.has_work or self._feeds.feeds:
            self.wake()

    def _send_batch(self) -> None:
        if self._proposals.in_flight:
            return
        term = self.journal.term
        time_is_due = self._engine.is_leader and self._log_time.due(term)
        resumed = self._postponing.due() if self._engine.is_leader and self.ready else []
        if not (self._proposals.waiting or time_is_due or resumed or not self.ready):
            return
        if (upstream := self.route.upstream) is None or not self.route.has_leader:
            return
        if not self.repair.has_state or not self.membership.is_member:
            return
        if not self._engine.is_leader and self.links.socket_is_full(upstream):
            return
        batch = self._proposals.take_batch(term, self.formats.active)
        batch.deadline_ms = self.store.log_time_ms + COMMAND_DEADLINE_MS
        batch.resumed.extend(resumed)
        if time_is_due:
            batch.log_time_ms = self._log_time.take(term, self.store.log_time_ms)
        if self._engine.is_leader:
            self._forwarding.append(batch.SerializeToString())
            self._flush()
        else:
            self._forwarding.forward(upstream, batch)

    def _follow_members(self) -> None:
        """Must follow whatever may change the log's configurations, before the next tick."""
        membership = self.membership
        membership.follow_log()
        membership.advance()
        before, (current, known) = self._followed, (now := (membership.current, membership.known))
        if now == before:
            return
        self._followed = now
        self._engine.configure(current.voters, current.learners, not membership.is_changing)
        self._flow.update_visibility()
        for peer in self.links.up:
            if peer not in self._engine.followers:
                self._sender.stop(peer)
        self._last_node_infos = {n: i for n, i in self._last_node_infos.items() if n in known.by_id}
        self.digests.keep_only(known.by_id)
        if before:
            self._send_heartbeats()
            self.change_requests.answer_committed()
            self.wake()
        if membership.is_removed and not self.is_leaving:
            self._handover.leave()
            self._proposals.fail_all(STOPPING)
            self._reads.fail_all(STOPPING)
            self._clock.call_later(0, self._listeners.removed)

    def _on_installed(self, position: Position) -> None:
        if not self.journal.holds(*position):
            self.journal.reset(position, self.store.configuration)
        self._engine.skip_to(position.number)
        self._follow_members()
        self.snapshots_installed += 1
        self.digests.forget()
        self._proposals.fail_in_flight_as_unknown(_SKIPPED)
        self._proposals.fail_postponed(_SKIPPED)

    def _on_caught_up(self, sender: str, index: int) -> None:
        if self.membership.is_relay:
            self._engine.skip_to(index)
            self._send_heartbeats()
        else:
            self._follower.acknowledge(sender, index)

    def _discard_state(self) -> None:
        if not self.store.is_being_replaced:
            self.repair.discard_if_damaged()
        elif self._contact.is_current:
            self._stop_serving()

    def _stop_serving(self) -> None:
        self._sender.stop_all()
        self._feeds.snapshots.stop_all()
        self._contact.lose()

    def _on_prepared(self) -> None:
        self._send_heartbeats()
        self.wake()

    def _on_mended(self) -> None:
        self.repair.note_mended_file()
        self.wake()

    def _on_emptied(self) -> None:
        self.digests.forget()
        self._send_heartbeats()
        self.wake()

    def _on_contact_changed(self, in_touch: bool) -> None:
        if in_touch:
            self.repair.on_caught_up()
        else:
            self._proposals.fail_all(OUT_OF_TOUCH)
            self._reads.fail_all(OUT_OF_TOUCH)
        self._announce_changes()
        self._listeners.contact_changed(in_touch)

    def _announce_changes(self) -> None:
        """Send a heartbeat as soon as what others act on changes, so that they need not wait."""
        leadership = self.leader, self.journal.term
        if leadership[0] is not None and leadership != self._logged_leader:
            log.info("%s leads term %d", *leadership)
            self._logged_leader = leadership
        news = leadership, self.ready, self.membership.identity.state, self.route.source
        if news != self._announced:
            self._announced = news
            self._send_heartbeats()
