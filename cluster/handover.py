"""A leader passes its role on, when it is about to stop or an operator asks.

It holds new batches back, waits for a follower to have its whole log, and tells that follower to
campaign. The held batches are sent again by their proposers in the new term. If no new term begins,
this leader appends them.
"""

import math
from collections import deque

from raftcast.cluster.election import Election
from raftcast.cluster.engine import Engine
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.journal import Journal
from raftcast.core.clock import Clock
from raftcast.core.limits import MAX_RELAYS
from raftcast.protos.peer_pb2 import PeerMessage, TakeOver

# A successor that has not campaigned by then may be frozen, so the next one is tried.
_TAKE_OVER_SECONDS = 0.2
# Writes wait this long for a chosen successor: well under Tuning.out_of_touch_seconds.
_TRANSFER_SECONDS = 1.0
_MAX_HELD_BATCHES = 8 + MAX_RELAYS  # Each node has one in flight.


class Handover:
    def __init__(
        self,
        engine: Engine,
        election: Election,
        journal: Journal,
        links: Links,
        membership: Membership,
        clock: Clock,
    ) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._election, self._membership, self._clock = election, membership, clock
        self.is_leaving = False
        self._chosen, self._chosen_in_term, self._chosen_until = "", 0, -math.inf
        self._asked_at: dict[tuple[str, int], float] = {}  # By peer and term.
        self._held: deque[tuple[int, bytes]] = deque(maxlen=_MAX_HELD_BATCHES)  # With their terms.

    @property
    def is_over(self) -> bool:
        """The successor may need this node's vote, so this node stays until there is a leader."""
        awaits_election = bool(self._asked_at) and self._engine.leader is None
        return not self._successors() and not awaits_election

    def leave(self) -> None:
        if not self.is_leaving:
            self.is_leaving = True
            self._asked_at.clear()

    def choose(self, successor: str) -> None:
        """Ignored during another handover, so that repeated requests cannot prolong the pause."""
        if not self._successors() and not self.is_leaving:
            self._release_held()
            self._chosen, self._chosen_in_term = successor, self._journal.term
            self._chosen_until = self._clock.now() + _TRANSFER_SECONDS
            self._asked_at.clear()

    @property
    def is_under_way(self) -> bool:
        return bool(self._successors())

    def holds_back(self, payload: bytes) -> bool:
        if self._successors():
            self._held.append((self._journal.term, payload))
            return True
        self._release_held()
        return False

    def advance(self) -> None:
        if not (successors := self._successors()):
            self._release_held()
            return
        now, term, last = self._clock.now(), self._journal.term, self._journal.last.number
        if any(now - at < _TAKE_OVER_SECONDS for at in self._asked_at.values()):
            return
        for peer in successors:
            if self._engine.matched_index(peer) == last and (peer, term) not in self._asked_at:
                self._asked_at[peer, term] = now
                self._links.send(peer, PeerMessage(take_over=TakeOver()))
                # A heartbeat may depose this node before the successor has asked for votes.
                self._election.wait_a_full_timeout()
                return

    def _release_held(self) -> None:
        while self._held:
            term, payload = self._held.popleft()
            # Otherwise its proposer sends it again. A leader can step down within its term.
            if term == self._journal.term and self._engine.is_leader:
                self._engine.append(payload)

    def _successors(self) -> list[str]:
        is_transferring = (
            self._chosen_in_term == self._journal.term and self._clock.now() < self._chosen_until
        )
        if not (self.is_leaving or is_transferring) or not self._engine.is_leader:
            return []
        electable = self._membership.electable_peers()
        return (
            electable if self.is_leaving else [peer for peer in electable if peer == self._chosen]
        )
