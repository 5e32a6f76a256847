"""One seeded run: the cluster forms under faults, serves under faults, and is then mended."""

import contextlib
import dataclasses
import os
import random
import tempfile
from pathlib import Path
from unittest import mock

from raftcast.cluster import postponing
from raftcast.cluster.relays import route
from raftcast.delivery import budget
from raftcast.watch import operations

from support.cast import DOCUMENTS, ROOMS
from support.history import History
from support.real import ROOT_TOKEN
from support.sim import EAGER_COMPACTION, SimCluster
from support.sim_faults import SimFaults
from support.sim_load import SimLoad

ROUNDS = 80
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # Much faster than a disk.
# From the middle of one commit to past an election.
_ROUND_SECONDS = [0.0002, 0.0005, 0.002, 0.01, 0.05, 0.3, 1.2]


def run_seed(seed, is_mixed=False):
    """A mixed run starts with nodes of the last release, and upgrades some or all as it goes."""
    rng = random.Random(seed)
    tuning = dataclasses.replace(
        EAGER_COMPACTION,
        compact_entries=rng.choice([8, 30, 200]),
        hold_entries=rng.choice([0, 40]),
        send_buffer_bytes=rng.choice([1000, 2**22]),
        snapshot_part_bytes=rng.choice([32_768, 2**20]),
    )
    settings = {"root_token": ROOT_TOKEN, "recent_events": rng.choice([3, 10_000])}
    with tempfile.TemporaryDirectory(prefix="raftcast-sim-", dir=_MEMORY) as folder:
        cluster = SimCluster(Path(folder), (3, 5)[seed % 2], seed, tuning, **settings)
        if is_mixed:
            cluster.old = set(rng.sample(cluster.names, rng.randint(1, len(cluster.names))))
        # So that the load's small writes are postponed, in steps, and wait for the budget.
        with (
            mock.patch.object(operations, "LARGE_KEYS", rng.choice([2, operations.LARGE_KEYS])),
            mock.patch.object(postponing, "PAUSE_SECONDS", rng.choice([0.001, 0.02])),
            mock.patch.object(budget, "TURN_SECONDS", rng.choice([3e-5, budget.TURN_SECONDS])),
            mock.patch.object(operations.Publish, "may_join_group", return_value=seed % 8 < 4),
            mock.patch.object(route, "FAN_OUT", rng.choice([1, 2])),
            contextlib.closing(cluster),
        ):
            # A redaction trims journals and replaces states, so some runs must go without.
            return _run(cluster, not is_mixed and seed % 4 < 2, changes_members=seed % 3 > 0)


def _run(cluster, with_platform, changes_members):
    history, faults, rng = History(), SimFaults(cluster), cluster.rng
    faults.choose_some()
    for _ in range(rng.choice([0, 10, 30])):
        rng.choice([faults.strike, faults.repair_something, faults.repair_something])()
        cluster.run(rng.choice(_ROUND_SECONDS[:3]))
    faults.repair_all_and_settle()
    faults.find_all_damage()

    if changes_members:
        faults.change_members_too()
        if not cluster.old:
            cluster.grow(*[f"r{n}" for n in range(1, rng.choice([1, 2, 4]))], relay=True)
    cluster.check_seconds = lambda: rng.choice(_ROUND_SECONDS[:-1])
    load, fault_rate = SimLoad(cluster, history, with_platform), rng.choice([0.2, 0.4, 0.6])
    for _ in range(ROUNDS):
        if rng.random() < fault_rate:
            faults.strike()
        if rng.random() < 0.08:
            faults.repair_all()
        else:
            faults.repair_something()
        load.add_calls()
        load.poll()
        # The moment of an acknowledgement is the worst for a fault.
        awaited = load.last_attempt if rng.random() < 0.3 else None
        cluster.run(rng.choice(_ROUND_SECONDS), lambda call=awaited: call and call.responses)
        load.poll()
    faults.repair_all_and_settle()
    faults.find_all_damage()
    if len(cluster.names) == 1:  # So that there are tables to compare.
        cluster.grow("n9")

    _lose_a_minority(cluster, faults, load)
    faults.repair_all()
    load.is_finishing = True
    _serve_until(cluster, load, lambda: load.is_idle, "calls are still unanswered")
    faults.repair_all_and_settle()
    for _ in range(5):  # A reader may need to find its connection gone, reconnect and catch up.
        load.poll()
        cluster.run(0.05)
    history.close(cluster.settled_tables())
    return history


def _lose_a_minority(cluster, faults, load):
    """Whatever is wrong with them, and for however long, the others commit."""
    load.is_finishing = True
    known = cluster.known_members()
    for among in [known.voters] * ((len(known.voters) - 1) // 2) + [known.relays] * bool(
        known.relays
    ):
        victim = faults.pick_victim(sorted(set(among) - load.avoided))
        load.avoided.add(victim)
        cluster.rng.choice(faults.local)(victim)
    for _ in range(3):
        writes = [load.add_write(topic) for topic in (DOCUMENTS[0], ROOMS[0])]
        _serve_until(cluster, load, lambda w=writes: all(each.positions for each in w), "no commit")
    load.avoided.clear()


def _serve_until(cluster, load, condition, complaint):
    deadline, pause = cluster.time + 20, 0.002
    while not condition():
        assert cluster.time < deadline, complaint
        load.poll()
        cluster.run(pause := min(2 * pause, 0.3))
