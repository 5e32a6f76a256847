"""How a node comes to belong to a cluster, who else does, and when it may acknowledge and vote.

Two configurations matter. The `current` one is the last in the log, committed or not, and decides
what a majority is. The `known` one is the latest known to be committed, whether from the log or
from a heartbeat, and decides whom to dial and to listen to.

    FORMING -> VOTING       The first voter sees that every other is forming too, all empty or all
                            from one backup, and founds the cluster from their folders. The others
                            find their folder in its list, which proves that they have lost no
                            vote and no entry.
    FORMING -> RECOVERING   The cluster exists and this folder is no founder: it is a new node's,
                            or a disk was replaced.
    VOTING -> RECOVERING    Damage is found at start-up (data_folder.py).
    RECOVERING -> VOTING    The known configuration names this folder (changes.py), or see below.
    any -> REMOVED          It no longer lists this node, or gives its vote to another folder.

A recovering voter may have forgotten a vote, or an entry that only it and one other node held.
Each vote or acknowledgement went to another voter, whose term is at least the one it was sent in.
So the node takes no entries until it has heard every other voter's term, and it votes only once it
holds an entry committed in a later term than all of those. That entry's leader was elected without
it, so the log up to there includes every entry that it ever helped to commit. This is for format 1
only, whose voters are fixed. From format 2 on the node comes back as a learner, which also shuts
out its old folder.
"""

import dataclasses
import logging
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from raftcast.cluster.configuration import Members
from raftcast.cluster.peers.links import Heartbeat, Links
from raftcast.cluster.storage.disk import Disk
from raftcast.cluster.storage.identity import FolderIdentity, NodeState, random_id
from raftcast.cluster.storage.journal import ORIGIN, Journal
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import FatalError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.protos.log_pb2 import Configuration

log = logging.getLogger(__name__)

JOINING = "joining"


class PeerFlags(NamedTuple):
    """What a node is told of its cluster when it starts."""

    node: str
    voters: Sequence[str]  # To found it with. None if this node joins.
    addresses: Mapping[str, str]
    join: Sequence[str]  # Addresses at which to ask who the members are.


def _describe_backup(backup: str) -> str:
    return f"backup {backup[:12]}" if backup else "no backup"


