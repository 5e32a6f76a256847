"""PySyncObj, reduced to its voting and replication rules. No other module touches it.

The library is used unchanged, at an exact version, through these private seams:

    createJournal      our journal replaces its own, which never syncs
    monotonicTime      our clock, frozen during each call
    PipeNotifier       off: it wakes a polling thread, and there is none
    __serializer       never compacts, and only reports that a peer needs a snapshot
    __applyLogEntries  applies nothing, so nothing is ever unpickled and no callback runs
    __raftElectionDeadline, __newAppendEntriesTime, __raftCommitIndex, __raftNextIndex,
    __raftMatchIndex, __raftState, __sendAppendEntries
    __otherNodes, __readonlyNodes, __lastResponseTime    set from our configurations
    _applyCommand, _checkCommandsToApply, _getLeader, _RAFT_STATE, Transport._on*

It validates no message, so election.py and replication.py filter what reaches it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from raftcast.cluster.storage.journal import Entry, Journal
from raftcast.cluster.tuning import APPEND_BYTES, Tuning
from raftcast.core.clock import Clock
from raftcast.core.imports import without_module
from raftcast.protos.log_pb2 import LogEntry
from raftcast.protos.peer_pb2 import PeerMessage

# If that is installed, the library loads its 7 MiB for a transport that is not used here.
with without_module("cryptography"):
    from pysyncobj import SyncObj, SyncObjConf, syncobj
    from pysyncobj.config import SERIALIZER_STATE
    from pysyncobj.node import Node
    from pysyncobj.transport import Transport

_NO_OP = b"\x01"  # The entry that the library writes on winning. No Batch encodes to this.


class _JournalAdapter:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._entries = journal, journal.entries

    def __getitem__(self, item: Any) -> Any:
        return self._entries[item]

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, payload: bytes, _index: int, term: int) -> None:
        self._journal.append(b"" if payload == _NO_OP else payload, term)

    def deleteEntriesFrom(self, offset: int) -> None:
        self._journal.truncate_from(self._journal.first_index + offset)

    def setRaftCommitIndex(self, index: int) -> None:
        assert index <= self._journal.last.number, "only an entry that is held can be committed"
        self._journal.commit_index = index

    def getRaftCommitIndex(self) -> int:
        return self._journal.commit_index

    def setCurrentTerm(self, term: int, vote: str | None) -> None:
        self._journal.set_term(term, vote or "")

    def getCurrentTerm(self) -> int:
        return self._journal.term

    def getVotedForNodeId(self) -> str | None:
        return self._journal.vote or None

    def onOneSecondTimer(self) -> None:
        pass


class _NoSerializer:
    def checkSerializing(self) -> tuple[int, None]:
        return SERIALIZER_STATE.SERIALIZING, None

    def getTransmissionData(self, _node: Any) -> None:
        return None

    def cancelTransmisstion(self, _node: Any) -> None:
        pass


class _Node(Node):  # type: ignore[misc]
    """The library loops over sets of nodes. A fixed hash makes their order repeatable."""

    def __hash__(self) -> int:
        rank: int = self.rank
        return rank


class _Nodes(dict[str, _Node]):
    def __missing__(self, name: str) -> _Node:
        node = self[name] = _Node(name, rank=len(self))
        return node


class Engine:
    """`send` gets each message for a peer; `needs_snapshot`, a peer that the log cannot serve.

    The library sends to a peer for as long as it is behind and visible, so `needs_snapshot`
    must hide it.
    """

    def __init__(
        self,
        node: str,
        journal: Journal,
        clock: Clock,
        tuning: Tuning,
        send: Callable[[str, PeerMessage], None],
        needs_snapshot: Callable[[str], None],
    ) -> None:
        self._journal, self._clock = journal, clock
        self._send, self._needs_snapshot = send, needs_snapshot
        self._node, self._nodes = node, _Nodes()
        self.followers: list[str] = []  # The other voters, and the learners.
        self.hidden: set[str] = set()
        # Acknowledgements of what the leader has yet to sync, each with its term.
        self._ahead_of_leader: dict[str, tuple[int, int]] = {}
        self.is_leader = self._is_only_voter = self._pair_is_majority = False
        self.tick_is_due = False  # Whether a leader has something to commit or to send.
        self._transport = Transport(None, None, [])
        self._transport.send = self._translate
        conf = SyncObjConf(
            autoTick=False,
            appendEntriesUseBatch=True,
            appendEntriesBatchSizeBytes=APPEND_BYTES,
            appendEntriesPeriod=2 * tuning.heartbeat_seconds,
            raftMinTimeout=tuning.election_min_seconds,
            raftMaxTimeout=tuning.election_max_seconds,
            leaderFallbackTimeout=tuning.quorum_timeout_seconds,
            dynamicMembershipChange=False,
            onStateChanged=self._on_state_changed,
        )
        self._set_clock()
        syncobj.PIPE_NOTIFIER_ENABLED = False
        syncobj.createJournal = lambda _path: _JournalAdapter(journal)
        self._raft = SyncObj(self._nodes[node], [], conf, transport=self._transport)
        self._raft._SyncObj__serializer = _NoSerializer()
        self._raft._SyncObj__applyLogEntries = self._has_commit_to_announce
        self._announced_commit, self._has_unsent = 0, False
        self.skip_to(journal.commit_index)

    @property
    def leader(self) -> str | None:
        node = self._raft._getLeader()
        return node.id if node else None

    @property
    def is_candidate(self) -> bool:
        return bool(self._raft._SyncObj__raftState == syncobj._RAFT_STATE.CANDIDATE)

    def configure(self, voters: Sequence[str], learners: Sequence[str], is_settled: bool) -> None:
        """The library always counts this node, which must not stand unless it is a voter.

        It sends the log to its read-only nodes too, and counts them for nothing.
        """
        raft, before = self._raft, self.followers
        self.followers = [peer for peer in (*voters, *learners) if peer != self._node]
        for peer in (peer for peer in before if peer not in self.followers):
            self.hidden.discard(peer)
            self._transport._onNodeDisconnected(self._nodes[peer])
        for peer in (peer for peer in self.followers if peer not in before):
            self.hidden.add(peer)
            self.forget_match(peer)
            raft._SyncObj__raftNextIndex[self._nodes[peer]] = self._journal.last.number + 1
            raft._SyncObj__lastResponseTime[self._nodes[peer]] = self._clock.now()
        raft._SyncObj__otherNodes = {self._nodes[peer] for peer in voters if peer != self._node}
        raft._SyncObj__readonlyNodes = {
            self._nodes[peer] for peer in learners if peer != self._node
        }
        self._is_only_voter = not raft._SyncObj__otherNodes
        self._pair_is_majority = len(voters) == 3 and not learners and is_settled
        self.tick_is_due = True

    def tick(self, *, campaign: bool = False) -> None:
        """Advance the commit index and send what is due. It campaigns only when told to."""
        self._set_clock()
        self.tick_is_due = False
        self._raft._SyncObj__raftElectionDeadline = -math.inf if campaign else math.inf
        self._raft.doTick(0)

    def append(self, payload: bytes) -> None:
        """`send_appended` must follow, or it leaves with the next heartbeat."""
        assert self.is_leader, "only the leader appends"
        self._set_clock()
        self._raft._applyCommand(payload, None)
        self._raft._checkCommandsToApply()
        self._has_unsent = True

    def send_appended(self) -> None:
        has_unsent, self._has_unsent = self._has_unsent, False
        if has_unsent and self.is_leader:
            self._set_clock()
            self._raft._SyncObj__sendAppendEntries()

    def skip_to(self, index: int) -> None:
        """Take every entry up to `index` as committed, whether or not the journal has it."""
        commit_index = self._journal.commit_index = max(self._journal.commit_index, index)
        self._raft._SyncObj__raftCommitIndex = commit_index

    # What the leader knows of its peers

    def set_visible(self, peer: str, visible: bool) -> None:
        node = self._nodes[peer]
        if peer not in self.followers:
            return
        if not visible:
            self.hidden.add(peer)
            self._transport._onNodeDisconnected(node)
        elif peer in self.hidden:
            self.hidden.remove(peer)
            self._transport._onNodeConnected(node)
            self._send_at_next_tick()

    def matched_index(self, peer: str) -> int:
        return int(self._raft._SyncObj__raftMatchIndex.get(self._nodes[peer], 0))

    def forget_match(self, peer: str) -> None:
        self._raft._SyncObj__raftMatchIndex[self._nodes[peer]] = 0
        self._ahead_of_leader.pop(peer, None)

    def follower_is_alive(self, peer: str) -> None:
        self._deliver(peer, "next_node_idx", next_node_idx=0, reset=False, success=False)

    def follower_accepted(self, peer: str, index: int) -> None:
        """The library counts the leader for its whole log, so it hears only what is synced."""
        next_indexes, node = self._raft._SyncObj__raftNextIndex, self._nodes[peer]
        already_sent, counted = next_indexes[node], min(index, self._journal.synced_index)
        if counted < index:
            self._ahead_of_leader[peer] = self._journal.term, index
        if counted > self.matched_index(peer):
            self._deliver(
                peer, "next_node_idx", next_node_idx=counted + 1, reset=False, success=True
            )
            self.tick_is_due |= counted > self._journal.commit_index
        # The library rewinds to each acknowledgement, and would send all in flight again.
        next_indexes[node] = max(already_sent, index + 1)

    def leader_synced(self) -> None:
        self.tick_is_due |= self._is_only_voter
        ahead, self._ahead_of_leader = self._ahead_of_leader, {}
        for peer, (term, index) in ahead.items():
            if term == self._journal.term and peer in self.followers:
                self.follower_accepted(peer, index)
        # Entries that are about to be sent will tell of the sync too.
        for peer in self.followers if self._pair_is_majority and not self._has_unsent else ():
            if peer not in self.hidden:
                self._announce_sync(peer)

    def _announce_sync(self, peer: str) -> None:
        sent = self._raft._SyncObj__raftNextIndex[self._nodes[peer]] - 1
        if sent >= self._journal.first_index:
            self._send(peer, self._append_message(sent, self._journal.entry(sent).term, ()))

    def follower_refused(self, peer: str, agreed_index: int) -> None:
        self._deliver(
            peer, "next_node_idx", next_node_idx=agreed_index + 1, reset=True, success=False
        )
        self._send_at_next_tick()

    # Messages of the current term

    def follow(self, leader: str) -> None:
        """The library would commit whatever it holds up to a commit index, matching or not."""
        self._deliver(leader, "append_entries", term=self._journal.term, commit_index=0)

    def replace_tail(
        self, leader: str, after_index: int, entries: Iterable[LogEntry], commit_index: int
    ) -> None:
        """The library deletes everything after `after_index`, conflicting or not."""
        assert not self.is_leader, "a term has one leader, and a leader only appends"
        self._deliver(
            leader,
            "append_entries",
            term=self._journal.term,
            commit_index=commit_index,
            prevLogIdx=after_index,
            prevLogTerm=self._journal.entry(after_index).term,
            entries=[(e.payload, n, e.term) for n, e in enumerate(entries, after_index + 1)],
        )

    def consider_vote(self, candidate: str, last_index: int, last_term: int) -> None:
        self._deliver(
            candidate,
            "request_vote",
            term=self._journal.term,
            last_log_index=last_index,
            last_log_term=last_term,
        )

    def count_vote(self, voter: str) -> None:
        """The library counts every call, even two for one voter."""
        self._deliver(voter, "response_vote", term=self._journal.term)

    def adopt_term(self, peer: str, term: int) -> None:
        """Become a follower in a later term, by way of a vote request that cannot be granted."""
        self._deliver(peer, "request_vote", term=term, last_log_index=-1, last_log_term=-1)

    def _deliver(self, peer: str, kind: str, **fields: Any) -> None:
        self._set_clock()
        self._transport._onMessageReceived(self._nodes[peer], {"type": kind, **fields})

    def _set_clock(self) -> None:
        now = self._clock.now()
        syncobj.monotonicTime = lambda: now

    def _send_at_next_tick(self) -> None:
        self._raft._SyncObj__newAppendEntriesTime = -math.inf
        self.tick_is_due = True

    def _on_state_changed(self, _old: int, new: int) -> None:
        self.is_leader = new == syncobj._RAFT_STATE.LEADER

    def _has_commit_to_announce(self) -> bool:
        announced, self._announced_commit = self._announced_commit, self._journal.durable_index
        return announced < self._announced_commit and not self._pair_is_majority

    def _commit_index_with(self, last_index: int) -> int:
        """What is committed once a follower has synced an append that ends there.

        Of three voters, the follower and the leader are a majority. So the follower can commit at
        once what the leader has synced. As always in Raft, that holds only for an entry of the
        current term.
        """
        journal = self._journal
        on_both = max(journal.first_index, min(last_index, journal.synced_index))
        if self._pair_is_majority and journal.entry(on_both).term == journal.term:
            return max(on_both, journal.durable_index)
        return journal.durable_index

    def _append_message(self, after: int, after_term: int, entries: Sequence[Entry]) -> PeerMessage:
        append = (message := PeerMessage()).append
        append.previous_index, append.previous_term = after, after_term
        append.commit_index = self._commit_index_with(after + len(entries))
        for entry in entries:
            append.entries.add(term=entry.term, payload=entry.payload)
        return message

    def _translate(self, node: Any, fields: dict[str, Any]) -> None:
        message = PeerMessage()
        match fields:
            case {"type": "append_entries", "entries": entries}:
                message = self._append_message(fields["prevLogIdx"], fields["prevLogTerm"], entries)
            case {"type": "append_entries", "serialized": None}:
                self._needs_snapshot(node.id)
                return
            case {"type": "next_node_idx", "success": True}:
                return  # replication.py sends every reply.
            case {"type": "request_vote"}:
                message.vote_request.last_index = fields["last_log_index"]
                message.vote_request.last_term = fields["last_log_term"]
            case {"type": "response_vote"}:
                message.vote_grant.SetInParent()
            case _:
                raise AssertionError(f"PySyncObj sent an unexpected {fields['type']} message")
        self._send(node.id, message)
