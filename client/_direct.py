"""Calls that any one node can answer alone, and which therefore work without a quorum."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import grpc

from raftcast.client._calls import Deadline
from raftcast.client._grpc import CONNECT_SECONDS, error_from_rpc
from raftcast.client._link import Link
from raftcast.core.addresses import Address
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.core.formats import FIRST_FORMAT
from raftcast.protos.cluster_pb2 import NodeStatus, StatusRequest, StatusResponse
from raftcast.protos.cluster_pb2_grpc import ClusterServiceStub
from raftcast.protos.watch_pb2 import GetRequest, GetResponse
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

T = TypeVar("T", GetResponse, StatusResponse)


async def _ask(
    link: Link, endpoint: Address, call: Callable[[grpc.aio.Channel], Awaitable[T]]
) -> T | None:
    """Call one node. Return None if it is unavailable."""
    error: RaftcastError
    try:
        async with link.dialer.open(endpoint) as channel:
            response = await call(channel)
        link.endpoints.check_cluster(endpoint, response.epoch)
    except grpc.aio.AioRpcError as failure:
        error = error_from_rpc(failure)
    except Unavailable as other_cluster:
        error = other_cluster
    else:
        return response
    if not isinstance(error, Unavailable):
        raise error
    link.endpoints.on_failure(endpoint, error)
    return None


def _nobody_answered(link: Link) -> Unavailable:
    link.endpoints.check_trust()
    return Unavailable(f"no node answered ({link.endpoints.explain_failures()})")


async def stale_get(link: Link, request: GetRequest, deadline: Deadline) -> GetResponse:
    link.check_open()

    def call(channel: grpc.aio.Channel) -> Awaitable[GetResponse]:
        answer: Awaitable[GetResponse] = WatchServiceStub(channel).Get(
            request, metadata=link.dialer.metadata, timeout=min(deadline.remaining, CONNECT_SECONDS)
        )
        return answer

    if link.channel:
        # With asyncio.wait, closing the channel cancels only the call and not this task.
        attempt = asyncio.ensure_future(call(link.channel))
        await asyncio.wait([attempt])
        if not attempt.cancelled() and not attempt.exception():
            return attempt.result()
    for endpoint in link.endpoints.in_order():
        if response := await _ask(link, endpoint, call):
            return response
    raise _nobody_answered(link)


async def status_by_endpoint(link: Link, deadline: Deadline) -> dict[Address, StatusResponse]:
    """The cluster's status according to each endpoint that answers."""
    link.check_open()

    def call(channel: grpc.aio.Channel) -> Awaitable[StatusResponse]:
        answer: Awaitable[StatusResponse] = ClusterServiceStub(channel).Status(
            StatusRequest(),
            metadata=link.dialer.metadata,
            timeout=min(deadline.remaining, CONNECT_SECONDS),
        )
        return answer

    endpoints = link.endpoints.in_order()
    answers = await asyncio.gather(*(_ask(link, each, call) for each in endpoints))
    if not any(answers):
        raise _nobody_answered(link)
    return {endpoint: view for endpoint, view in zip(endpoints, answers, strict=True) if view}


def own_status(view: StatusResponse) -> NodeStatus:
    return next(node for node in view.nodes if node.id == view.node)


async def best_status(link: Link, deadline: Deadline) -> StatusResponse:
    """The status from a ready node, or else from the one that reaches the most nodes."""

    def rank(view: StatusResponse) -> tuple[bool, int, int]:
        own, reached = own_status(view), sum(node.role != "unreachable" for node in view.nodes)
        return own.ready, reached, own.highest_format

    seen = (await status_by_endpoint(link, deadline)).values()
    best = max(seen, key=rank)
    # A node of the first release reports no formats, and supports only the first.
    old = {view.node for view in seen if not own_status(view).highest_format}
    for node in (node for node in best.nodes if node.id in old):
        node.active_format = node.highest_format = FIRST_FORMAT
    return best
