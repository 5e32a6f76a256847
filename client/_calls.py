"""Unary calls. Each is resent on every new stream until it is answered."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple, TypeVar, cast

from google.protobuf.message import Message

from raftcast.client._link import Batch, Link, Listener
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, error_from_code
from raftcast.core.frames import FrameLoad
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE
from raftcast.protos.session_pb2 import Request, Response

M = TypeVar("M", bound=Message)
_Answer = asyncio.Future[Response | RaftcastError]


class Deadline(NamedTuple):
    """The deadline of a whole call, across all of its pages and retries."""

    seconds: float
    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(seconds, time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return self.at - time.monotonic()


class _Call(NamedTuple):
    request: Request
    load: FrameLoad
    # Such a write ends its batch: if refused and then retried, it could commit after later ones.
    may_succeed_on_retry: bool
    needs: tuple[int, str]  # The format, and what in the request needs it.


class _CallQueue:
    """Calls that must stay in order. One batch is in flight, so a retry cannot reorder them."""

    def __init__(self, link: Link, on_empty: Callable[[], None]) -> None:
        self._link, self._on_empty = link, on_empty
        self._calls: OrderedDict[_Answer, _Call] = OrderedDict()
        self._unanswered = 0
        self._is_scheduled = False

    @property
    def listener(self) -> Listener:
        return Listener(self._on_connected, self._fail)

    def add(self, call: _Call) -> _Answer:
        answer: _Answer = asyncio.get_running_loop().create_future()
        self._calls[answer] = call
        self._schedule()
        return answer

    def remove(self, answer: _Answer) -> None:
        del self._calls[answer]
        if not self._calls:
            self._on_empty()

    def _on_connected(self) -> None:
        self._unanswered, self._is_scheduled = 0, False
        self._schedule()

    def _fail(self, error: RaftcastError) -> None:
        for answer in self._calls:
            if not answer.done():
                answer.set_result(type(error)(str(error)))

    def _schedule(self) -> None:
        if self._calls and not self._unanswered and not self._is_scheduled:
            self._is_scheduled = True
            self._link.send_batch(self._take_batch)

    def _take_batch(self) -> Batch:
        batch: list[Request] = []
        load = FrameLoad()
        for answer, (request, own_load, may_succeed_on_retry, needs) in self._calls.items():
            if answer.done():
                continue
            if error := self._link.format_error(*needs):
                answer.set_result(error)
                continue
            if not (larger := load + own_load).fits():
                break
            load = larger
            request.id = self._link.route(partial(self._on_response, answer))
            batch.append(request)
            if may_succeed_on_retry:
                break
        self._unanswered, self._is_scheduled = len(batch), False
        return batch, load

    def _on_response(self, answer: _Answer, response: Response) -> None:
        del self._link.routes[response.id]
        if not answer.done():
            answer.set_result(response)
        self._unanswered -= 1
        self._schedule()


class Calls:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._queues: dict[Hashable, _CallQueue] = {}
        self._waiting = 0

    async def call(
        self, request: Message, answer_type: type[M], deadline: Deadline, order: Hashable = None
    ) -> M:
        """Calls with the same `order`, unless it is None, take effect in the order made."""
        self._link.check_open()
        rpc = RPC_BY_REQUEST_TYPE[type(request)]
        assert answer_type is rpc.response_type
        if not (load := FrameLoad.of(framed := rpc.as_request(request))).fits():
            raise LimitExceeded(f"a request is limited to {limits.MAX_FRAME_BYTES:,} bytes encoded")
        if self._waiting >= (most := limits.MAX_WAITING_CALLS):
            raise LimitExceeded(f"a client is limited to {most:,} calls at once")
        queue = self._queue(object() if order is None else order)
        answer = queue.add(
            _Call(framed, load, rpc.depends_on_state(request), rpc.format_for(request))
        )
        # A bare timer, because asyncio.timeout is a tenth of a write's cost here.
        timer = answer.get_loop().call_later(deadline.remaining, self._expire, answer, deadline)
        self._waiting += 1
        try:
            response = await answer
        finally:
            timer.cancel()
            self._waiting -= 1
            queue.remove(answer)
        if isinstance(response, RaftcastError):
            raise response
        if response.HasField("error"):
            raise error_from_code(response.error.code, response.error.reason)
        return cast(M, rpc.answer_in(response))

    def _expire(self, answer: _Answer, deadline: Deadline) -> None:
        if not answer.done():
            answer.set_result(self._link.timed_out(deadline.seconds))

    def _queue(self, order: Hashable) -> _CallQueue:
        if order not in self._queues:
            self._queues[order] = _CallQueue(
                self._link, lambda: self._link.detach(self._queues.pop(order).listener)
            )
        self._link.attach(self._queues[order].listener)
        return self._queues[order]
