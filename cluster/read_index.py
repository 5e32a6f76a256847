"""Read barriers that add no entry to the log (Raft dissertation, section 6.4).

Followers commit early and answer their clients, so the leader's commit index can trail an
acknowledged write. The read index is therefore the leader's last index. It is good once a majority
of voters are known to have been in the leader's term after the read began: no later leader can have
committed before that. They show it by echoing a round number. A follower's own request shows the
same, so of three voters it needs no round. The read then waits until that index is applied.

A node has one request in flight, which all the reads that waited for it share. A relay asks its
source, which makes that a read of its own, and answers with the index that it has then applied.
"""

import random
from collections import deque
from dataclasses import dataclass

from raftcast.cluster.engine import Engine
from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.cluster.proposals import Done, Outcomes
from raftcast.cluster.relays.route import Route
from raftcast.cluster.storage.journal import Journal
from raftcast.cluster.storage.store import Store
from raftcast.cluster.tuning import Tuning
from raftcast.core.clock import Clock
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.protos.peer_pb2 import PeerMessage, ReadIndexReply, ReadIndexRequest

FIRST_READ_INDEX_FORMAT = 2


@dataclass(slots=True)
class _Group:
    """Reads that share a request."""

    id: int
    reads: list[Done]
    began_at: float  # Its first read.
    term: int = 0  # That of its request, once it has been sent.
    index: int = 0  # Once that has been answered.


@dataclass(slots=True)
class _Confirmation:
    """A request that the leader has yet to answer."""

    id: int
    term: int
    index: int
    first_round: int
    voters: set[str]


@dataclass
class ReadIndex:
    engine: Engine
    journal: Journal
    store: Store
    links: Links
    membership: Membership
    route: Route
    clock: Clock
    rng: random.Random
    tuning: Tuning

    def __post_init__(self) -> None:
        self._node = self.membership.identity.node
        self._groups: deque[_Group] = deque()  # Answered ones, then one in flight, then one open.
        self._count = self._round = 0
        self._confirmations: dict[str, _Confirmation] = {}
        self._for_relays: set[str] = set()  # Those that have a request being served.

    # On the node that reads

    @property
    def is_empty(self) -> bool:
        return not self._groups

    def add(self, done: Done) -> None:
        if self._count >= self.tuning.queued_commands:
            raise Unavailable("this node's queue of requests is full")
        if not self._groups or self._groups[-1].term:
            self._groups.append(_Group(self.rng.getrandbits(63), [], self.clock.now()))
        self._groups[-1].reads.append(done)
        self._count += 1

    def advance(self) -> None:
        for group in self._groups:
            if group.term != self.journal.term:  # The index of an earlier term may never be filled.
                self._ask(group)
            if not group.index:
                break
        while self._groups and 0 < self._groups[0].index <= self.store.applied.number:
            self._finish(())

    def on_reply(self, reply: ReadIndexReply) -> None:
        for group in self._groups:
            if group.id == reply.id and not group.index:
                group.index = reply.index

    def on_heartbeat_timer(self) -> None:
        """Fail what is too old, and send again what a broken link may have lost."""
        timeout = self.tuning.proposal_timeout_seconds
        while self._groups and self._groups[0].began_at < self.clock.now() - timeout:
            self._finish(Unavailable(f"no quorum answered in {timeout:g} s"))
        if group := next((group for group in self._groups if not group.index), None):
            self._ask(group)
        for asker, confirmation in list(self._confirmations.items()):
            if confirmation.term == self.journal.term and self.engine.is_leader:
                self._answer_if_confirmed(asker)  # There may be fewer voters by now.
            else:
                del self._confirmations[asker]
        if self._confirmations:
            self._send_round()

    def fail_all(self, reason: str) -> None:
        while self._groups:
            self._finish(Unavailable(reason))

    def _ask(self, group: _Group) -> None:
        group.index = 0
        if (upstream := self.route.upstream) is None:
            return
        group.term = self.journal.term
        request = ReadIndexRequest(id=group.id, from_voter=self.membership.may_vote)
        if self.engine.is_leader:
            self.on_request(self._node, request)
        else:
            self.links.offer(upstream, PeerMessage(read_index_request=request))

    def _finish(self, result: tuple[()] | Unavailable) -> None:
        reads = self._groups.popleft().reads
        self._count -= len(reads)
        for done in reads:
            done(result)

    # On the leader

    def on_request(self, asker: str, request: ReadIndexRequest) -> None:
        term, earlier = self.journal.term, self._confirmations.get(asker)
        if earlier and (earlier.id, earlier.term) == (request.id, term):
            return
        voters = {self._node, asker} if request.from_voter else {self._node}
        self._round += 1
        index = self.journal.last.number
        self._confirmations[asker] = _Confirmation(request.id, term, index, self._round, voters)
        if not self._answer_if_confirmed(asker):
            self._send_round()

    def on_echo(self, peer: str, round_number: int) -> None:
        for asker, confirmation in list(self._confirmations.items()):
            if confirmation.term == self.journal.term and round_number >= confirmation.first_round:
                confirmation.voters.add(peer)
                self._answer_if_confirmed(asker)

    def _answer_if_confirmed(self, asker: str) -> bool:
        confirmation = self._confirmations[asker]
        if not self.membership.is_majority(confirmation.voters):
            return False
        del self._confirmations[asker]
        reply = ReadIndexReply(id=confirmation.id, index=confirmation.index)
        if asker == self._node:
            self.on_reply(reply)
        else:
            self.links.offer(asker, PeerMessage(read_index_reply=reply))
        return True

    def _send_round(self) -> None:
        message = PeerMessage(read_round=self._round)
        for peer in self.membership.peers if self.engine.is_leader else ():
            self.links.offer(peer, message)

    # On a relay's source

    def on_relay_request(self, relay: str, request: ReadIndexRequest) -> None:
        """The relay asks again until it is answered."""

        def answer(result: Outcomes | RaftcastError) -> None:
            self._for_relays.remove(relay)
            if not isinstance(result, RaftcastError):
                reply = ReadIndexReply(id=request.id, index=self.store.applied.number)
                self.links.offer(relay, PeerMessage(read_index_reply=reply))

        if relay not in self._for_relays and self._count < self.tuning.queued_commands:
            self._for_relays.add(relay)
            self.add(answer)

    # On any other node

    def on_round(self, leader: str, round_number: int) -> None:
        if self.membership.may_vote:  # A recovering node may have forgotten a later term.
            self.links.offer(leader, PeerMessage(read_round_echo=round_number))
