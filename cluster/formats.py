"""How nodes of two releases share one log.

Each entry has a format, and the highest applied so far is the active one. A node writes a later
format only once it has seen every voter, all at one moment, report that it reads it. No node can go
back after that, since its folder has been migrated. The first such entry is the switch, and the
leader's log time entries ensure that there is one within half a second.
"""

import logging
import math

from raftcast.cluster.engine import Engine
from raftcast.cluster.handover import Handover
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Heartbeat, Links
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.store import Store
from raftcast.core.clock import Clock
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION

log = logging.getLogger(__name__)

# A handover that fails holds writes for a second, so it is not tried often.
_HANDOVER_PAUSE_SECONDS = 5.0


def highest_format(heartbeat: Heartbeat) -> int:
    return heartbeat.highest_format or FIRST_FORMAT


class Formats:
    def __init__(self, store: Store, links: Links, membership: Membership) -> None:
        self._store, self._links, self._membership = store, links, membership
        self._read_by_all = FIRST_FORMAT
        self.note_heartbeats()

    @property
    def active(self) -> int:
        """What this node writes. It may be a moment ahead of what it has applied."""
        return max(self._store.active_format, self._read_by_all)

    def note_heartbeats(self) -> None:
        if not self._membership.is_voter:  # It may not be connected to them all.
            return
        if self._read_by_all < FORMAT_VERSION and not self._membership.absent_peers():
            reported = map(highest_format, self._links.heartbeats().values())
            self._read_by_all = max(self._read_by_all, min([FORMAT_VERSION, *reported]))

    def why_not(self, needed: int) -> str:
        """What keeps that format from being active."""
        heartbeats = sorted(self._links.heartbeats().items())
        steps = []
        if old := [peer for peer, heartbeat in heartbeats if highest_format(heartbeat) < needed]:
            steps.append(f"upgrade {', '.join(old)}")
        if absent := self._membership.absent_peers():
            steps.append(f"start {', '.join(absent)} with this release")
        return " and ".join(steps)


class OldFollowers:
    """A leader's followers that need a snapshot, but could not read one of this node's.

    They are sent nothing until they are upgraded, or until an old node leads and sends its own.
    """

    def __init__(
        self, engine: Engine, journal: Journal, links: Links, handover: Handover, clock: Clock
    ) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._handover, self._clock, self._tried_at = handover, clock, -math.inf
        self.waiting: set[str] = set()

    def must_wait(self, peer: str) -> bool:
        if is_old := self._is_old(peer):
            self.waiting.add(peer)
            log.warning(
                "%s needs a snapshot, and cannot read format %d: upgrade it, unless another node "
                "of its release takes the lead",
                peer,
                FORMAT_VERSION,
            )
        return is_old

    def advance(self) -> None:
        if not self._engine.is_leader:
            self.waiting.clear()
        if self.waiting and self._clock.now() - self._tried_at > _HANDOVER_PAUSE_SECONDS:
            for peer, heartbeat in self._links.heartbeats().items():
                is_current = self._engine.matched_index(peer) >= self._journal.first_index
                is_electable = heartbeat.electable and peer not in self._engine.hidden
                if self._is_old(peer) and is_current and is_electable:
                    self._tried_at = self._clock.now()
                    self._handover.choose(peer)
                    return

    def _is_old(self, peer: str) -> bool:
        heartbeat = self._links.heartbeats().get(peer)
        return heartbeat is not None and highest_format(heartbeat) < FORMAT_VERSION
