"""Three ways to replace a real machine. In the midst of each change, a node is killed."""

import asyncio
import shutil

from support.chaos import Chaos

RELAY = "r1"
WAYS = "add_then_remove", "lose_then_remove_and_add", "lose_then_move"


class MemberChaos(Chaos):
    """New nodes join through the relay, which is the only one that stays."""

    def __init__(self, cluster, spares, *arguments):
        super().__init__(cluster, {}, *arguments)
        self._spares = list(spares)

    async def add_then_remove(self, old):
        await self._add()
        await self._cluster.until_healthy()
        async with self._admin() as admin:
            await admin.transfer_leader(old)
        await self._change(lambda admin: admin.remove_member(old), spared=old)
        assert await self._cluster.exit_code(old) == 0
        self._scrap(old)

    async def lose_then_remove_and_add(self, old):
        self._scrap(old)
        await self._change(lambda admin: admin.remove_member(old))
        await self._add()

    async def lose_then_move(self, old):
        self._scrap(old)
        new = self._start(self._spares.pop()._replace(id=old))
        await self._change(lambda admin: admin.move_member(old, str(new.raft)))

    async def replace(self, way, old):
        self.counts[way] += 1
        await self._cluster.until_healthy()
        await getattr(self, way)(old)
        await self._cluster.until_healthy()

    def _admin(self):
        return self._cluster.client(token=self._cluster.root_token, timeout=120)

    def _start(self, machine):
        self._cluster.start(self._cluster.add_machine(machine, via=RELAY).id)
        return machine

    def _scrap(self, node):
        self._cluster.kill(node)
        shutil.rmtree(self._cluster.data_dir / node)
        del self._cluster.nodes[node]
        # As the runbook says: the relay's --join must name a member, in case it is wiped.
        self._cluster.joins[RELAY] = self._cluster.nodes[self._cluster.others(RELAY)[0]].raft

    async def _add(self):
        new = self._start(self._spares.pop())
        await self._change(lambda admin: admin.add_member(new.id, str(new.raft)))

    async def _change(self, call, spared=None):
        await self._load.progress()
        leader, others = await self._cluster.leader(), self._cluster.others(spared)
        victim = leader if leader in others else self._rng.choice(others)
        async with self._admin() as admin, asyncio.TaskGroup() as tasks:
            await admin.nodes()
            tasks.create_task(call(admin))
            await asyncio.sleep(self._rng.uniform(0, 0.05))  # This sets the moment of the kill.
            self._kill_and_start([victim])
