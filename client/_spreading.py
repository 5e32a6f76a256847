"""Moves a client with `spread=True` to the best of its nodes that is ready.

Each client looks at moments of its own, so a node that is new or back fills up gradually.
"""

import asyncio
import contextlib
import random

from raftcast.client._link import Link
from raftcast.client._stream import CONNECT_SECONDS
from raftcast.core.errors import RaftcastError
from raftcast.protos.cluster_pb2 import StatusRequest, StatusResponse
from raftcast.protos.session_pb2 import Request

SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 5.0, 30.0
# A status has a row for each node. Above this many rows for all of a node's subscribers, they wait
# longer in proportion, so that answering them stays a small part of its work.
_STATUS_ROWS = 50_000
_MOST_SLOWDOWN = 100
# A new client's first requests wait this long for its move, so that they are not made twice.
_FIRST_MOVE_SECONDS = 0.5


async def keep_spreading(link: Link, is_first_connection: bool) -> None:
    """Until cancelled, when the link loses its stream."""
    if is_first_connection:
        with link.holding_requests(_FIRST_MOVE_SECONDS):
            await _move_if_better(link)
    slowdown = 1.0
    while True:
        await asyncio.sleep(slowdown * random.uniform(SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS))
        if status := await _status(link):
            slowdown = slowdown_for(status)
            link.endpoints.on_status(link.endpoint, status)
            await _move_if_better(link)


def slowdown_for(status: StatusResponse) -> float:
    subscriptions = sum(node.subscriptions for node in status.nodes if node.id == status.node)
    return min(max(1, subscriptions * len(status.nodes) / _STATUS_ROWS), _MOST_SLOWDOWN)


async def _move_if_better(link: Link) -> None:
    for endpoint in link.endpoints.better_than(link.endpoint):
        if await link.move_to(endpoint):
            return


async def _status(link: Link) -> StatusResponse | None:
    answers: asyncio.Queue[bytes | RaftcastError] = asyncio.Queue(1)
    link.send(request := Request(id=link.route(answers.put_nowait), status=StatusRequest()))
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                if isinstance(answer := await answers.get(), bytes):
                    return StatusResponse.FromString(answer)
    finally:
        link.routes.pop(request.id, None)
    return None
