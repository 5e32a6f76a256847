"""A follower's side of replication: lets PySyncObj see only what it handles safely."""

from raftcast.cluster.engine import Engine
from raftcast.cluster.peers.links import Links
from raftcast.cluster.storage.journal import Journal
from raftcast.protos.peer_pb2 import Append, AppendReply, PeerMessage


class Follower:
    def __init__(self, engine: Engine, journal: Journal, links: Links) -> None:
        self._engine, self._journal, self._links = engine, journal, links
        self._acknowledged: tuple[int, int] | None = None

    def on_append(self, leader: str, append: Append) -> None:
        journal, index = self._journal, append.previous_index
        if not journal.holds(index, append.previous_term):
            # Every leader agrees up to the commit index. Stepping back one entry at a time, as
            # the library does, never ends while further appends are in flight.
            self._reply(leader, accepted=False, index=journal.commit_index)
            return
        for position, entry in enumerate(append.entries):
            if not journal.holds(index + 1, entry.term):
                new_entries = append.entries[position:]
                self._engine.replace_tail(leader, index, new_entries, append.commit_index)
                index = journal.last.number
                break
            index += 1
        else:  # All present already. Later entries may be an old leader's, and must not commit.
            self._engine.skip_to(min(append.commit_index, index))
        self.acknowledge(leader, index)

    def acknowledge(self, leader: str, index: int) -> None:
        if self._acknowledged != (self._journal.term, index):
            self._reply(leader, accepted=True, index=index)

    def on_new_link(self) -> None:
        self._acknowledged = None

    def _reply(self, leader: str, *, accepted: bool, index: int) -> None:
        self._acknowledged = (self._journal.term, index) if accepted else None
        reply = AppendReply(accepted=accepted, index=index)
        self._links.send(leader, PeerMessage(append_reply=reply))
