"""Changes of members: an operator's, and those by which a learner comes to vote.

Each adds or takes one voter at most, so any majority of the old voters meets any of the new (Raft
dissertation, chapter 4). The leader appends one only when it has committed both the one before and
an entry of its own term. It never removes itself, but hands over to a node that does.

A vote belongs to a data folder. A learner's folder is named in one entry once it has caught up,
and the next makes it a voter. A voter that has lost its folder is made a learner, and goes the same
way. By then it holds the entry that took its vote, so it helps no node that lacks that entry, and
every other takes it for the new node that it is.
"""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from raftcast.cluster.configuration import LEARNER, VOTER, Members
from raftcast.cluster.engine import Engine
from raftcast.cluster.formats import Formats
from raftcast.cluster.handover import Handover
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Heartbeat, Links, Network
from raftcast.cluster.relays.route import Route
from raftcast.cluster.storage.journal import Journal, configuration_entry
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import Conflict, RaftcastError, Unavailable, error_from_code
from raftcast.protos.log_pb2 import Configuration
from raftcast.protos.peer_pb2 import ChangeRefusal, MemberChange, PeerMessage

FIRST_MEMBERS_FORMAT = 2
Changed = Callable[[RaftcastError | None], None]

_MOST_REQUESTS = 256
_UNANSWERED = "the change was not committed in time, and may yet be: see `raftcast member list`"
# A learner has caught up if it holds what was committed at most this long ago.
_CAUGHT_UP_SECONDS = 0.5
_PROBE_SECONDS = 1.0


@dataclass
class Changes:
    """The leader's part."""

    engine: Engine
    journal: Journal
    links: Links
    network: Network
    membership: Membership
    formats: Formats
    handover: Handover
    clock: Clock
    tuning: Tuning
    appended: Callable[[], None]

    def __post_init__(self) -> None:
        self._node = self.membership.identity.node
        self._committed_at = -math.inf, 0  # A recent moment, and the commit index then.
        self._probed_at: dict[str, float] = {}
        self._found: dict[str, str] = {}  # The folder that has answered at each one's address.

    def consider(self, change: MemberChange) -> None:
        """Make the change if now is the time for it. Raises if it is refused."""
        members = self._members
        if not self._may_change or change.key in members.configuration.keys:
            return
        heartbeat = self.links.heartbeat_of(change.node)
        if change.node == self._node:
            heartbeat = Heartbeat(address=self.membership.flags.addresses.get(self._node))
        changed = members.after(change, heartbeat)
        voters = Members(changed).voters
        if voters != members.voters and (refusal := self._why_no_majority(voters)):
            raise Conflict(f"without {change.node}, {refusal}")
        if self._node in voters:
            self._append(changed)
        else:
            self.handover.choose(max(self._live(voters), key=self.engine.matched_index))

    def advance(self) -> None:
        if (now := self.clock.now()) - self._committed_at[0] > _CAUGHT_UP_SECONDS:
            self._committed_at = now, self.journal.commit_index
        if not self._may_change:
            return
        for changed in filter(None, map(self._next_step, self.engine.followers)):
            if not self._why_no_majority(Members(changed).voters):
                self._append(changed)
                return

    @property
    def _members(self) -> Members:
        return self.membership.current

    @property
    def _may_change(self) -> bool:
        journal = self.journal
        committed = journal.entry(max(journal.first_index, journal.durable_index))
        return (
            self.engine.is_leader
            and committed.term == journal.term
            and self._members.index <= journal.durable_index
            and self.formats.active >= FIRST_MEMBERS_FORMAT
            and not self.handover.is_under_way
        )

    def _next_step(self, peer: str) -> Configuration | None:
        members, heartbeat = self._members, self.links.heartbeat_of(peer)
        if not heartbeat or not self.membership.shares_cluster(peer):
            return None
        if peer in members.voters:
            has_forgotten = heartbeat.without_vote and not heartbeat.HasField("recovery_term")
            if has_forgotten and self._is_at_its_address(peer, heartbeat.folder_id):
                return members.with_changed(peer, role=LEARNER, folder_id="")
        elif heartbeat.ready:
            if self.engine.matched_index(peer) < max(members.index, self._committed_at[1]):
                return None
            if members.by_id[peer].folder_id == heartbeat.folder_id:
                return members.with_changed(peer, role=VOTER) if self._live([peer]) else None
            if self._is_at_its_address(peer, heartbeat.folder_id):
                return members.with_changed(peer, folder_id=heartbeat.folder_id)
        return None

    def _is_at_its_address(self, peer: str, folder_id: str) -> bool:
        """Or a node that was given its id by mistake would take its place at its next restart."""

        def probed(found: bool | str) -> None:
            if found is True:
                self._found[peer] = folder_id

        now, is_found = self.clock.now(), self._found.get(peer) == folder_id
        if not is_found and now - self._probed_at.get(peer, -math.inf) > _PROBE_SECONDS:
            self._probed_at[peer] = now
            for address in self.membership.addresses_of(peer):
                self.network.probe(peer, address, probed, folder_id)
        return is_found

    def _live(self, nodes: list[str]) -> list[str]:
        recently = self.clock.now() - self.tuning.election_min_seconds

        def is_live(peer: str) -> bool:
            each = self.links.heartbeat_of(peer)
            is_fit = each is not None and each.electable and each.accepting
            return is_fit and self.links.up[peer].heard_at > recently

        return [node for node in nodes if node == self._node or is_live(node)]

    def _why_no_majority(self, voters: list[str]) -> str | None:
        live = self._live(voters)
        if 2 * len(live) > len(voters):
            return None
        others = ", ".join(voter for voter in voters if voter not in live)
        return (
            f"only {len(live)} of {len(voters)} voters would be up and voting, which is no "
            f"majority: first start or remove {others}"
        )

    def _append(self, changed: Configuration) -> None:
        identity = self.membership.identity
        changed.cluster_id, changed.index = identity.cluster_id, self.journal.last.number + 1
        own = Heartbeat(folder_id=identity.folder_id)
        heartbeats = self.membership.voter_heartbeats() | {self._node: own}
        # The founders' folders are named too, so that one which was replaced cannot come back.
        for member in changed.members:
            if member.role == VOTER and (each := heartbeats.get(member.id)):
                member.address = member.address or each.address
                member.folder_id = member.folder_id or ("" if each.without_vote else each.folder_id)
        self.engine.append(configuration_entry(changed))
        self.appended()


