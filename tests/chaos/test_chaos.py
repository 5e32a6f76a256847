"""Both faces under load, on real processes that are killed, suspended, cut off and replaced.

A seed fixes the faults and their order. It cannot fix the operating system's timing.
"""

import contextlib
import os
import random

import pytest

from support.chaos import Chaos, behind_proxies
from support.chaos_members import RELAY, WAYS, MemberChaos
from support.promises import check_promises
from support.real import CHECKOUT, ROOT_TOKEN, RealCluster, free_nodes
from support.real_agents import RealAgents
from support.real_load import RealLoad
from support.real_platform import RealPlatform
from support.seeds import seeds
from support.stopped import tables_of_stopped_nodes

TARGETS = "leader", "follower"
KILLS = {("kill", "leader"): 10, ("kill", "follower"): 4, ("kill_two", "leader"): 3}
KILLS |= {("kill_all", "leader"): 3}
OTHER_FAULTS = [
    *("terminate", "suspend", "wipe", "force_snapshot"),
    *("damage", "damage_while_running", "step_clock", "redact_while_away"),
    *("cut", "silence", "mute", "deafen", "mute_one_link"),
]
# Nodes learn each other's addresses once the members change, and so get round the proxies.
FAULTS_WITHOUT_PROXIES = "kill", "kill_two", "kill_all", "terminate", "suspend", "wipe"


@contextlib.contextmanager
def with_stepping_clocks(folder, nodes):
    with RealCluster(folder, nodes=nodes, root_token=ROOT_TOKEN) as cluster:
        paths = [str(CHECKOUT / "tests/support/stepping_clock"), os.environ.get("PYTHONPATH")]
        cluster.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        yield cluster


@contextlib.asynccontextmanager
async def under_load(cluster, seed):
    load = RealLoad(cluster.nodes, ROOT_TOKEN, random.Random(seed))
    platform = RealPlatform(cluster, load.history.platform, random.Random(seed))
    agents = RealAgents(cluster, load.history.agents, random.Random(seed))
    async with load.running(), platform.running(), agents.running():
        yield load, platform
        await cluster.until_healthy()
        await load.progress()


def judge(history, tables, seed, chaos):
    history.close(tables)
    check_promises(history)
    print(f"seed {seed}: {history.summary()}, under {dict(chaos.counts)}")


async def run(folder, seed, faults, fault_writes):
    with with_stepping_clocks(folder, free_nodes(3)) as cluster:
        async with behind_proxies(cluster) as proxies:
            await cluster.start_all()
            async with under_load(cluster, seed) as (load, platform):
                chaos = Chaos(cluster, proxies, load, platform, random.Random(seed), fault_writes)
                for fault in faults:
                    await chaos.strike(*fault)
    judge(load.history, tables_of_stopped_nodes(folder, cluster.nodes), seed, chaos)


async def test_the_promises_hold_through_a_short_run(tmp_path):
    faults = [(fault, "leader") for fault in ("kill", "kill_all", "suspend", "cut", "mute")]
    faults += [(fault, "follower") for fault in ("kill", "force_snapshot", "step_clock")]
    await run(tmp_path, 0, [*faults, ("damage_while_running", "leader")], 20)


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", seeds("0-9"))
async def test_the_promises_hold_through_twenty_kills(tmp_path, seed):
    rng = random.Random(seed)
    faults = [fault for fault, count in KILLS.items() for _ in range(count)]
    faults += [(fault, rng.choice(TARGETS)) for fault in OTHER_FAULTS]
    rng.shuffle(faults)
    await run(tmp_path, seed, faults, 700)  # Long enough for a node to find itself cut off.


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", seeds("0-4"))
async def test_the_promises_hold_while_every_founder_is_replaced(tmp_path, seed):
    rng, machines = random.Random(seed), free_nodes(7)
    founders, relay, spares = machines[:3], machines[3]._replace(id=RELAY), machines[4:]
    with with_stepping_clocks(tmp_path, founders) as cluster:
        await cluster.start_all()
        await cluster.set_relays([relay])
        async with under_load(cluster, seed) as (load, platform):
            chaos = MemberChaos(cluster, spares, load, platform, rng, 200)
            for way, founder in zip(rng.sample(WAYS, 3), founders, strict=True):
                await chaos.replace(way, founder.id)
                await chaos.strike(rng.choice(FAULTS_WITHOUT_PROXIES), rng.choice(TARGETS))
        addresses = {node.id: node.peer_address for node in await cluster.statuses()}
        assert set(addresses.values()) == {str(each.raft) for each in machines[3:]}
        assert await cluster.metric(RELAY, "raftcast_watch_events_total")
    judge(load.history, tables_of_stopped_nodes(tmp_path, addresses), seed, chaos)
