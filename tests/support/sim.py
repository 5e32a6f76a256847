"""The shipped node code on a simulated clock, network and disk. A seed fixes every run."""

import contextlib
import heapq
import itertools
import math
import random
import shutil
from collections import Counter, defaultdict
from functools import partial

from raftcast.cluster.configuration import Members
from raftcast.cluster.peers.links import ANYBODY
from raftcast.cluster.replica import Environment
from raftcast.cluster.tuning import Tuning
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE
from raftcast.protos.checks_pb2 import Question
from raftcast.protos.cluster_pb2 import AddMemberRequest, MoveMemberRequest, RemoveMemberRequest
from raftcast.protos.log_pb2 import Configuration
from raftcast.server.node import Node, NodeSettings
from raftcast.watch import worker

from support import released_node
from support.logical import logical_tables
from support.sim_client import SimClient
from support.sim_disk import Crash, Medium, SimDisk
from support.sim_network import LINK_SECONDS, SimNetwork

# Snapshots and trimming after a handful of entries.
EAGER_COMPACTION = Tuning(
    compact_entries=8, keep_entries=2, hold_entries=40, snapshot_part_bytes=16_384
)
WALL_CLOCK_MS = 1_800_000_000_000


class _Exit(BaseException):
    """The process has stopped in good order."""


def _exit():
    raise _Exit


