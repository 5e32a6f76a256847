"""A client at its defaults that makes the calls which RealLoad does not, and forgives no error."""

import asyncio
import contextlib

from raftcast.client import AsyncClient

from support.cast import DOCUMENTS

_DOCUMENT, _ROOM = DOCUMENTS[0].name.split("/"), "every call"


@contextlib.asynccontextmanager
async def making_every_call(endpoints, root_token, ca=None):
    is_over = False

    async def keep_calling(client):
        while not is_over:
            stale, current = await client.get(*_DOCUMENT, stale=True), await client.get(*_DOCUMENT)
            assert stale.version <= current.version
            async with (
                client.mirror(*_DOCUMENT, missing_ok=True) as mirror,
                client.subscribe(_ROOM),
            ):
                assert mirror.removed or mirror.version >= current.version
                assert await client.who(_ROOM)
                assert _ROOM in [room.name for room in await client.list_rooms()]
            await client.leave(_ROOM)
            await client.revoke_token((await client.create_token("brief", ["read:*"])).id)
            await client.history(*_DOCUMENT)
            assert await client.settings()
            assert await client.nodes()
            await asyncio.sleep(0.01)  # This sets the load.

    async with (
        AsyncClient(endpoints, token=root_token, ca=ca) as client,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(keep_calling(client))
        yield
        is_over = True
