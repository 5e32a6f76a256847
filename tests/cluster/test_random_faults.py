"""Seeded faults under load. RAFTCAST_SEEDS=1000 runs more of them."""

import dataclasses
import os

import pytest

from support.sim import EAGER_COMPACTION

SEEDS = range(int(os.environ.get("RAFTCAST_SEEDS", "12")))
ROUNDS = 120


def inject_fault(cluster):
    rng = cluster.rng
    running = sorted(cluster.members)
    leaders = [name for name in running if cluster[name].role == "leader"]
    victim = rng.choice(leaders if leaders and rng.random() < 0.5 else running)
    other, member = rng.choice(cluster.others(victim)), cluster.members[victim]
    all_vote = all(cluster[name].membership.may_vote for name in running)
    match rng.randrange(9):
        case 0:
            cluster.isolate(victim)
        case 1:
            cluster.cut(victim, other)
        case 2:
            cluster.held.add((victim, other))
        case 3:
            member.paused = True
        case 4:
            member.disk.job_seconds = rng.choice([0.01, 0.2, 1])
        case 5:
            member.disk.crash_after(rng.randrange(30))
        case 6:
            cluster.kill(victim, power_cut=rng.random() < 0.5)
        case 7:
            cluster.kill(*running, power_cut=True)
        case 8 if all_vote and running == cluster.names:
            cluster.kill(victim)
            cluster.wipe(victim)
            cluster.start(victim)


def repair(cluster):
    for member in cluster.members.values():
        member.paused, member.disk.job_seconds = False, 0.0003
        member.disk.before_step = lambda step, name: None
    cluster.start(*(name for name in cluster.names if name not in cluster.members))
    cluster.heal()


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_doubled_invented_or_read_stale(simulate, seed):
    tuning = dataclasses.replace(EAGER_COMPACTION, compact_entries=[8, 30, 200][seed % 3])
    cluster = simulate([3, 5][seed % 2], seed=seed, tuning=tuning)
    rng, writes, reads, watches = cluster.rng, {}, [], []
    for _ in range(ROUNDS):
        if not cluster.members or rng.random() < 0.2:
            repair(cluster)
        elif rng.random() < 0.3:
            inject_fault(cluster)
        for name in rng.choices(sorted(cluster.members), k=3) if cluster.members else ():
            client, key = cluster.client(name), f"k{len(writes)}"
            acknowledged = [call.result().version for call in writes.values() if call.acknowledged]
            writes[key] = client.publish({key: 1})
            reads.append((client.call("history", limit=1), max(acknowledged, default=0)))
            if rng.random() < 0.1:
                watches.append(client.call("watch", epoch=cluster.members[name].node.epoch))
        cluster.run(rng.choice([0.0005, 0.002, 0.05, 0.5]))
    repair(cluster)
    cluster.run(tuning.proposal_timeout_seconds + 1)
    content = cluster.agreed_content()

    replay = cluster.client("n1").watch(epoch=cluster.members["n1"].node.epoch)
    cluster.run(0.1)
    history = replay.changes
    keys = [key for change in history for key in change.changed]
    assert sorted(keys) == sorted(content)
    assert any(call.acknowledged for call in writes.values())
    for key, call in writes.items():
        if call.acknowledged:
            assert keys[call.result().version - 1] == key
    for call, newest_before in reads:
        if call.acknowledged:
            assert max((c.version for c in call.result().changes), default=0) >= newest_before
    for watch in watches:
        assert watch.changes == history[: len(watch.changes)]
