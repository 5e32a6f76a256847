"""What a node does once its state is found damaged.

It stops serving, sets the state aside, and fills an empty one from its own journal, if that goes
back to the start, or else from the leader's snapshot. It keeps its journal and its vote meanwhile,
so one sound state that is up to date is enough to mend all the others.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

from raftcast.cluster.election import Election
from raftcast.cluster.engine import Engine
from raftcast.cluster.handover import Handover
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.data_folder import no_other_copy
from raftcast.cluster.storage.journal import ORIGIN, Journal
from raftcast.cluster.storage.store import Store
from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.formats import FIRST_FORMAT

log = logging.getLogger(__name__)

DAMAGED = "this node's state was damaged, and is being refilled"
# It cannot serve as leader, so it stands only if the others cannot win: its log may be the longest.
_LEADERLESS_SECONDS = 3.0


@dataclass
class Repair:
    """`stop_serving` runs before the state is emptied, and `emptied` after."""

    store: Store
    journal: Journal
    engine: Engine
    election: Election
    handover: Handover
    links: Links
    membership: Membership
    clock: Clock
    stop_serving: Callable[[], None]
    emptied: Callable[[], None]
    is_under_way: bool = False  # Until the node has caught up again.
    found: int = 0
    repaired: int = 0
    _is_discarding: bool = False
    _leader_seen_at: float = -math.inf

    @property
    def has_state(self) -> bool:
        return not self.store.damage and self.store.applied.number >= self.journal.first_index

    @property
    def needs_snapshot_from(self) -> int:
        """The least entry that a snapshot must reach, or 0 if none is needed."""
        first = self.journal.first_index
        return first if self.store.applied.number < first else 0

    @property
    def may_campaign(self) -> bool:
        return self.has_state or self.clock.now() - self._leader_seen_at > _LEADERLESS_SECONDS

    def begin(self, damage: DamagedError) -> None:
        log.error("%s: this node stops serving until it has refilled its state", damage)
        self.is_under_way, self._leader_seen_at = True, self.clock.now()
        self.found += 1

    def discard_if_damaged(self) -> None:
        store = self.store
        if not (damage := store.damage) or self._is_discarding:
            return
        needs_others = self.journal.first_index > ORIGIN.number
        if needs_others and self.membership.known.voters == [self.membership.identity.node]:
            raise no_other_copy(damage, "start it again, and if that does not mend it, ")
        must_restart = needs_others and store.active_format == FIRST_FORMAT

        def discarded() -> None:
            if must_restart:  # Start-up asks in a way that a leader of format 1 understands.
                raise FatalError(f"{damage}: start this node again, and it will refill its state")
            self._is_discarding = False
            self.emptied()

        self._is_discarding = True
        self.begin(damage)
        self.stop_serving()
        store.discard(discarded)

    def advance(self) -> None:
        if self.election.has_leader:
            self._leader_seen_at = self.clock.now()
        is_unfit = self.engine.is_leader and not self.has_state
        if is_unfit and (successors := self.membership.electable_peers()):
            self.handover.choose(max(successors, key=self.engine.matched_index))

    def note_mended_file(self) -> None:
        self.found += 1
        self.repaired += 1

    def on_caught_up(self) -> None:
        if self.is_under_way:
            log.info("the state has been refilled")
            self.is_under_way = False
            self.repaired += 1

    def explain(self) -> str:
        needed, others = self.needs_snapshot_from, self.links.heartbeats().values()
        if not needed or any(each.applied_index >= needed for each in others):
            return DAMAGED
        absent = self.membership.absent_peers()
        first_step = f"start {', '.join(absent)}; failing that, " if absent else ""
        return (
            "this node's state was damaged, and no node that it reaches has one that is sound and "
            "recent enough: "
            f"{first_step}restore every node from a backup"
        )
