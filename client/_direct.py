"""Calls that any one node can answer alone, and which therefore work without a quorum."""

import asyncio
import contextlib
from typing import Any, TypeVar

from google.protobuf.message import Message

from raftcast.client._calls import Deadline
from raftcast.client._endpoints import Endpoint
from raftcast.client._link import Link
from raftcast.client._stream import CONNECT_SECONDS
from raftcast.core.errors import Unavailable
from raftcast.core.formats import FIRST_FORMAT
from raftcast.protos.cluster_pb2 import NodeStatus, StatusRequest, StatusResponse
from raftcast.protos.session_pb2 import Request
from raftcast.protos.views_pb2 import GetResponseView
from raftcast.protos.watch_pb2 import GetRequest

_Answer = TypeVar("_Answer", GetResponseView, StatusResponse)


async def _ask(
    link: Link, endpoint: Endpoint, request: Message, answer_type: type[_Answer], deadline: Deadline
) -> _Answer | None:
    """Call one node. Return None if it is unavailable."""
    seconds = max(0, min(deadline.remaining, CONNECT_SECONDS))
    try:
        async with contextlib.aclosing(
            link.dialer.responses(endpoint, request, answer_type, seconds)
        ) as answers:
            async for response in answers:
                link.endpoints.check_cluster(endpoint, response.epoch)
                return response
    except Unavailable as error:
        link.endpoints.on_failure(endpoint, error)
    return None


def _nobody_answered(link: Link) -> Unavailable:
    link.endpoints.check_trust()
    return Unavailable(f"no node answered ({link.endpoints.explain_failures()})")


async def stale_get(link: Link, request: GetRequest, deadline: Deadline) -> GetResponseView:
    link.check_open()

    if link.stream:  # It is quicker than a new connection, but is tried only once.
        answer: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        link.send(framed := Request(id=link.route(answer.set_result), get=request))
        try:
            either: list[asyncio.Future[Any]] = [answer, link.stream.ended]
            seconds = min(deadline.remaining, CONNECT_SECONDS)
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            link.routes.pop(framed.id, None)
        if answer.done() and isinstance(encoded := answer.result(), bytes):
            return GetResponseView.FromString(encoded)
    for endpoint in link.endpoints.in_order():
        if response := await _ask(link, endpoint, request, GetResponseView, deadline):
            return response
    raise _nobody_answered(link)


async def status_by_endpoint(link: Link, deadline: Deadline) -> dict[Endpoint, StatusResponse]:
    """The cluster's status according to each endpoint that answers."""
    link.check_open()

    endpoints = link.endpoints.in_order()
    answers = await asyncio.gather(
        *(_ask(link, each, StatusRequest(), StatusResponse, deadline) for each in endpoints)
    )
    if not any(answers):
        raise _nobody_answered(link)
    return {endpoint: view for endpoint, view in zip(endpoints, answers, strict=True) if view}


def own_status(view: StatusResponse) -> NodeStatus:
    return next(node for node in view.nodes if node.id == view.node)


async def best_status(link: Link, deadline: Deadline) -> StatusResponse:
    """The status from a ready node, or else from the one that reaches the most nodes."""

    def rank(view: StatusResponse) -> tuple[bool, int, int, int]:
        own, reached = own_status(view), sum(node.role != "unreachable" for node in view.nodes)
        return own.ready, view.members_version, reached, own.highest_format

    seen = (await status_by_endpoint(link, deadline)).values()
    best = max(seen, key=rank)
    # A node of the first release reports no formats, and supports only the first.
    old = {view.node for view in seen if not own_status(view).highest_format}
    for node in (node for node in best.nodes if node.id in old):
        node.active_format = node.highest_format = FIRST_FORMAT
    return best
