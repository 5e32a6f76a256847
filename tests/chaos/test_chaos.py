"""Both faces under load, on three real processes that are killed, suspended and cut off.

A seed fixes the faults and their order. It cannot fix the operating system's timing.
"""

import os
import random

import pytest

from support.chaos import Chaos, behind_proxies
from support.promises import check_promises
from support.real import CHECKOUT, ROOT_TOKEN, RealCluster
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


async def run(folder, seed, faults, fault_writes):
    with RealCluster(folder, root_token=ROOT_TOKEN) as cluster:
        paths = [str(CHECKOUT / "tests/support/stepping_clock"), os.environ.get("PYTHONPATH")]
        cluster.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        async with behind_proxies(cluster) as proxies:
            await cluster.start_all()
            load = RealLoad(cluster.nodes, ROOT_TOKEN, random.Random(seed))
            platform = RealPlatform(cluster, load.history.platform, random.Random(seed))
            agents = RealAgents(cluster, load.history.agents, random.Random(seed))
            chaos = Chaos(cluster, proxies, load, platform, random.Random(seed), fault_writes)
            async with load.running(), platform.running(), agents.running():
                for fault in faults:
                    await chaos.strike(*fault)
                await cluster.until_healthy()
                await load.progress()
    load.history.close(tables_of_stopped_nodes(folder, cluster.nodes))
    check_promises(load.history)
    print(f"seed {seed}: {load.history.summary()}, under {dict(chaos.counts)}")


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
