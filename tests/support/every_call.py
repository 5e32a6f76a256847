"""A client at its defaults that makes each kind of call in turn, and forgives no error."""

import asyncio
import contextlib
import itertools

from raftcast.client import AsyncClient

_DOCUMENT, _ROOM = ("every", "call"), "every call"


@contextlib.asynccontextmanager
async def making_every_call(endpoints, root_token):
    is_over = False

    async def keep_calling(client):
        for number in itertools.count(1):
            assert await client.publish(*_DOCUMENT, {"n": number}, if_version=number - 1) == number
            assert (await client.get(*_DOCUMENT)).data == {"n": number}
            assert (await client.get(*_DOCUMENT, stale=True)).version <= number
            assert (await client.history(*_DOCUMENT, limit=1))[0].version == number
            async with client.mirror(*_DOCUMENT) as mirror, client.subscribe(_ROOM):
                assert mirror.version == number
                assert await client.who(_ROOM)
            await client.leave(_ROOM)
            await client.revoke_token((await client.create_token("brief", ["read:*"])).id)
            assert await client.list_documents()
            assert await client.settings()
            assert await client.nodes()
            if is_over:
                return
            await asyncio.sleep(0.01)  # This sets the load.

    async with AsyncClient(endpoints, token=root_token) as client, asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_calling(client))
        yield
        is_over = True
