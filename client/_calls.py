"""Unary calls. Each is resent on every new stream until it is answered."""

import asyncio
import math
import time
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from raftcast.client._keys import Keys, Serials
from raftcast.client._link import Link, Listener
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, Unavailable
from raftcast.core.frames import REQUEST_OVERHEAD_BYTES, FrameLoad, rows_of
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE, Rpc
from raftcast.core.serials import FIRST_SERIAL_FORMAT
from raftcast.protos.session_pb2 import ClientFrame

M = TypeVar("M", bound=Message)

# Seconds. It keeps the search for expired calls to a small share of the time.
_SCAN_PERIOD_PER_CALL = 2e-6


@dataclass(slots=True)
class Deadline:
    """The deadline of a whole call, across all of its pages and retries."""

    seconds: float
    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(seconds, time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return self.at - time.monotonic()


@dataclass(slots=True, eq=False)
class _Call:
    rpc: Rpc
    request: Message
    size: int
    keyed: Any  # For a write, the message that has its idempotency key.
    deadline: Deadline
    answer: asyncio.Future[bytes | RaftcastError]
    queue: "_CallQueue"
    # One that is for several documents has a place in the queue of each. The first sends it.
    all_queues: Sequence["_CallQueue"] = ()
    id: int = 0  # On the current stream.
    serials: Serials | None = None
    serial: int = 0
    is_answered: bool = False

    def on_response(self, response: bytes | RaftcastError) -> None:
        if not self.answer.done():
            self.is_answered = True
            self.answer.set_result(response)
        self.queue.on_response(self.id)


class _CallQueue:
    """Calls that must stay in order. One batch is in flight, so a retry cannot reorder them."""

    __slots__ = ("_is_scheduled", "_keys", "_link", "_unanswered", "calls")

    def __init__(self, link: Link, keys: Keys) -> None:
        self._link, self._keys = link, keys
        self.calls: dict[_Call, None] = {}
        self._unanswered, self._is_scheduled = 0, False

    def on_connected(self) -> None:
        self._unanswered, self._is_scheduled = 0, False
        self.schedule()

    def on_response(self, request_id: int) -> None:
        del self._link.routes[request_id]
        self._unanswered -= 1
        if not self._unanswered:
            self.schedule()

    def schedule(self) -> None:
        if self.calls and not self._unanswered and not self._is_scheduled:
            self._is_scheduled = True
            self._link.send_with(self._add_batch)

    def _is_next(self, call: _Call) -> bool:
        return next(each for each in self.calls if not each.answer.done()) is call

    def _add_batch(self, frame: ClientFrame, load: FrameLoad) -> bool:
        link, count = self._link, 0
        is_first_release = not link.welcome.active_format
        for call in self.calls:
            rpc, request = call.rpc, call.request
            if call.answer.done():
                continue
            if call.all_queues:
                if not all(queue._is_next(call) for queue in call.all_queues):
                    break
                if call.queue is not self:
                    call.queue.schedule()
                    break
            if is_first_release:
                if error := link.format_error(*rpc.format_for(request)):
                    call.answer.set_result(error)
                    continue
                if rpc.name == "Send":  # A reply must work there too, and it knows no replyTo.
                    call.keyed.reply_to = 0
            if not load.take(call.size, rows_of(rpc, request)):
                if not count:
                    return False
                break
            if call.keyed is not None and not call.keyed.idempotency_key:
                self._make_up_key(call)
            framed = frame.requests.add()
            framed.id = call.id = link.route(call.on_response)
            rpc.put(request, framed)
            if call.serials:
                framed.confirmed_below = call.serials.confirmed_below
            count += 1
            if rpc.depends_on_state(request):  # If refused and retried, it could overtake the rest.
                break
        self._unanswered, self._is_scheduled = count, False
        return True

    def _make_up_key(self, call: _Call) -> None:
        """Only now, so that serials rise in the order sent, and the cluster's format is known."""
        if self._link.welcome.active_format < FIRST_SERIAL_FORMAT:
            call.keyed.idempotency_key = self._keys.plain()
        else:
            serials = call.serials = self._keys.serials()
            call.keyed.idempotency_key, call.serial = serials.take(), serials.last


class Calls:
    def __init__(self, link: Link) -> None:
        self._link, self._keys = link, Keys()
        self._listener = Listener(self._on_connected, self._fail)
        self._queues: dict[Hashable, _CallQueue] = {}
        self._waiting = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    async def call(
        self,
        request: Message,
        answer_type: type[M],
        deadline: Deadline,
        order: Hashable = None,
        keyed: Any = None,
        more_orders: Collection[Hashable] = (),
    ) -> M:
        """Calls that share an order, other than None, take effect in the order made.

        `keyed` is the part of a write that has its idempotency key. An empty key is made up.
        """
        self._link.attach(self._listener)
        rpc = RPC_BY_REQUEST_TYPE[type(request)]
        if (size := request.ByteSize() + REQUEST_OVERHEAD_BYTES) > limits.MAX_FRAME_BYTES:
            raise LimitExceeded(f"a request is limited to {limits.MAX_FRAME_BYTES:,} bytes encoded")
        if self._waiting >= (most := limits.MAX_WAITING_CALLS):
            raise LimitExceeded(f"a client is limited to {most:,} calls at once")
        order = object() if order is None else order
        if (queue := self._queues.get(order)) is None:
            queue = self._queues[order] = _CallQueue(self._link, self._keys)
        answer = self._link.loop.create_future()
        call = _Call(rpc, request, size, keyed, deadline, answer, queue)
        queue.calls[call] = None
        if more_orders:
            call.all_queues = [queue, *(self._join(each, call) for each in more_orders)]
        queue.schedule()
        if deadline.at < self._timer_at:
            self._set_timer(deadline.at)
        self._waiting += 1
        is_answered = False
        try:
            response = await answer
            is_answered = call.is_answered
        finally:
            self._waiting -= 1
            del queue.calls[call]
            if not queue.calls:
                del self._queues[order]
            if more_orders:
                self._leave(more_orders, call)
            if call.serials and is_answered:
                call.serials.on_answered(call.serial)
            elif call.serials:
                self._keys.on_abandoned(call.serials)
        if isinstance(response, bytes):
            return answer_type.FromString(response)
        if keyed is not None and isinstance(response, Unavailable):
            response.idempotency_key = keyed.idempotency_key or self._keys.plain()
        raise response

    def _join(self, order: Hashable, call: _Call) -> _CallQueue:
        if (queue := self._queues.get(order)) is None:
            queue = self._queues[order] = _CallQueue(self._link, self._keys)
        queue.calls[call] = None
        return queue

    def _leave(self, orders: Collection[Hashable], call: _Call) -> None:
        for order in orders:
            del self._queues[order].calls[call]
            if not self._queues[order].calls:
                del self._queues[order]
        for queue in call.all_queues:
            queue.schedule()

    def _on_connected(self) -> None:
        for queue in self._queues.values():
            queue.on_connected()

    def _open_calls(self) -> list[_Call]:
        own = (c for queue in self._queues.values() for c in queue.calls if c.queue is queue)
        return [call for call in own if not call.answer.done()]

    def _fail(self, error: RaftcastError) -> None:
        self._set_timer(math.inf)
        for call in self._open_calls():
            call.answer.set_result(type(error)(str(error)))

    def _set_timer(self, at: float) -> None:
        """One timer for the earliest deadline, since one for each call is a tenth of its cost."""
        if self._timer:
            self._timer.cancel()
        self._timer_at = at
        if at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(at - time.monotonic(), self._expire)

    def _expire(self) -> None:
        now, earliest = time.monotonic(), math.inf
        for call in self._open_calls():
            if call.deadline.at <= now:
                call.answer.set_result(self._link.timed_out(call.deadline.seconds))
            else:
                earliest = min(earliest, call.deadline.at)
        self._set_timer(max(earliest, now + _SCAN_PERIOD_PER_CALL * self._waiting))
