"""Which nodes this one dials, and its way to the leader.

Voters and learners are all linked to each other. The relays hang from the followers as a tree, in
the order in which they were added, so the leader has nothing to do for them. A relay whose source
fails tries the nodes nearer the root, and moves back when it can. It takes only an earlier relay
for its source, so there is never a loop.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from raftcast.cluster.election import Election
from raftcast.cluster.engine import Engine
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import ANYBODY, Links, Network
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock

log = logging.getLogger(__name__)

FAN_OUT = 4
# A relay with no working source dials one more node this often.
_SEARCH_SECONDS = 0.2


@dataclass
class Route:
    engine: Engine
    election: Election
    journal: Journal
    links: Links
    network: Network
    membership: Membership
    clock: Clock
    tuning: Tuning

    def __post_init__(self) -> None:
        self.source: str | None = None  # On a relay only.
        self._reach, self._searched_at = 1, -math.inf  # How many candidates it dials.
        self._last_leader = ""
        self._dialed: dict[str, Sequence[str]] | None = None

    @property
    def upstream(self) -> str | None:
        """Where requests for the leader go."""
        return self.source if self.membership.is_relay else self.engine.leader

    @property
    def leader(self) -> str | None:
        return self._leader_of(self.source) if self.membership.is_relay else self.engine.leader

    @property
    def has_leader(self) -> bool:
        return self.leader is not None if self.membership.is_relay else self.election.has_leader

    def advance(self, is_ready: bool, needs_witnesses: bool) -> None:
        """`needs_witnesses`: this node's state differs from its source's, so it asks the voters."""
        membership, own = self.membership, self.membership.identity.node
        if membership.is_relay:
            peers = self._choose_source(is_ready) + membership.known.voters * needs_witnesses
        else:
            self.source, peers = None, membership.known.voters + membership.known.learners
            if membership.known.voters == [own]:  # If it moves, nobody else can tell them.
                peers += membership.known.relays[:FAN_OUT]
        dialed: dict[str, Sequence[str]] = {
            peer: membership.addresses_of(peer) for peer in peers if peer != own
        }
        is_lost = not (self.has_leader if membership.is_relay else membership.voter_heartbeats())
        if membership.flags.join and is_lost:
            dialed[ANYBODY] = membership.flags.join
        if dialed != self._dialed:
            self._dialed = dialed
            self.network.connect(dialed)

    def _choose_source(self, is_ready: bool) -> list[str]:
        """Return the nodes to be linked to: the source, and any that it would rather have."""
        self._last_leader = self.leader or self._last_leader
        candidates, source, now = self._candidates(), self.source, self.clock.now()
        best = next(filter(self._works, candidates), None)
        if best is None:
            if now - self._searched_at > _SEARCH_SECONDS:
                self._reach, self._searched_at = min(self._reach + 1, len(candidates)), now
            linked = [peer for peer in candidates if self.membership.shares_cluster(peer)]
            best = source if source in linked else next(iter(linked), None)
        else:
            # It may be in the middle of a snapshot.
            if source in candidates and self._works(source) and not is_ready:
                best = source
            self._reach = candidates.index(best or "") + 1

        if best != source:
            log.info("taking entries from %s", best or "nobody")
        self.source = best
        return [*candidates[: self._reach], *filter(None, [best])]

    def _candidates(self) -> list[str]:
        """The best first: its parent and the rest of its ancestors, the followers, the leader."""
        known, ancestors = self.membership.known, []
        place = own_place = known.relays.index(self.membership.identity.node)
        while place >= FAN_OUT:
            place = place // FAN_OUT - 1
            ancestors.append(known.relays[place])
        followers = [voter for voter in known.voters if voter != self._last_leader]
        first = own_place % len(followers) if followers else 0
        leader = [self._last_leader] if self._last_leader in known.voters else []
        # In case only another relay can be reached.
        neighbours = known.relays[max(0, own_place - 2) : own_place]
        everyone = ancestors + followers[first:] + followers[:first] + leader + neighbours
        return list(dict.fromkeys(everyone))

    def _works(self, peer: str | None) -> bool:
        each = self.links.heartbeat_of(peer)
        is_fit = each is not None and each.ready and each.accepting and not each.slow_disk
        return is_fit and self._leader_of(peer) is not None

    def _leader_of(self, peer: str | None) -> str | None:
        link = self.links.up.get(peer or "")
        if not link or not link.heartbeat or link.term != self.journal.term:
            return None
        is_heard = self.clock.now() - link.heard_at < 2 * self.tuning.election_min_seconds
        return link.heartbeat.leader if is_heard and link.heartbeat.leader else None
