"""Runs the platform team's jobs on a real cluster, through the SDK's own retries."""

import asyncio
import contextlib

from raftcast.client import RaftcastError, Unavailable, VersionPruned
from raftcast.client._calls import Deadline
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE

from support.platform_team import PAIR, PROJECT, Following, Platform
from support.real import until

_CALL_SECONDS = 120
_PAUSE_SECONDS = 0.1  # This sets the load.


class RealPlatform:
    def __init__(self, cluster, record, rng):
        self._cluster, self._record, self._platform = cluster, record, Platform(record, rng)
        self._is_finishing, self._seen = False, {}

    @contextlib.asynccontextmanager
    async def running(self):
        options = {"token": self._cluster.root_token, "timeout": _CALL_SECONDS}
        async with self._cluster.client(**options) as self._client, asyncio.TaskGroup() as tasks:
            await self._do(self._platform.set_up())
            reader, writer = map(tasks.create_task, (self._keep_watching(), self._keep_working()))
            yield self
            self._is_finishing = True
            await writer
            listed = await self._client.list_documents(f"{PROJECT}/")
            newest = {f"{PROJECT}/{each.branch}": each.version for each in listed}
            with contextlib.suppress(AssertionError):  # The checker says better what is missing.
                await until(lambda: self._seen == newest)
            reader.cancel()

    async def leak(self):
        """No fault may strike meanwhile, so that each write is sent once."""
        folders = {node: self._cluster.data_dir / node for node in self._cluster.nodes}
        await self._do(self._platform.leak(folders, lambda: 0))

    async def _do(self, job):
        answer = None
        with contextlib.suppress(StopIteration):
            while True:
                request = job.send(answer)
                answer_type = RPC_BY_REQUEST_TYPE[type(request)].response_type
                try:
                    deadline = Deadline.after(_CALL_SECONDS)
                    answer = await self._client._calls.call(request, answer_type, deadline)
                except Unavailable:
                    raise
                except RaftcastError as refusal:
                    answer = refusal

    async def _keep_working(self):
        while not self._is_finishing:
            await self._do(self._platform.any_job())
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _keep_watching(self):
        while True:
            async with self._client.watch_all(f"{PROJECT}/", snapshot=True) as changes:
                following = Following(int(changes.cursor.split("-")[1]))
                self._record.followings.append(following)
                with contextlib.suppress(VersionPruned):
                    async for change in changes:
                        name = f"{change.project}/{change.branch}"
                        self._seen[name] = change.version
                        if change.is_snapshot:
                            following.snapshot.append((name, change.version))
                        elif name == PAIR[1]:  # The SDK does not show where notices end.
                            following.notices[-1].append((name, change.version))
                        else:
                            following.notices.append([(name, change.version)])
                        following.is_loaded = not changes.is_loading
                following.is_current = False
