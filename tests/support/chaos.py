"""What is done to real nodes. Each fault waits for the others to commit, and then undoes itself."""

import contextlib
import itertools
import random
import shutil
import signal
from collections import Counter

import pytest

from raftcast.client import Conflict

from support.damage import damage_a_file, flip
from support.proxy import Proxy


@contextlib.asynccontextmanager
async def behind_proxies(cluster):
    """Put a proxy on each peer connection, and return them by (dialer, listener)."""
    async with contextlib.AsyncExitStack() as stack:
        proxies = {}
        for pair in itertools.combinations(sorted(cluster.nodes), 2):
            proxies[pair] = await stack.enter_async_context(Proxy(cluster.nodes[pair[1]].raft))
            cluster.detours[pair] = proxies[pair].address
        yield proxies


class Chaos:
    def __init__(self, cluster, proxies, load, platform, rng, fault_writes):
        self._cluster, self._proxies, self._load, self._rng = cluster, proxies, load, rng
        self._platform, self._fault_writes = platform, fault_writes
        self.counts = Counter()

    async def strike(self, fault, target):
        """A restarted node is often still starting when the next fault comes."""
        self.counts[fault] += 1
        await self._load.progress()
        leader = await self._cluster.leader()
        followers = self._cluster.others(leader)
        await getattr(self, fault)(leader if target == "leader" else self._rng.choice(followers))
        if self._rng.random() < 0.6:
            await self._cluster.until_healthy()

    # Processes

    async def kill(self, node):
        self._cluster.kill(node)
        await self._load.progress(self._rng.choice([20, 20, self._fault_writes]))
        self._cluster.start(node)

    async def kill_two(self, node):
        self._kill_and_start([node, self._rng.choice(self._cluster.others(node))])

    async def kill_all(self, _node):
        self._kill_and_start(self._cluster.nodes)

    async def terminate(self, node):
        await self._cluster.until_healthy()
        self._cluster.processes[node].terminate()
        assert await self._cluster.exit_code(node) == 0
        self._cluster.start(node)

    async def suspend(self, node):
        with self._cluster.suspended(node):
            await self._load.progress(self._fault_writes)

    async def wipe(self, node):
        await self._cluster.until_healthy()
        self._cluster.kill(node)
        shutil.rmtree(self._cluster.data_dir / node)
        self._cluster.start(node)
        await self._cluster.until_healthy()

    async def damage(self, node):
        await self._cluster.until_healthy()
        self._cluster.kill(node)
        damage_a_file(self._cluster.data_dir / node, random.Random(self._rng.random()))
        self._cluster.start(node)
        await self._load.progress(self._fault_writes // 4)
        await self._cluster.until_healthy()

    async def damage_while_running(self, node):
        cluster = self._cluster
        await cluster.until_healthy()
        repairs = await cluster.metric(node, "raftcast_repairs_total")
        with cluster.suspended(node):
            path = max(
                (cluster.data_dir / node).glob("state-*.db"), key=lambda p: p.stat().st_mtime
            )
            # A checkpoint may write any one page again before the scan has come to it.
            for offset in range(200, path.stat().st_size, 4096):
                flip(path, offset)
        await cluster.until_metric(node, "raftcast_repairs_total", repairs + 1)

    async def redact_while_away(self, node):
        await self._cluster.until_healthy()
        self._cluster.kill(node)
        await self._load.progress()
        await self._platform.leak()
        self._cluster.start(node)
        await self._cluster.until_healthy()
        await self._platform.leak()

    async def step_clock(self, node):
        await self._cluster.until_healthy()
        for _ in ("ahead", "back"):
            self._cluster.processes[node].send_signal(signal.SIGUSR1)
            await self._load.progress(self._fault_writes // 2)

    async def force_snapshot(self, node):
        """Refused writes fill the journal, which is trimmed, and leave the state small."""
        cluster = self._cluster
        cluster.kill(node)
        ballast = dict.fromkeys("abcd", "x" * 250_000)
        async with cluster.client(cluster.others(node)[0], token=cluster.root_token) as client:
            for _ in range(14):
                with pytest.raises(Conflict):
                    await client.publish("ballast", "ballast", ballast, if_version=1)
        cluster.start(node)
        await cluster.wait_until_ready(node)
        assert await cluster.metric(node, "raftcast_raft_snapshots_installed_total")

    def _kill_and_start(self, nodes):
        for node in nodes:
            self._cluster.processes[node].kill()
        for node in nodes:
            self._cluster.start(node)

    # The network

    async def cut(self, node):
        for pair, proxy in self._proxies.items():
            if node in pair:
                proxy.cut()
        await self._carry_on_and_mend()

    async def silence(self, node):
        self._hold(lambda source, target: node in (source, target))
        await self._carry_on_and_mend()

    async def mute(self, node):
        self._hold(lambda source, _: source == node)
        await self._carry_on_and_mend()

    async def deafen(self, node):
        self._hold(lambda _, target: target == node)
        await self._carry_on_and_mend()

    async def mute_one_link(self, node):
        way = node, self._rng.choice(self._cluster.others(node))
        self._hold(lambda *each: each == way)
        await self._carry_on_and_mend()

    def _hold(self, is_held):
        for (dialer, listener), proxy in self._proxies.items():
            if is_held(dialer, listener):
                proxy.to_target.clear()
            if is_held(listener, dialer):
                proxy.from_target.clear()

    async def _carry_on_and_mend(self):
        await self._load.progress(self._fault_writes)
        for proxy in self._proxies.values():
            proxy.mend()
