"""When to campaign. A pre-vote comes first, so that no node deposes a healthy leader."""

import math
import random

from raftcast.cluster.engine import Engine
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.protos.peer_pb2 import PeerMessage, PreVoteGrant, PreVoteRequest, VoteRequest

_SILENCE_MARGIN = 3
_PATIENT_SECONDS = 30.0
_RESTART_SECONDS = 0.005  # The timeout is restarted at most this often, and not for each append.


class Election:
    def __init__(
        self,
        engine: Engine,
        journal: Journal,
        links: Links,
        membership: Membership,
        clock: Clock,
        rng: random.Random,
        tuning: Tuning,
    ) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._membership, self._clock, self._rng, self._tuning = membership, clock, rng, tuning
        self._leader_heard_at = self._pre_vote_at = -math.inf
        self._has_yielded = False
        self._patience, self._patient_until = 1.0, -math.inf
        self._round = self._heard_in_term = 0
        self._granted_at: dict[str, float] = {}
        self._counted_in_term: dict[str, int] = {}

    @property
    def has_leader(self) -> bool:
        silence = self._clock.now() - self._leader_heard_at
        return self._engine.is_leader or (
            self._engine.leader is not None
            and silence < self._tuning.election_min_seconds * self._patience
        )

    def heard_leader(self) -> None:
        """A leader that has lately been slow, and came back, is given longer."""
        now, tuning = self._clock.now(), self._tuning
        is_same_term = self._heard_in_term == self._journal.term
        if is_same_term and now - self._leader_heard_at < _RESTART_SECONDS:
            return
        if now > self._patient_until:
            self._patience = 1.0
        needed = _SILENCE_MARGIN * (now - self._leader_heard_at) / tuning.election_min_seconds
        if 1 < needed < math.inf and is_same_term:
            self._patience = max(self._patience, min(needed, tuning.election_stretch))
            self._patient_until = now + _PATIENT_SECONDS
        self._leader_heard_at, self._heard_in_term = now, self._journal.term
        self.wait_a_full_timeout()

    def restart_timeout(self) -> None:
        if self._leader_heard_at > -math.inf:
            self.heard_leader()

    def lost_leader(self) -> None:
        """Its connection closed or it stepped down, so the election timeout need not run out."""
        if self._leader_heard_at > -math.inf:
            self._leader_heard_at = self._pre_vote_at = -math.inf

    def pre_vote_if_due(self) -> None:
        now = self._clock.now()
        if now < self._pre_vote_at or self._engine.is_leader or not self._membership.may_stand:
            return
        self._pre_vote_at = now + self._tuning.heartbeat_seconds * self._rng.random()
        last = self._journal.last
        request = PreVoteRequest(last_index=last.number, last_term=last.term, round=self._round)
        for peer in self._membership.peers:
            if self._membership.shares_cluster(peer) and not self._links.socket_is_full(peer):
                self._links.send(peer, PeerMessage(pre_vote_request=request))
        self._campaign_if_granted()

    def campaign(self) -> None:
        self._leader_heard_at = -math.inf
        self.wait_a_full_timeout()
        self._engine.tick(campaign=True)

    def renew_term_for(self, peer: str) -> None:
        """As leader, win a later term, which a recovering peer needs before it may vote."""
        if 1 + len(self._membership.electable_peers()) >= self._membership.majority:
            self._engine.adopt_term(peer, self._journal.term + 1)
            self.campaign()

    def on_pre_vote_request(self, peer: str, request: PreVoteRequest) -> None:
        own = self._journal.last.term, self._journal.last.number
        theirs = request.last_term, request.last_index
        if self.has_leader or theirs < own or not self._membership.may_vote:
            return
        self._links.send(peer, PeerMessage(pre_vote_grant=PreVoteGrant(round=request.round)))
        # Two nodes that ask each other at once would split the vote, so one gives way. Only
        # once: a node that cannot hear our answer would ask for ever.
        goes_first = theirs > own or peer < self._membership.identity.node
        if goes_first and not self._has_yielded:
            self._has_yielded = True
            self._abandon_round(self._tuning.heartbeat_seconds * self._rng.uniform(2, 4))

    def on_pre_vote_grant(self, peer: str, grant: PreVoteGrant) -> None:
        if grant.round == self._round and not self.has_leader and self._membership.may_stand:
            self._granted_at[peer] = self._clock.now()
            self._campaign_if_granted()

    def on_vote_request(self, peer: str, request: VoteRequest) -> None:
        if self._membership.may_vote:
            self._engine.consider_vote(peer, request.last_index, request.last_term)
            if self._journal.vote == peer:
                self.wait_a_full_timeout()

    def on_vote_grant(self, peer: str) -> None:
        if peer not in self._membership.peers:
            return
        if self._counted_in_term.get(peer) != self._journal.term:
            self._counted_in_term[peer] = self._journal.term
            self._engine.count_vote(peer)

    def _campaign_if_granted(self) -> None:
        recently = self._clock.now() - self._tuning.election_min_seconds
        granted = [peer for peer, at in self._granted_at.items() if at > recently]
        if self._membership.is_majority([self._membership.identity.node, *granted]):
            self.campaign()

    def wait_a_full_timeout(self) -> None:
        tuning, self._has_yielded = self._tuning, False
        self._abandon_round(
            self._patience
            * self._rng.uniform(tuning.election_min_seconds, tuning.election_max_seconds)
        )

    def _abandon_round(self, pause_seconds: float) -> None:
        self._round += 1
        self._granted_at.clear()
        self._pre_vote_at = self._clock.now() + pause_seconds