class Membership:
    known: Members
    is_voter: bool
    is_relay: bool
    current: Members
    peers: list[str]  # The other voters of the current configuration.

    def __init__(
        self,
        identity: FolderIdentity,
        flags: PeerFlags,
        disk: Disk,
        journal: Journal,
        links: Links,
        clock: Clock,
        rng: random.Random,
        tuning: Tuning,
    ) -> None:
        self.identity, self.flags, self._node = identity, flags, identity.node
        self._disk, self._journal, self._links = disk, journal, links
        self._clock, self._rng = clock, rng
        self._rounds_to_wait = tuning.founding_heartbeats
        self._foreign: dict[str, str] = {}
        self._heard_terms: dict[str, int] = {}
        self._use_known(Members(identity.known_configuration(flags.addresses)))
        self._use_current(None)
        self.follow_log()

    # This node

    @property
    def is_member(self) -> bool:
        return self._node in self.known.by_id and not self.is_removed

    @property
    def is_removed(self) -> bool:
        return self.identity.state is NodeState.REMOVED

    @property
    def may_vote(self) -> bool:
        """A learner may too: it is asked only by a candidate whose log has its promotion."""
        return self.identity.state is NodeState.VOTING and not self.is_relay

    @property
    def may_stand(self) -> bool:
        return self.may_vote and self._node in self.current.voters

    @property
    def may_acknowledge(self) -> bool:
        is_uncounted = self.is_member and not self.is_voter
        return self.may_vote or is_uncounted or self.recovery_term is not None

    @property
    def standing(self) -> str | None:
        """Its role, unless it is a voter with a vote."""
        state = self.identity.state
        if state is NodeState.REMOVED or (state is NodeState.FORMING and self.identity.voters):
            return state.value
        if not self.is_member:
            return JOINING
        if not self.is_voter:
            return "relay" if self.is_relay else "learner"
        return None if self.may_vote else state.value

    @property
    def recovery_term(self) -> int | None:
        """While recovering, the highest term of the other founders, once all have been heard."""
        heard_all = len(self._heard_terms) == len(self.identity.voters) - 1
        if self.identity.state is NodeState.RECOVERING and heard_all and not self.known.index:
            return max(self._heard_terms.values(), default=0)
        return None

    # The others

    @property
    def majority(self) -> int:
        return self.current.majority

    @property
    def is_changing(self) -> bool:
        return self.current.index > self.known.index

    def is_majority(self, nodes: Iterable[str]) -> bool:
        return len(set(nodes).intersection(self.current.voters)) >= self.current.majority

    def addresses_of(self, peer: str) -> list[str]:
        """The stored one first."""
        both = self.known.by_id[peer].address, self.flags.addresses.get(peer)
        return list(dict.fromkeys(filter(None, both)))

    def admits(self, peer: str, cluster_id: str, dials_voter: bool = False) -> bool:
        """Whether to talk to a peer of that cluster. Raises if a majority is of another one."""
        own = self.identity.cluster_id
        if not own or cluster_id in ("", own):
            self._foreign.pop(peer, None)
            return True
        # Wiped founders may have founded a second cluster before the later voters reached them.
        may_be_second = not self.known.index and not self.identity.backup
        has_a_say = peer in self.known.voters or (dials_voter and may_be_second)
        if has_a_say and not self.shares_cluster(peer):
            self._foreign[peer] = cluster_id
        if list(self._foreign.values()).count(cluster_id) >= self.known.majority:
            raise FatalError(
                f"the data folder belongs to cluster {own}, but the other nodes are cluster "
                f"{cluster_id}: start this node with its own folder, or an empty one and --join"
            )
        return False

    def shares_cluster(self, peer: str) -> bool:
        heartbeat, own = self._links.heartbeat_of(peer), self.identity.cluster_id
        return bool(own and heartbeat and heartbeat.cluster_id == own)

    def takes_entries(self, peer: str, heartbeat: Heartbeat) -> bool:
        """It may believe itself a learner, while this node would count it as a voter."""
        has_forgotten = heartbeat.without_vote and not heartbeat.HasField("recovery_term")
        return heartbeat.accepting and not (has_forgotten and peer in self.current.voters)

    def voter_heartbeats(self) -> dict[str, Heartbeat]:
        heartbeats = ((peer, self._links.heartbeat_of(peer)) for peer in self.known.voters)
        return {peer: heartbeat for peer, heartbeat in heartbeats if heartbeat}

    def electable_peers(self) -> list[str]:
        """The peers that could take part in an election now, and stay for its term."""
        heartbeats = ((peer, self._links.heartbeat_of(peer)) for peer in self.peers)
        return [peer for peer, each in heartbeats if each and each.electable and each.accepting]

    def could_elect(self) -> bool:
        """Whether a majority may vote, if all that are absent may."""
        roles = [heartbeat.role for heartbeat in self.voter_heartbeats().values()]
        forgetful = [*roles, self.standing].count(NodeState.RECOVERING)
        return len(self.known.voters) - forgetful >= self.known.majority

    def absent_peers(self) -> list[str]:
        present = self._node, *self.voter_heartbeats()
        return [peer for peer in self.known.voters if peer not in present]

    def why_not_formed(self) -> str | None:
        """What this node sees that keeps a cluster from forming."""
        for peer, heartbeat in self._links.heartbeats().items():
            if heartbeat.role == JOINING:
                return f"{peer} was started with --join, and so founds nothing"
            if heartbeat.backup != self.identity.backup:
                return (
                    f"{peer} holds {_describe_backup(heartbeat.backup)} and this node "
                    f"{_describe_backup(self.identity.backup)}; all must start from the same"
                )
        if absent := self.absent_peers():
            return f"its first start needs every voter, and waits for {', '.join(absent)}"
        return None

    # What changes them

    def on_heartbeat(self, peer: str, heartbeat: Heartbeat, term: int) -> None:
        """A heartbeat carries its sender's known configuration, if that may be news."""
        link, news = self._links.up[peer], heartbeat.configuration
        link.heartbeat, link.term, link.heard_at = None, term, self._clock.now()
        dials_voter = bool(news.index) and {self._node, peer} <= {*Members(news).voters}
        if not self.admits(peer, heartbeat.cluster_id, dials_voter):
            return
        is_restoring = self.identity.backup and self.identity.state is NodeState.FORMING
        if is_restoring and peer not in self.identity.voters:  # It is left from the old cluster.
            return
        if heartbeat.cluster_id:
            link.configuration_index = heartbeat.configuration_index
            if self.identity.state is NodeState.FORMING:
                self._enter(heartbeat)
            elif news.index > self.known.index:
                self._learn(news)
        if self._is_member(peer, heartbeat):
            link.heartbeat = heartbeat

    def on_heartbeat_timer(self) -> None:
        """Counts rounds, not seconds, since a node that is stalled hears nobody."""
        self._rounds_to_wait -= 1

    def follow_log(self) -> None:
        """A configuration takes effect when it is appended, and is undone with its entry."""
        journal, own = self._journal, self.identity.cluster_id
        ours = [each for each in journal.configurations[-2:] if each.cluster_id == own]
        if (latest := ours[-1] if ours else None) is not self._latest:
            self._use_current(latest)
        # A leader appends one only after it has committed the one before.
        committed = ours if latest and latest.index <= journal.durable_index else ours[:-1]
        if committed and committed[-1].index > self.known.index:
            self._learn(committed[-1])

    def advance(self) -> None:
        """Change state if the heartbeats or the log allow it."""
        identity = self.identity
        if identity.state is NodeState.FORMING and identity.voters[:1] == [self._node]:
            self._found()
        if identity.state is NodeState.RECOVERING and identity.voters:
            self._recover()

    def _use_known(self, known: Members) -> None:
        self.known = known
        self.is_voter, self.is_relay = self._node in known.voters, self._node in known.relays

    def _use_current(self, latest: Configuration | None) -> None:
        self._latest, addresses = latest, self.flags.addresses
        self.current = Members(latest or self.identity.founding_configuration(addresses))
        self.peers = [voter for voter in self.current.voters if voter != self._node]

    def _is_member(self, peer: str, heartbeat: Heartbeat) -> bool:
        if not (member := self.known.by_id.get(peer)) or heartbeat.role == NodeState.REMOVED:
            return False
        return heartbeat.without_vote or member.folder_id in ("", heartbeat.folder_id)

    def _found(self) -> None:
        if self._rounds_to_wait <= 0 and not self.why_not_formed():
            others = (heartbeat.folder_id for heartbeat in self._links.heartbeats().values())
            founders = [self.identity.folder_id, *others]
            self._save(NodeState.VOTING, cluster_id=random_id(self._rng), founders=founders)

    def _enter(self, formed: Heartbeat) -> None:
        identity = self.identity
        is_founder = identity.folder_id in formed.founders
        if identity.backup and not is_founder:  # Its data may differ from that cluster's.
            raise FatalError(
                f"this node was restored from a backup, but cluster {formed.cluster_id} runs "
                "without it: restore every node, or start this one with an empty folder"
            )
        state = NodeState.VOTING if is_founder else NodeState.RECOVERING
        cluster: dict[str, Any] = {"cluster_id": formed.cluster_id, "founders": [*formed.founders]}
        news = formed.configuration  # A node of format 1 sends none, and has checked the voters.
        if not news.index and Members(news).voters in ([], identity.voters):
            self._save(state, **cluster)
        else:
            self._learn(news, state, voters=[], **cluster)
            self._use_current(None)

    def _learn(self, news: Configuration, state: NodeState | None = None, **changes: Any) -> None:
        identity, known = self.identity, Members(news)
        state = state or identity.state
        if not (member := known.by_id.get(self._node)):
            # One that joins may first have heard of a member that had its id before.
            is_new = self.flags.join and self._journal.last.number == ORIGIN.number
            state = NodeState.REMOVED if self.is_member and not is_new else state
        elif member.folder_id == identity.folder_id and state is NodeState.RECOVERING:
            state = NodeState.VOTING
        elif member.folder_id not in ("", identity.folder_id) and state is NodeState.VOTING:
            state = NodeState.REMOVED
        self._save(state, configuration=news.SerializeToString().hex(), **changes)
        self._use_known(known)
        log.info("the members are now: %s", known.describe())
        if self.flags.voters == [self._node] and len(known.by_id) > 1:
            log.warning(
                "give this node --join: its --peers would found a new cluster if it is wiped"
            )
        for peer, link in self._links.up.items():
            if link.heartbeat and not self._is_member(peer, link.heartbeat):
                link.heartbeat = None

    def _recover(self) -> None:
        for peer, heartbeat in self.voter_heartbeats().items():
            if heartbeat.active_format > FIRST_FORMAT:
                # It may have said otherwise after a restart, until it had applied the switch again.
                self._heard_terms.pop(peer, None)
            elif not heartbeat.changing:
                # One that is still forming has term 0, as it has never voted or taken an entry.
                self._heard_terms.setdefault(peer, self._links.up[peer].term)
        journal = self._journal
        committed = max(journal.first_index, journal.durable_index)
        if self.recovery_term is not None and journal.entry(committed).term > self.recovery_term:
            self._save(NodeState.VOTING)

    def _save(self, state: NodeState, **changes: Any) -> None:
        before, identity = self.identity, dataclasses.replace(self.identity, state=state, **changes)
        identity.save(self._disk)
        self.identity = identity
        if state is not before.state:
            log.info("%s in cluster %s", state, identity.cluster_id)
