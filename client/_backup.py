"""Fetches a backup from one node, and verifies its checksum as it arrives."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import aclosing
from typing import BinaryIO

from raftcast.client._calls import Deadline
from raftcast.client._direct import own_status, status_by_endpoint
from raftcast.client._endpoints import SHORTEST_BACKOFF_SECONDS, Endpoint
from raftcast.client._link import Link
from raftcast.client._models import Backup, from_unix_ms
from raftcast.core.backup_file import BackupReader
from raftcast.core.errors import Unavailable
from raftcast.core.formats import FORMAT_VERSION
from raftcast.protos.cluster_pb2 import BackupPart, BackupRequest

# A node sends a keepalive each second while it copies, and fails after 5 s without a quorum.
_READ_TIMEOUT_SECONDS = 10.0


async def fetch_backup(
    link: Link,
    file: BinaryIO,
    stale: bool,
    on_progress: Callable[[int, int], object] | None,
    deadline: Deadline,
) -> Backup:
    reader = BackupReader(is_to_be_opened=False)
    request = BackupRequest(stale=stale, client_format=FORMAT_VERSION)
    while True:
        for endpoint in await _candidates(link, stale, deadline):
            try:
                async with aclosing(
                    link.dialer.responses(endpoint, request, BackupPart, _READ_TIMEOUT_SECONDS)
                ) as parts:
                    async for part in parts:
                        if data := part.data:
                            reader.feed(data)
                            await asyncio.to_thread(file.write, data)
                            await _tell(on_progress, reader)
            except Unavailable as error:
                if reader.bytes_read:  # Another node's copy would not continue this one.
                    raise Unavailable(f"the backup from {endpoint} broke off: {error}") from None
                link.endpoints.on_failure(endpoint, error)
            else:
                header, _ = reader.finish()
                time, size = from_unix_ms(header.time_ms), reader.size_bytes
                return Backup(header.epoch, header.node, header.applied_index, time, size)
        if deadline.remaining <= SHORTEST_BACKOFF_SECONDS:
            raise link.timed_out(deadline.seconds)
        await asyncio.sleep(SHORTEST_BACKOFF_SECONDS)


async def _tell(on_progress: Callable[[int, int], object] | None, reader: BackupReader) -> None:
    if on_progress and inspect.isawaitable(
        result := on_progress(reader.bytes_read, reader.size_bytes)
    ):
        await result


async def _candidates(link: Link, stale: bool, deadline: Deadline) -> list[Endpoint]:
    """For a stale backup, only the nodes with the highest applied index."""
    applied = {
        endpoint: own_status(view).applied_index
        for endpoint, view in (await status_by_endpoint(link, deadline)).items()
    }
    return [each for each in applied if not stale or applied[each] == max(applied.values())]
