"""A leader that is about to stop passes its role on, so that nobody has to notice its absence.

It appends nothing more, waits for a follower to hold its whole log, and tells that one to
campaign. The batches that it turned away are sent again by their nodes, in the new term.
"""

from raftcast.cluster.engine import Engine
from raftcast.cluster.journal import Journal
from raftcast.cluster.links import Links
from raftcast.cluster.membership import Membership
from raftcast.core.clock import Clock
from raftcast.protos.peer_pb2 import PeerMessage, TakeOver

# One that has not campaigned by then may be frozen, and the next is told.
_PATIENCE_SECONDS = 0.2


class Handover:
    def __init__(
        self, engine: Engine, journal: Journal, links: Links, membership: Membership, clock: Clock
    ) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._membership, self._clock = membership, clock
        self.is_wanted = False
        self._told_at: dict[tuple[str, int], float] = {}  # By peer and term.

    @property
    def holds_appends(self) -> bool:
        return self.is_wanted and bool(self._successors())

    @property
    def is_over(self) -> bool:
        """The successor may need this node's vote, so it stays until that one leads."""
        awaits_election = bool(self._told_at) and self._engine.leader is None
        return not self.holds_appends and not awaits_election

    def advance(self) -> None:
        now, term, last = self._clock.now(), self._journal.term, self._journal.last.number
        if not self.is_wanted or any(now - at < _PATIENCE_SECONDS for at in self._told_at.values()):
            return
        for peer in self._successors():
            if self._engine.matched_index(peer) == last and (peer, term) not in self._told_at:
                self._told_at[peer, term] = now
                self._links.send_now(peer, PeerMessage(take_over=TakeOver()))
                return

    def _successors(self) -> list[str]:
        return self._membership.able_voters() if self._engine.is_leader else []
