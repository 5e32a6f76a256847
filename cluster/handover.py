"""A leader that is about to stop passes its role on, so that nobody has to notice its absence.

It appends nothing more, waits for a follower to hold its whole log, and tells that one to
campaign. The batches that it turned away are sent again by their nodes, in the new term.
"""

from raftcast.cluster.engine import Engine
from raftcast.cluster.journal import Journal
from raftcast.cluster.links import Links
from raftcast.cluster.membership import Membership
from raftcast.protos.peer_pb2 import PeerMessage, TakeOver


class Handover:
    def __init__(
        self, engine: Engine, journal: Journal, links: Links, membership: Membership
    ) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._membership = membership
        self.is_wanted = False
        self._told: tuple[str, int] | None = None  # Whom, and in which term.

    @property
    def holds_appends(self) -> bool:
        return self.is_wanted and bool(self._successors())

    @property
    def is_over(self) -> bool:
        """The successor may need this node's vote, so it stays until that one leads."""
        awaits_election = self._told is not None and self._engine.leader is None
        return not self.holds_appends and not awaits_election

    def advance(self) -> None:
        if not self.is_wanted:
            return
        term, last = self._journal.term, self._journal.last.number
        able = [peer for peer in self._successors() if self._engine.matched_index(peer) == last]
        if able and self._told not in [(peer, term) for peer in able]:
            self._told = able[0], term
            self._links.send_now(able[0], PeerMessage(take_over=TakeOver()))

    def _successors(self) -> list[str]:
        return self._membership.able_voters() if self._engine.is_leader else []
