"""Sends a client a backup: a copy of the state, made while apply goes on."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from raftcast.access.grants import ADMIN, Need
from raftcast.cluster.storage.data_folder import TRANSFER_PREFIX
from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.storage.journal import ORIGIN, Position
from raftcast.cluster.storage.store import remove_database
from raftcast.core.backup_file import Header
from raftcast.core.errors import Conflict, Unavailable
from raftcast.core.limits import MIB
from raftcast.server.live_session import authenticate, barrier
from raftcast.server.node import Node

log = logging.getLogger(__name__)

_COPY = f"{TRANSFER_PREFIX}backup"
_PART_BYTES = 1 * MIB
_KEEPALIVE_SECONDS = 1.0
# A client that has stopped reading must not keep the copy, and the next backup out, for ever.
_WRITE_SECONDS = 60.0
# A full disk ends the node, so the copy must leave room for the journal and the state to grow.
_SPARE_BYTES = 64 * MIB


class Backups:
    def __init__(self, node: Node) -> None:
        self._node, self._disk = node, node.disk
        self._is_sending = False

    async def send(
        self, secret: str | None, stale: bool, write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        node = self._node
        principal = await authenticate(node, secret)
        principal.require(Need(ADMIN))
        if not stale:
            await barrier(node)
        self._check_that_it_can()
        log.info("sending a backup to %s", principal.identity)
        self._is_sending = True
        try:
            async with aclosing(self._parts()) as parts, asyncio.timeout(None) as patience:
                async for part in parts:
                    node.authenticator.identify(secret)  # It may have been revoked meanwhile.
                    patience.reschedule(asyncio.get_running_loop().time() + _WRITE_SECONDS)
                    await write(part)
        except TimeoutError:
            raise Unavailable(f"the backup stood still for {_WRITE_SECONDS:g} s") from None
        finally:
            # The lane keeps its order: this follows the copy, and comes before the next one.
            self._disk.run(Lane.BULK, lambda: remove_database(self._disk, _COPY), lambda _: None)
            self._is_sending = False

    def _check_that_it_can(self) -> None:
        store = self._node.replica.store
        if self._is_sending:
            raise Conflict(f"{self._node.id} is already sending a backup")
        if store.applied == ORIGIN:
            raise Unavailable("this node holds no data")
        if (free := self._disk.free_bytes()) < (needed := store.size_bytes + _SPARE_BYTES):
            raise Unavailable(
                f"a backup needs {needed // MIB:,} MiB in this node's data folder, "
                f"and {free // MIB:,} MiB are free"
            )

    async def _parts(self) -> AsyncGenerator[bytes, None]:
        node, disk = self._node, self._disk
        copied: asyncio.Future[Position] = asyncio.get_running_loop().create_future()
        time_ms = node.clock.unix_ms()
        node.replica.store.copy_to(_COPY, copied.set_result)
        while not copied.done():
            yield b""
            await asyncio.wait([copied], timeout=_KEEPALIVE_SECONDS)

        size = disk.size(_COPY)
        head = Header(node.epoch, node.id, copied.result().number, time_ms, size).encode()
        digest = hashlib.sha256(head)
        yield head
        for offset in range(0, size, _PART_BYTES):
            part = await asyncio.to_thread(disk.read, _COPY, offset, _PART_BYTES)
            digest.update(part)
            yield part
        yield digest.digest()