class _Request(NamedTuple):
    change: MemberChange
    deadline: float
    done: Changed


@dataclass
class ChangeRequests:
    """Changes on their way to the leader. Each is sent again until it is committed or refused."""

    changes: Changes
    membership: Membership
    route: Route
    links: Links
    clock: Clock
    rng: random.Random
    tuning: Tuning

    def __post_init__(self) -> None:
        self._requests: dict[int, _Request] = {}
        # So that a copy which was already on its way cannot succeed after the refusal.
        self._refusals: deque[ChangeRefusal] = deque(maxlen=_MOST_REQUESTS)

    def add(self, change: MemberChange, done: Changed) -> None:
        if len(self._requests) >= _MOST_REQUESTS:
            done(Unavailable("too many changes of members are waiting on this node"))
            return
        change.id = self.rng.getrandbits(63)
        deadline = self.clock.now() + self.tuning.change_timeout_seconds
        self._requests[change.id] = _Request(change, deadline, done)
        self._send(change)

    def on_request(self, peer: str, change: MemberChange) -> None:
        if refusal := next((each for each in self._refusals if each.id == change.id), None):
            self.links.offer(peer, PeerMessage(change_refusal=refusal))
        elif self.changes.engine.is_leader or peer in self.membership.known.relays:
            self._send(change)

    def on_refusal(self, refusal: ChangeRefusal) -> None:
        """Another node's is kept for its next copy to find."""
        if request := self._requests.pop(refusal.id, None):
            request.done(error_from_code(refusal.code, refusal.reason))
        else:
            self._refusals.append(refusal)

    def answer_committed(self) -> None:
        keys = self.membership.known.configuration.keys
        for request in [each for each in self._requests.values() if each.change.key in keys]:
            self._requests.pop(request.change.id).done(None)

    def on_heartbeat_timer(self) -> None:
        self.answer_committed()
        for request in list(self._requests.values()):
            if self.clock.now() > request.deadline:
                self._requests.pop(request.change.id).done(Unavailable(_UNANSWERED))
            else:
                self._send(request.change)

    def _send(self, change: MemberChange) -> None:
        if not self.changes.engine.is_leader:
            self.links.offer(self.route.upstream, PeerMessage(member_change=change))
            return
        try:
            self.changes.consider(change)
        except RaftcastError as error:
            self.on_refusal(ChangeRefusal(id=change.id, code=error.code, reason=str(error)))
