"""Flow control, which PySyncObj lacks: a peer that cannot take more entries is hidden from it."""

from dataclasses import dataclass

from raftcast.cluster.engine import Engine
from raftcast.cluster.formats import OldFollowers
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.snapshots import SnapshotSender
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock


@dataclass
class FlowControl:
    engine: Engine
    journal: Journal
    store: Store
    links: Links
    membership: Membership
    snapshots: SnapshotSender
    old_followers: OldFollowers
    clock: Clock
    tuning: Tuning
    _slow_syncs: int = 0
    _applied_at: tuple[int, float] = (0, 0.0)  # The last entry applied, and since when it waits.

    def note_sync(self, seconds: float) -> None:
        self._slow_syncs = self._slow_syncs + 1 if seconds > self.tuning.slow_sync_seconds else 0

    @property
    def last_sync_was_slow(self) -> bool:
        return self._slow_syncs > 0

    @property
    def is_fit_to_lead(self) -> bool:
        """A leader with a slow disk steps down only if a majority has faster ones."""
        if self.is_stalled:
            return False
        if self._slow_syncs < self.tuning.slow_syncs_in_a_row:
            return True
        heartbeats = self.links.heartbeats()
        faster = [
            peer for peer in self.membership.electable_peers() if not heartbeats[peer].slow_disk
        ]
        return len(faster) < self.membership.majority

    @property
    def is_stalled(self) -> bool:
        """A leader that cannot apply would never resume a postponed command."""
        now, applied = self.clock.now(), self.store.applied.number
        if not self.store.paused or applied != self._applied_at[0]:
            self._applied_at = applied, now
        apply_is_stalled = now - self._applied_at[1] > 2 * self.tuning.disk_stall_seconds
        others_serve = any(each.ready for each in self.membership.voter_heartbeats().values())
        return self.disk_is_stalled or (apply_is_stalled and others_serve)

    @property
    def disk_is_stalled(self) -> bool:
        since = self.journal.syncing_since
        return since is not None and self.clock.now() - since > self.tuning.disk_stall_seconds

    @property
    def is_accepting(self) -> bool:
        """Uncommitted entries are not counted as backlog: only more appends could commit them."""
        journal = self.journal
        unsynced = journal.bytes_between(journal.synced_index, journal.last.number)
        applied = self.store.applied.number
        is_refilling = applied < journal.first_index  # It then takes only a snapshot.
        unapplied = 0 if is_refilling else journal.bytes_between(applied, journal.commit_index)
        return (
            self.membership.may_acknowledge
            and unsynced + unapplied < self.tuning.backlog_bytes
            and not self.disk_is_stalled
        )

    def update_visibility(self) -> None:
        for peer in self.engine.followers:
            heartbeat = self.links.heartbeat_of(peer)
            self.engine.set_visible(
                peer,
                heartbeat is not None
                and self.membership.takes_entries(peer, heartbeat)
                # PySyncObj campaigns only if it sees somebody.
                and not (heartbeat.needs_snapshot_from and self.engine.is_leader)
                and self.membership.shares_cluster(peer)
                and not self.links.congested(peer)
                and not self.snapshots.is_sending_to(peer)
                and peer not in self.old_followers.waiting,
            )

    def needed_index(self) -> int:
        """The oldest entry that a connected follower still depends on."""
        connected = (peer for peer in self.engine.followers if peer in self.links.up)
        followers = connected if self.engine.is_leader else ()
        needed = (self.snapshots.needed_index(f) or self.engine.matched_index(f) for f in followers)
        return min(needed, default=self.journal.last.number)