class Process:
    """One run of one node's process. It is that node's Clock, Network and Workers."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.timers, self._order = [], itertools.count()
        self._origin = cluster.rng.uniform(0, 1e6)
        self.wall_clock_ms = WALL_CLOCK_MS
        self.paused, self.is_old = False, name in cluster.old
        self.disk = SimDisk(
            cluster.folder(name), lambda: cluster.time, cluster.media[name], self.is_old
        )
        self.node, self.wanted = None, None  # An old node dials every voter.
        self.checked_index = self.checked_revision = 0

    def now(self):
        return self._origin + self.cluster.time

    def unix_ms(self):
        return self.wall_clock_ms + int(self.cluster.time * 1000)

    def call_later(self, seconds, callback):
        heapq.heappush(self.timers, (self.cluster.time + seconds, next(self._order), callback))

    def ask(self, question, done):
        verdict = worker.answer(Question.FromString(question), contextlib.nullcontext)
        self.call_later(self.cluster.check_seconds(), partial(done, verdict.SerializeToString()))

    def send(self, peer, frame):
        self.cluster.network.transmit(self.name, peer, frame)

    def buffered_bytes(self, peer):
        return self.cluster.network.buffered_bytes(self.name, peer)

    def connect(self, addresses):
        self.wanted, self.cluster.has_new_dials = addresses, True

    def probe(self, peer, address, done, folder_id=""):
        cluster = self.cluster
        found = next((name for name in cluster.members if cluster.address(name) == address), None)
        outcome = found == peer if found in (None, peer) else f"it is node {found}"
        if outcome is True and folder_id not in ("", cluster[peer].membership.identity.folder_id):
            outcome = "it has another data folder"
        self.call_later(0.001, partial(done, outcome))

    def dials(self, other):
        if self.is_old:
            return other in self.cluster.founders
        wanted = self.wanted or {}
        return self.cluster.address(other) in (*wanted.get(other, ()), *wanted.get(ANYBODY, ()))


class SimCluster:
    """After every step it checks that a term has one leader, and an index one committed entry,
    which a majority have synced."""

    def __init__(self, root, size=3, seed=0, tuning=None, old=(), **settings):
        self.root, self.rng, self.tuning = root, random.Random(seed), tuning or Tuning()
        self.names = [f"n{number}" for number in range(1, size + 1)]
        self.founders, self.joiners = list(self.names), set()  # Who is started with which flag.
        self.moves = Counter()  # How often each has changed its address.
        self.removed = set()  # They have stopped for that reason.
        # Of the nodes that are surely members, for whoever looks into their files.
        self.member_folders = {name: self.folder(name) for name in self.names}
        self.has_new_dials = False
        self.settings = settings
        self.old = set(old)  # These start with the last release.
        self.time = 0.0
        self.members, self.media = {}, defaultdict(Medium)
        self.network = SimNetwork(lambda: self.time)
        # How long an end of a broken link goes on as if it were whole.
        self.seconds_to_notice = lambda: None
        self.check_seconds = lambda: 0.001
        self.candidates = None  # If set, only these may stand for election.
        self.leaders_by_term, self._committed_terms = {}, {}
        self._synced_by = defaultdict(set)
        # An error that it tolerates ends its node, as it would the process, and not the test.
        self.tolerates, self.failures = lambda error: False, {}

    def __getitem__(self, name):
        return self.members[name].node.replica

    def folder(self, name):
        return self.root / name

    def address(self, name):
        return f"{name}:{3 + self.moves[name]}"

    def others(self, name):
        return [other for other in self.names if other != name]

    def client(self, name, token=None, **options):
        token = token or self.settings.get("root_token", "tester")
        return SimClient(self, self.members[name], token, **options)

    # Processes

    def start(self, *names, prepare=lambda disk: None):
        for name in names:
            member = Process(self, name)
            rng = random.Random(self.rng.getrandbits(64))
            environment = Environment(member, member, member.disk, rng, self.tuning, member)
            prepare(member.disk)
            try:
                arguments = name, self.founders, f"{name}:1", f"{name}:2"
                if member.is_old:
                    member.node = released_node.start_node(arguments, self.settings, environment)
                else:
                    member.node = Node(self._node_settings(*arguments), environment)
                    member.node.on_removed = partial(self._on_removed, member)
            except (Crash, Exception) as error:
                member.disk.halt(isinstance(error, Crash), self.rng)
                if "was removed" in str(error):
                    self.removed.add(name)
                elif not isinstance(error, Crash) and not self.tolerates(error):
                    raise
            else:
                self.members[name] = member
                self._note_synced(member)
        self._reconnect()

    def _node_settings(self, name, founders, *advertised):
        """Its flags have the founders' first addresses, or else those of whoever is there now."""
        flags = {"peer_addresses": {each: f"{each}:3" for each in founders}}
        if name in self.joiners:
            voters = [each for each in self.known_members().voters if each != name]
            seeds = [self.address(each) for each in voters[:2] or self.others(name)[:2]]
            flags, founders = {"peer_addresses": {}, "join": seeds}, []
        flags["peer_addresses"][name] = self.address(name)
        return NodeSettings(name, founders, *advertised, **flags, **self.settings)

    def _on_removed(self, member):
        self.removed.add(member.name)
        member.node.stop(_exit)

    def kill(self, *names, power_cut=False):
        for name in names:
            self.members.pop(name).disk.halt(power_cut, self.rng)
        for name in names:
            for peer in self.others(name):
                self._disconnect(name, peer)

    def stop(self, name):
        """As SIGTERM does. The node is gone from `members` once it has exited."""
        self._act(name, partial(self.members[name].node.stop, _exit))

    def restart(self, *names, power_cut=False):
        self.kill(*names, power_cut=power_cut)
        self.start(*names)

    def upgrade(self, name, **options):
        if name in self.members:
            self.kill(name)
        self.old.remove(name)
        self.start(name, **options)

    def wipe(self, name):
        shutil.rmtree(self.folder(name))
        del self.media[name]

    def close(self):
        self.kill(*self.members)

    # Members

    def ask(self, name, request):
        """Return the call."""
        call = RPC_BY_REQUEST_TYPE[type(request)].as_call(request.SerializeToString())
        return self.client(name).send(call)[0]

    def add_machine(self, name):
        """With an empty folder and --join."""
        if self.folder(name).exists():
            self.wipe(name)
        self.names += [name] * (name not in self.names)
        self.joiners.add(name)
        self.removed.discard(name)

    def drop_machine(self, name):
        if name in self.members:
            self.kill(name)
        self.names.remove(name)
        self.member_folders.pop(name, None)

    def add_member(self, name, via, relay=False):
        return self.ask(via, AddMemberRequest(node=name, address=self.address(name), relay=relay))

    def remove_member(self, name, via):
        self.member_folders.pop(name, None)
        return self.ask(via, RemoveMemberRequest(node=name))

    def move_member(self, name, via):
        return self.ask(via, MoveMemberRequest(node=name, address=self.address(name)))

    def grow(self, *names, relay=False):
        for name in names:
            self.add_machine(name)
            self.start(name)
            self.add_member(name, self.leaders()[0], relay).result()
            self.member_folders[name] = self.folder(name)
        self.settle()

    def known_members(self):
        """The latest that a running node knows to be committed."""
        known = (m.node.replica.membership.known for m in self.members.values() if not m.is_old)
        founders = Configuration(members=[{"id": name} for name in self.founders])
        return max(known, key=lambda each: each.index, default=Members(founders))

    # The network

    def cut(self, one, *others):
        for other in others:
            self.network.severed.add(frozenset((one, other)))
            self._disconnect(one, other)

    def isolate(self, name):
        self.cut(name, *self.others(name))

    def join(self, one, *others):
        self.network.severed -= {frozenset((one, other)) for other in others}
        self._reconnect()

    def heal(self):
        self.network.severed.clear()
        self.network.held.clear()
        self._reconnect()

    def _disconnect(self, one, other):
        for source, target in ((other, one), (one, other)):
            if target not in self.members:
                self.network.wires.pop((source, target), None)
            elif (source, target) not in self.network.wires:
                pass
            elif (seconds := self.seconds_to_notice()) is None:
                self._act(target, partial(self._notice_break, source, target))
            else:
                self.network.break_unnoticed((source, target), seconds)

    def _notice_break(self, source, target):
        del self.network.wires[source, target]
        self[target].link_down(source)

    def _reconnect(self):
        network, self.has_new_dials = self.network, False
        for pair in itertools.combinations(sorted(self.members), 2):
            one, other = (self.members.get(end) for end in pair)
            if not (one and other) or frozenset(pair) in network.severed:
                continue
            is_wanted = one.dials(other.name) or other.dials(one.name)
            if network.is_whole(*pair) and not is_wanted and not self._is_kept(one, other):
                network.break_unnoticed(pair, LINK_SECONDS)
                network.break_unnoticed(pair[::-1], LINK_SECONDS)
            if network.is_whole(*pair) or not is_wanted:
                continue
            for way in (way for way in (pair, pair[::-1]) if way in network.wires):
                self._act(way[1], partial(self._notice_break, *way))
            if all(end in self.members for end in pair):
                network.open(*pair)
                for end, far_end in (pair, pair[::-1]):
                    self[end].link_up(far_end)

    @staticmethod
    def _is_kept(one, other):
        """A link outlasts a change of address."""
        return other.name in (one.wanted or ()) or one.name in (other.wanted or ())

    # Time

    def run(self, seconds, until=lambda: False):
        deadline = self.time + seconds
        while not until():
            if not self._step(deadline):
                self.time = deadline
                return

    def run_until(self, condition, seconds=30):
        self.run(seconds, condition)
        assert condition(), f"still waiting after {seconds} simulated seconds"

    def _step(self, deadline):
        if self.has_new_dials:
            self._reconnect()
        first, name, action, argument = math.inf, None, None, None
        for member in self.members.values():
            if member.paused:
                continue
            if (at := member.timers[0][0]) < first:
                first, name, action, argument = at, member.name, self._fire, member
            for lane, jobs in member.disk.jobs.items():
                if jobs and (at := jobs[0][0]) < first and lane not in member.disk.stalled:
                    first, name, action, argument = at, member.name, self._run_job, (member, jobs)
        for way, wire in self.network.wires.items():
            is_first = wire and (at := wire[0][0]) < first
            if is_first and way not in self.network.held and not self.members[way[1]].paused:
                first, name, action, argument = at, way[1], self._deliver, way
        if first > deadline:
            return False
        self.time = max(self.time, first)
        self._act(name, partial(action, argument))
        return True

    def _act(self, name, action):
        try:
            action()
        except _Exit:
            self.kill(name)
        except Crash:
            self.kill(name, power_cut=self.rng.random() < 0.7)
        except Exception as error:
            if not self.tolerates(error):
                raise
            self.failures[name] = error
            self.kill(name)
        else:
            self._check_invariants(self.members[name])

    def _check_invariants(self, member):
        replica = member.node.replica
        journal = replica.journal
        if self.leaders_by_term.get(journal.term) != member.name and replica.role == "leader":
            first = self.leaders_by_term.setdefault(journal.term, member.name)
            assert first == member.name, f"{first} and {member.name} both lead one term"
        self._note_synced(member)
        committed = min(journal.commit_index, journal.synced_index)
        for index in range(max(member.checked_index + 1, journal.first_index), committed + 1):
            term, member.checked_index = journal.entry(index).term, index
            is_new = (member.node.epoch, index) not in self._committed_terms
            first = self._committed_terms.setdefault((member.node.epoch, index), term)
            assert first == term, f"entry {index} was committed in terms {first} and {term}"
            if is_new and term in self.leaders_by_term:  # Or it is from before the simulation.
                holders = self._synced_by[index, term]
                assert any(
                    2 * len(holders.intersection(voters)) > len(voters)
                    for voters in self._voters_from(member, index)
                ), f"only {holders} synced entry {index}"

    def _voters_from(self, member, index):
        """Those at that entry, and at each later one of the node's log."""
        stored = getattr(member.node.replica.journal, "configurations", ())
        ours = [each for each in stored if each.cluster_id == member.node.epoch]
        earlier = [Members(each).voters for each in ours if each.index <= index]
        later = [Members(each).voters for each in ours if each.index > index]
        return [(earlier or [self.founders])[-1], *later]

    def _note_synced(self, member):
        journal = member.node.replica.journal
        if member.checked_revision != journal.synced_revision:
            member.checked_revision = journal.synced_revision
            first = max(member.checked_index + 1, journal.first_index)
            for index in range(first, journal.synced_index + 1):
                self._synced_by[index, journal.entry(index).term].add(member.name)

    @staticmethod
    def _fire(member):
        heapq.heappop(member.timers)[2]()

    @staticmethod
    def _run_job(member_and_jobs):
        """Others may act between a job's effect on the disk and the node's hearing of it."""
        member, jobs = member_and_jobs
        _, job, done = jobs.popleft()
        member.call_later(0, partial(done, job()))

    def _deliver(self, way):
        _, message = self.network.wires[way].popleft()
        may_stand = self.candidates is None or way[0] in self.candidates
        if message is None:
            self._notice_break(*way)
        elif may_stand or not message.HasField("pre_vote_request"):
            self[way[1]].receive(way[0], message)

    # Outcomes

    def leaders(self):
        return [name for name in self.members if self[name].role == "leader"]

    def elect(self, name):
        """Wait for `name` to lead and be ready, with nobody else allowed to stand meanwhile."""
        self.candidates = {name}
        self.run_until(lambda: self[name].role == "leader" and self[name].ready)
        self.client(name).call("get").result()
        self.candidates = None

    def is_settled(self):
        """Every running node votes or relays, is ready and has applied the same entries."""
        leaders = self.leaders()
        if any(not m.is_old and m.node.machine.postponed.lanes for m in self.members.values()):
            return False
        return len(leaders) == 1 and all(
            replica.ready
            and replica.role in ("leader", "follower", "relay")
            and replica.store.applied == self[leaders[0]].journal.last[1:]
            for replica in map(self.__getitem__, self.members)
        )

    def settle(self):
        self.run_until(self.is_settled)

    def tables(self, name):
        if self.members[name].is_old:
            with released_node.migrated_copy(self[name].store.db) as db:
                return logical_tables(db)
        self[name].store.commit()
        return logical_tables(self[name].store.db)

    def row_counts(self, name, *tables):
        """What is really stored."""
        self[name].store.commit()
        return [
            self[name].store.db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables
        ]

    def settled_tables(self):
        self.settle()
        return {name: self.tables(name) for name in self.members}

    def agreed_content(self):
        """The document, once every running node is seen to hold the same tables."""
        (first, expected), *rest = self.settled_tables().items()
        for name, tables in rest:
            assert tables == expected, f"{name} differs from {first}"
        return self.client(first).content()
