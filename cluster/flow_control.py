"""Who can take more entries. PySyncObj has no flow control, so it sees only those who can."""

from dataclasses import dataclass

from raftcast.cluster.engine import Engine
from raftcast.cluster.journal import Journal
from raftcast.cluster.links import Links
from raftcast.cluster.membership import Membership
from raftcast.cluster.snapshots import SnapshotSender
from raftcast.cluster.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock


@dataclass(frozen=True)
class FlowControl:
    engine: Engine
    journal: Journal
    store: Store
    links: Links
    membership: Membership
    snapshots: SnapshotSender
    clock: Clock
    tuning: Tuning

    @property
    def disk_is_stalled(self) -> bool:
        since = self.journal.syncing_since
        return since is not None and self.clock.now() - since > self.tuning.disk_stall_seconds

    @property
    def is_accepting(self) -> bool:
        """Uncommitted entries do not count against it: only more appends could commit them."""
        journal = self.journal
        unsynced = journal.bytes_between(journal.synced_index, journal.last.number)
        unapplied = journal.bytes_between(self.store.applied.number, journal.commit_index)
        return (
            self.membership.may_acknowledge
            and unsynced + unapplied < self.tuning.backlog_bytes
            and not self.disk_is_stalled
        )

    def update_visibility(self) -> None:
        for peer in self.membership.peers:
            link = self.links.up.get(peer)
            self.engine.set_visible(
                peer,
                bool(link and link.pulse and link.pulse.accepting)
                and self.membership.shares_cluster(peer)
                and not self.links.congested(peer)
                and not self.snapshots.occupies(peer),
            )

    def needed_index(self) -> int:
        """The oldest entry that a connected follower still depends on."""
        followers = self.links.up if self.engine.is_leader else ()
        return min(map(self.engine.matched_index, followers), default=self.journal.last.number)
