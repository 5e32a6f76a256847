"""How a node comes to belong to a cluster, and when it may acknowledge and vote.

    FORMING -> VOTING       The first voter sees that every other is forming too, all empty or all
                            from one backup, and founds the cluster from their folders. The others
                            find their folder in its list, which proves that they have lost no
                            vote and no entry.
    FORMING -> RECOVERING   The cluster exists and this folder is no founder: a disk was replaced.
    VOTING -> RECOVERING    Damage is found at start-up (data_folder.py).
    RECOVERING -> VOTING    See below.

A recovering node may have forgotten a vote, or an entry that only it and one other node held.
Each vote or acknowledgement went to another voter, whose term is at least the one it was sent in.
So the node takes no entries until it has heard every other voter's term, and it votes only once it
holds an entry committed in a later term than all of those. That entry's leader was elected without
it, so the log up to there includes every entry that it ever helped to commit.
"""

import dataclasses
import logging
import random
from typing import Any

from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.disk import Disk
from raftcast.cluster.storage.identity import FolderIdentity, NodeState, random_id
from raftcast.cluster.storage.journal import Journal
from raftcast.core.errors import FatalError

log = logging.getLogger(__name__)


def _describe_backup(backup: str) -> str:
    return f"backup {backup[:12]}" if backup else "no backup"


class Membership:
    def __init__(
        self,
        identity: FolderIdentity,
        disk: Disk,
        journal: Journal,
        links: Links,
        rng: random.Random,
    ) -> None:
        self.identity = identity
        self._disk, self._journal, self._links, self._rng = disk, journal, links, rng
        self.peers = [voter for voter in identity.voters if voter != identity.node]
        self.majority = len(identity.voters) // 2 + 1
        self._foreign: dict[str, str] = {}
        self._heard_terms: dict[str, int] = {}

    @property
    def recovery_term(self) -> int | None:
        """While recovering, the highest term of the other voters, once all have been heard."""
        heard_all = len(self._heard_terms) == len(self.peers)
        if self.identity.state is NodeState.RECOVERING and heard_all:
            return max(self._heard_terms.values())
        return None

    @property
    def may_vote(self) -> bool:
        return self.identity.state is NodeState.VOTING

    @property
    def may_acknowledge(self) -> bool:
        return self.may_vote or self.recovery_term is not None

    def admits(self, peer: str, cluster_id: str) -> bool:
        """Whether to talk to a peer of that cluster. Raises if a majority is of another one."""
        own = self.identity.cluster_id
        if not own or cluster_id in ("", own):
            self._foreign.pop(peer, None)
            return True
        self._foreign[peer] = cluster_id
        if list(self._foreign.values()).count(cluster_id) >= self.majority:
            raise FatalError(
                f"the data folder belongs to cluster {own}, but the other nodes are cluster "
                f"{cluster_id}: start this node with its own folder, or with an empty one"
            )
        return False

    def shares_cluster(self, peer: str) -> bool:
        link, own = self._links.up.get(peer), self.identity.cluster_id
        return bool(own and link and link.heartbeat and link.heartbeat.cluster_id == own)

    def electable_peers(self) -> list[str]:
        """The peers that could take part in an election now, and stay for its term."""
        heartbeats = self._links.heartbeats().items()
        return [
            peer for peer, heartbeat in heartbeats if heartbeat.electable and heartbeat.accepting
        ]

    def could_elect(self) -> bool:
        """Whether a majority may vote, if all that are absent may."""
        roles = [heartbeat.role for heartbeat in self._links.heartbeats().values()]
        forgetful = [*roles, self.identity.state].count(NodeState.RECOVERING)
        return len(self.identity.voters) - forgetful >= self.majority

    def absent_peers(self) -> list[str]:
        return [peer for peer in self.peers if peer not in self._links.heartbeats()]

    def why_not_formed(self) -> str | None:
        """What this node sees that keeps a cluster from forming."""
        for peer, heartbeat in self._links.heartbeats().items():
            if heartbeat.backup != self.identity.backup:
                return (
                    f"{peer} holds {_describe_backup(heartbeat.backup)} and this node "
                    f"{_describe_backup(self.identity.backup)}; all must start from the same"
                )
        if absent := self.absent_peers():
            return f"its first start needs every voter, and waits for {', '.join(absent)}"
        return None

    def advance(self) -> bool:
        """Change state if the heartbeats or the log allow it. Return whether it changed."""
        before = self.identity.state
        if before is NodeState.FORMING:
            self._form()
        if self.identity.state is NodeState.RECOVERING:
            self._recover()
        return self.identity.state is not before

    def _form(self) -> None:
        identity, heartbeats = self.identity, list(self._links.heartbeats().values())
        if formed := next((heartbeat for heartbeat in heartbeats if heartbeat.cluster_id), None):
            is_founder = identity.folder_id in formed.founders
            if identity.backup and not is_founder:  # Its data may differ from that cluster's.
                raise FatalError(
                    f"this node was restored from a backup, but cluster {formed.cluster_id} runs "
                    "without it: restore every node, or start this one with an empty folder"
                )
            state = NodeState.VOTING if is_founder else NodeState.RECOVERING
            self._save(state, cluster_id=formed.cluster_id, founders=list(formed.founders))
        elif identity.node == identity.voters[0] and not self.why_not_formed():
            founders = [identity.folder_id, *(heartbeat.folder_id for heartbeat in heartbeats)]
            self._save(NodeState.VOTING, cluster_id=random_id(self._rng), founders=founders)

    def _recover(self) -> None:
        for peer, link in self._links.up.items():
            # A peer that is still forming has term 0, as it has never voted or taken an entry.
            if link.heartbeat:
                self._heard_terms.setdefault(peer, link.term)
        journal = self._journal
        committed = max(journal.first_index, min(journal.commit_index, journal.synced_index))
        if self.recovery_term is not None and journal.entry(committed).term > self.recovery_term:
            self._save(NodeState.VOTING)

    def _save(self, state: NodeState, **changes: Any) -> None:
        identity = dataclasses.replace(self.identity, state=state, **changes)
        identity.save(self._disk)
        self.identity = identity
        log.info("%s in cluster %s", state, identity.cluster_id)
