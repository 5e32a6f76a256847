"""The replicated log's periods and bounds."""

from dataclasses import dataclass

from raftcast.core.limits import MIB

# Room for the largest client frame, with an author and a fingerprint on each of its writes.
MAX_ENTRY_BYTES = 3 * MIB
# PySyncObj splits an entry of this size or more, and does so wrongly. No entry is that large.
APPEND_BYTES = 4 * MIB
# An append stops at the entry that takes it past APPEND_BYTES.
MAX_PEER_FRAME_BYTES = APPEND_BYTES + MAX_ENTRY_BYTES + 1 * MIB


@dataclass(frozen=True)
class Tuning:
    heartbeat_seconds: float = 0.1
    # A closed connection starts an election at once, so these matter only for a silent leader.
    election_min_seconds: float = 0.7
    election_max_seconds: float = 0.9
    # On a busy machine they grow, by up to this factor.
    election_stretch: float = 2.5
    # A leader that hears no majority for this long steps down.
    quorum_timeout_seconds: float = 2.0
    # A node whose sync has taken this long stops leading and taking entries.
    disk_stall_seconds: float = 2.0
    # A commit takes several of the leader's syncs, so a run of slow ones costs every node its
    # quorum contact.
    slow_sync_seconds: float = 0.5
    slow_syncs_in_a_row: int = 3
    log_time_seconds: float = 0.5
    # Log time advances by at most this in one step, however long the leader was suspended.
    log_time_step_seconds: float = 1.0
    out_of_touch_seconds: float = 3.0
    proposal_timeout_seconds: float = 5.0
    # Apply yields after this long, so that sockets and timers are served during a catch-up.
    apply_slice_seconds: float = 0.01
    # Decides only how much is applied again after a crash.
    state_commit_seconds: float = 1.0
    # The background scan reads a mebibyte of the state, and of the journal, this often.
    scan_seconds: float = 1.0

    # A founder waits this long, so that a cluster which already counts on it can say so first.
    founding_heartbeats: int = 4
    change_timeout_seconds: float = 5.0
    # A relay is sent entries at most this often, except while it waits for a request of its own.
    feed_seconds: float = 0.01
    # A relay cannot tell that a batch was lost further up, so it sends it again this often.
    resend_seconds: float = 0.3

    # A command costs up to 100 µs to apply, and an entry is applied in one turn of the loop.
    entry_commands: int = 1024
    queued_commands: int = 100_000
    queued_bytes: int = 64 * MIB
    uncommitted_entries: int = 64
    # Unsynced and unapplied entries that a follower holds before it asks for a pause.
    backlog_bytes: int = 16 * MIB
    send_buffer_bytes: int = 4 * MIB
    snapshot_part_bytes: int = 1 * MIB

    # The journal is trimmed whenever this much more has been applied.
    compact_entries: int = 5000
    compact_bytes: int = 8 * MIB
    compact_wal_bytes: int = 64 * MIB  # A small command, such as a rollback, can write much.
    # It keeps this much, so that a short absence costs no snapshot,
    keep_entries: int = 2000
    keep_bytes: int = 4 * MIB
    # and up to this much for a follower that is catching up.
    hold_entries: int = 100_000
    hold_bytes: int = 64 * MIB
