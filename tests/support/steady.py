"""A writer and a watcher on each node, which forgive no failure and no gap.

The writers use HTTP, a connection for each write, since the SDK would hide a failure by retrying.
"""

import asyncio
import contextlib
import ssl

import aiohttp

from raftcast.client import AsyncClient

from support.real import until

_DOCUMENT = "steady", "load"


@contextlib.asynccontextmanager
async def seeing_no_failure(nodes, token, ca=None):
    """Gives a function that waits for every node to take more writes."""
    written, seen, is_over = {node: [] for node in nodes}, {node: [] for node in nodes}, False
    trust = ssl.create_default_context(cafile=ca) if ca else True
    options = {"headers": {"Authorization": f"Bearer {token}"}, "ssl": trust}

    async def write(node):
        url = f"{'https' if ca else 'http'}://{nodes[node].http}/v1/documents/{'/'.join(_DOCUMENT)}"
        while not is_over:
            body = {"set": {node: len(written[node])}}
            async with aiohttp.ClientSession() as http, http.post(url, json=body, **options) as got:
                assert got.status == 200, await got.text()
                written[node].append((await got.json())["version"])

    async def watch(node):
        async with (
            AsyncClient(str(nodes[node].grpc), token=token, ca=ca, discover=False) as client,
            client.watch(*_DOCUMENT, after_version=0) as changes,
        ):
            async for change in changes:
                seen[node].append(change.version)

    async def progress(count=5):
        goals = {node: len(written[node]) + count for node in nodes}
        await until(lambda: all(len(written[node]) >= goals[node] for node in nodes))

    async with asyncio.TaskGroup() as tasks:
        watchers = [tasks.create_task(watch(node)) for node in nodes]
        writers = [tasks.create_task(write(node)) for node in nodes]
        await progress()
        yield progress
        await progress()
        is_over = True
        await asyncio.gather(*writers)
        versions = sorted(version for each in written.values() for version in each)
        await until(lambda: all(each and each[-1] == versions[-1] for each in seen.values()))
        for watcher in watchers:
            watcher.cancel()
    assert versions == list(range(1, len(versions) + 1))
    assert all(each == versions for each in seen.values())
