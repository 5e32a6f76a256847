"""Finds a node whose state has drifted from the others', by comparing what its commands came to.

Each node folds every outcome into a digest, so two that once differ go on differing. Heartbeats
carry it with its log index, and how far the sender has seen each other voter agree with it.
"""

import logging
from collections import OrderedDict
from collections.abc import Container

from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Heartbeat
from raftcast.cluster.storage.journal import ORIGIN
from raftcast.cluster.storage.store import Store
from raftcast.core.errors import DamagedError
from raftcast.core.formats import FIRST_FORMAT

log = logging.getLogger(__name__)

_KEPT_ENTRIES = 4096


class Digests:
    def __init__(self, store: Store, membership: Membership) -> None:
        self._store, self._membership = store, membership
        self._own: OrderedDict[int, int] = OrderedDict()
        self._ahead: dict[str, tuple[int, int]] = {}  # Of entries that this node has yet to apply.
        self.agreed_through: dict[str, int] = {}
        self.differs_from: dict[str, int] = {}  # The first index at which that was seen.

    def forget(self) -> None:
        """The state has been replaced."""
        for each in (self._own, self._ahead, self.agreed_through, self.differs_from):
            each.clear()

    def keep_only(self, peers: Container[str]) -> None:
        for each in (self._ahead, self.agreed_through, self.differs_from):
            for peer in [peer for peer in each if peer not in peers]:
                del each[peer]

    def agreed_with_voters(self) -> dict[str, int]:
        """Only they are witnesses, and the relays would make each heartbeat grow."""
        voters = self._membership.known.voters
        return {peer: index for peer, index in self.agreed_through.items() if peer in voters}

    def on_applied(self) -> None:
        if self._store.active_format > FIRST_FORMAT:
            self._own[self._store.applied.number] = self._store.digest
            if len(self._own) > _KEPT_ENTRIES:
                self._own.popitem(last=False)

    def on_heartbeat(self, peer: str, heartbeat: Heartbeat) -> None:
        if not heartbeat.HasField("digest"):
            return
        applied, reported = self._store.applied.number, (heartbeat.applied_index, heartbeat.digest)
        if peer in self._ahead and self._ahead[peer][0] <= applied:
            self._compare(peer, *self._ahead.pop(peer))
        if heartbeat.applied_index > applied:
            self._ahead.setdefault(peer, reported)
        else:
            self._compare(peer, *reported)
        if (since := self.differs_from.get(peer)) is not None:
            self._heed_majority(peer, since, heartbeat)

    def _compare(self, peer: str, index: int, digest: int) -> None:
        if index not in self._own:
            return
        if digest == self._own[index]:
            self.agreed_through[peer] = index
            self.differs_from.pop(peer, None)
        elif peer not in self.differs_from:
            log.error("the states of this node and %s differ at entry %d", peer, index)
            self.differs_from[peer] = index

    def _heed_majority(self, peer: str, since: int, heartbeat: Heartbeat) -> None:
        """Without a majority nobody knows who is right, so nothing is discarded."""
        agreeing = {name for name, index in heartbeat.agreed_through.items() if index >= since}
        # One that has since been copied from another only repeats that one's word.
        last_agreed = self.agreed_through.get(peer, ORIGIN.number)
        heartbeats = self._membership.voter_heartbeats().items()
        witnesses = {name for name, each in heartbeats if each.installed_index <= last_agreed}
        against = sorted(({peer} | agreeing) & witnesses & self.differs_from.keys())
        if len(against) >= self._membership.known.majority:
            names = " and ".join(against)
            self._store.report(DamagedError(f"the state differs from that of {names}"))
