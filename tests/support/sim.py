"""The shipped node code on a simulated clock, network and disk. A seed fixes every run."""

import heapq
import itertools
import math
import random
import shutil
from collections import deque
from functools import partial

from raftcast.cluster.replica import Surroundings
from raftcast.cluster.tuning import Tuning
from raftcast.protos.peer_pb2 import PeerMessage
from raftcast.server.node import Node, NodeSettings

from support.sim_client import SimClient
from support.sim_disk import Crash, SimDisk

LINK_SECONDS = 0.0002

# Snapshots and trimming after a handful of entries.
EAGER_COMPACTION = Tuning(
    compact_entries=8, keep_entries=2, hold_entries=40, snapshot_part_bytes=16_384
)


class Member:
    """One run of one node's process. It is that node's Clock and Network."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.timers, self._order = [], itertools.count()
        self._origin = cluster.rng.uniform(0, 1e6)
        self.disk = SimDisk(cluster.folder(name), lambda: cluster.time, cluster.synced[name])
        self.paused = False
        self.node = None

    def now(self):
        return self._origin + self.cluster.time

    def unix_ms(self):
        return 1_800_000_000_000 + int(self.cluster.time * 1000)

    def call_later(self, seconds, callback):
        heapq.heappush(self.timers, (self.cluster.time + seconds, next(self._order), callback))

    def send(self, peer, frame):
        self.cluster.transmit(self.name, peer, frame)

    def buffered_bytes(self, peer):
        return sum(len(frame) for _, frame in self.cluster.wires[self.name, peer])


class SimCluster:
    def __init__(self, root, size=3, seed=0, tuning=None, **settings):
        self.root, self.rng, self.tuning = root, random.Random(seed), tuning or Tuning()
        self.names = [f"n{number}" for number in range(1, size + 1)]
        self.settings = settings
        self.time = 0.0
        self.members, self.synced = {}, {name: {} for name in self.names}
        self.wires, self.severed, self.held = {}, set(), set()
        # Sees each message as it is sent, may change it, and drops it by returning False.
        self.tamper = lambda source, target, message: True
        self.candidates = set(self.names)
        self.leaders_by_term = {}
        self.failures, self.tolerates_failures = {}, False

    def __getitem__(self, name):
        return self.members[name].node.replica

    def folder(self, name):
        return self.root / name

    def client(self, name, token=None, **options):
        token = token or self.settings.get("root_token", "tester")
        return SimClient(self, self.members[name], token, **options)

    # Processes

    def start(self, *names, prepare=lambda disk: None):
        for name in names:
            member = self.members[name] = Member(self, name)
            rng = random.Random(self.rng.getrandbits(64))
            surroundings = Surroundings(member, member, member.disk, rng, self.tuning)
            prepare(member.disk)
            try:
                member.node = Node(
                    NodeSettings(name, self.names, f"{name}:1", **self.settings), surroundings
                )
            except Crash:
                self.kill(name, power_cut=True)
            except Exception:
                self.kill(name)
                raise
        self._reconnect()

    def kill(self, *names, power_cut=False):
        for name in names:
            self.members.pop(name).disk.halt(power_cut, self.rng)
            for peer in self.names:
                self._disconnect(name, peer)

    def restart(self, *names, power_cut=False):
        self.kill(*names, power_cut=power_cut)
        self.start(*names)

    def wipe(self, name):
        shutil.rmtree(self.folder(name))
        self.synced[name].clear()

    def close(self):
        self.kill(*self.members)

    # The network

    def cut(self, one, *others):
        for other in others:
            self.severed.add(frozenset((one, other)))
            self._disconnect(one, other)

    def isolate(self, name):
        self.cut(name, *self.others(name))

    def join(self, one, *others):
        self.severed -= {frozenset((one, other)) for other in others}
        self._reconnect()

    def heal(self):
        self.severed.clear()
        self.held.clear()
        self._reconnect()

    def others(self, name):
        return [other for other in self.names if other != name]

    def transmit(self, source, target, frame):
        message = PeerMessage.FromString(frame)
        if self.tamper(source, target, message) is not False:
            self.inject(source, target, message)

    def inject(self, source, target, message):
        self.wires[source, target].append((self.time + LINK_SECONDS, message.SerializeToString()))

    def record(self, kind):
        """Return a list that collects (source, target, message) for messages of that kind."""
        seen, earlier = [], self.tamper

        def note(source, target, message):
            if message.HasField(kind):
                seen.append((source, target, message))
            return earlier(source, target, message)

        self.tamper = note
        return seen

    def _disconnect(self, one, other):
        for end, far_end in ((one, other), (other, one)):
            if self.wires.pop((end, far_end), None) is not None and end in self.members:
                self[end].link_down(far_end)

    def _reconnect(self):
        for pair in itertools.combinations(sorted(self.members), 2):
            if pair not in self.wires and frozenset(pair) not in self.severed:
                self.wires[pair], self.wires[pair[::-1]] = deque(), deque()
                for end, far_end in (pair, pair[::-1]):
                    self[end].link_up(far_end)

    # Time

    def run(self, seconds):
        deadline = self.time + seconds
        while self._step(deadline):
            pass
        self.time = deadline

    def run_until(self, condition, seconds=30):
        deadline = self.time + seconds
        while not condition():
            assert self._step(deadline), f"still waiting after {seconds} simulated seconds"

    def _step(self, deadline):
        at, name, action = min(
            self._next_events(), key=lambda e: e[0], default=(math.inf, "", None)
        )
        if at > deadline:
            return False
        self.time = max(self.time, at)
        try:
            action()
        except Crash:
            self.kill(name, power_cut=self.rng.random() < 0.7)
        except Exception as error:
            if not self.tolerates_failures:
                raise
            self.failures[name] = error
            self.kill(name)
        else:
            if self[name].role == "leader":
                first = self.leaders_by_term.setdefault(self[name].journal.term, name)
                assert first == name, f"{first} and {name} both lead one term"
        return True

    def _next_events(self):
        for name, member in self.members.items():
            if member.paused:
                continue
            yield member.timers[0][0], name, partial(self._fire, member)
            for lane, jobs in member.disk.jobs.items():
                if jobs and lane not in member.disk.stalled:
                    yield jobs[0][0], name, partial(self._finish_job, jobs)
        for (source, target), wire in self.wires.items():
            if wire and (source, target) not in self.held and not self.members[target].paused:
                yield wire[0][0], target, partial(self._deliver, source, target)

    @staticmethod
    def _fire(member):
        heapq.heappop(member.timers)[2]()

    @staticmethod
    def _finish_job(jobs):
        _, job, done = jobs.popleft()
        done(job())

    def _deliver(self, source, target):
        _, frame = self.wires[source, target].popleft()
        message = PeerMessage.FromString(frame)
        if source in self.candidates or not message.HasField("pre_vote_request"):
            self[target].receive(source, message)

    # Outcomes

    def elect(self, name):
        """Wait for `name` to lead and be ready, with nobody else allowed to stand meanwhile."""
        self.candidates = {name}
        self.run_until(lambda: self[name].role == "leader" and self[name].ready)
        self.client(name).call("get").result()
        self.candidates = set(self.names)

    def settle(self):
        """Wait until every running node votes, is ready and has applied the same entries."""

        def settled():
            replicas = [self[name] for name in self.members]
            leaders = [replica for replica in replicas if replica.role == "leader"]
            return len(leaders) == 1 and all(
                replica.ready
                and replica.role in ("leader", "follower")
                and replica.store.applied == leaders[0].journal.last[1:]
                for replica in replicas
            )

        self.run_until(settled)

    def tables(self, name):
        db = self[name].store.db
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            table: db.execute(f"SELECT * FROM {table}").fetchall()
            for (table,) in tables
            if table != "position"  # Written only when the state is committed.
        }

    def agreed_content(self):
        """The document, once every running node is seen to hold the same tables."""
        self.settle()
        first, *rest = self.members
        for name in rest:
            assert self.tables(name) == self.tables(first), f"{name} differs from {first}"
        return self.client(first).content()
