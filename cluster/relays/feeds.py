"""Passes committed entries on to the relays whose heartbeats name this node as their source.

A relay acknowledges nothing, and nothing is kept for it. If it falls behind the journal, it is sent
a snapshot.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from raftcast.cluster.engine import Engine
from raftcast.cluster.peers.links import Heartbeat, Links
from raftcast.cluster.snapshots import SnapshotSender
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.limits import MIB
from raftcast.protos.peer_pb2 import Append, PeerMessage

_FEED_BYTES = 1 * MIB  # A message stops at the entry that takes it past this.
_FEED_ENTRIES = 1000
_HURRY_SECONDS = 0.1


@dataclass
class _Feed:
    sent: int | None = None  # The last entry. None: go by the relay's heartbeat.
    hurries_until: float = -math.inf


@dataclass
class Feeds:
    node: str
    journal: Journal
    store: Store
    links: Links
    snapshots: SnapshotSender
    clock: Clock
    tuning: Tuning
    wake: Callable[[], None]

    def __post_init__(self) -> None:
        self.feeds: dict[str, _Feed] = {}
        self._is_pausing = False

    def on_heartbeat(self, peer: str, heartbeat: Heartbeat) -> None:
        if heartbeat.source == self.node:
            self.feeds.setdefault(peer, _Feed())
        else:
            self.stop(peer)

    def stop(self, peer: str) -> None:
        if self.feeds.pop(peer, None):
            self.snapshots.stop(peer)

    def hurry(self, peer: str) -> None:
        """It has passed on a request, whose client waits for the next entries."""
        if feed := self.feeds.get(peer):
            feed.hurries_until = self.clock.now() + _HURRY_SECONDS

    def advance(self) -> None:
        """Each message costs a relay a sync, so under load the entries of a moment go together."""
        now = self.clock.now()
        due = [
            (peer, feed)
            for peer, feed in self.feeds.items()
            if not self._is_pausing or now < feed.hurries_until
        ]
        if sum(self._send(peer, feed) for peer, feed in due) and not self._is_pausing:
            self._is_pausing = True
            self.clock.call_later(self.tuning.feed_seconds, self._end_pause)

    def _end_pause(self) -> None:
        self._is_pausing = False
        self.wake()

    def _send(self, peer: str, feed: _Feed) -> bool:
        journal, heartbeat = self.journal, self.links.heartbeat_of(peer)
        if not heartbeat or not heartbeat.accepting or self.snapshots.is_sending_to(peer):
            return False
        after = feed.sent = feed.sent or heartbeat.commit_index
        if after < journal.first_index or heartbeat.needs_snapshot_from:
            least = max(heartbeat.needs_snapshot_from, journal.first_index)
            if self.store.applied.number >= least:
                feed.sent = None
                self.snapshots.start(peer, least)
            return False
        last = min(journal.durable_index, after + _FEED_ENTRIES)
        if last <= after or self.links.socket_is_full(peer):
            return False
        append = (message := PeerMessage()).feed
        append.previous_index = sent = after
        while sent < last and journal.bytes_between(after, sent) < _FEED_BYTES:
            sent += 1
            append.entries.add(term=journal.entry(sent).term, payload=journal.entry(sent).payload)
        feed.sent = sent
        self.links.send(peer, message)
        return True


def take_feed(feed: Append, journal: Journal, engine: Engine) -> None:
    """On a relay. The entries are committed, so they are good from any node in any term."""
    if feed.previous_index > journal.commit_index:
        return
    for index, entry in enumerate(feed.entries, feed.previous_index + 1):
        if not journal.holds(index, entry.term):
            if index <= journal.last.number:  # It was a voter once.
                journal.truncate_from(index)
            journal.append(entry.payload, entry.term)
    engine.skip_to(feed.previous_index + len(feed.entries))
