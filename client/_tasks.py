"""A worker's loop over a queue, and the tasks that it yields."""

import asyncio
import contextlib
import time
import weakref
from typing import Any, NamedTuple, Self

from raftcast.client._base import delay_ms
from raftcast.client._calls import Deadline
from raftcast.client._messages import Message
from raftcast.client._messaging import MessageCalls
from raftcast.client._renewer import Held
from raftcast.client._wait import Wait
from raftcast.core import limits
from raftcast.core.errors import Conflict, RaftcastError, Unavailable
from raftcast.core.names import check_text
from raftcast.core.values import encode_value
from raftcast.protos.queues_pb2 import (
    FinishTaskRequest,
    FinishTaskResponse,
    TakeTaskRequest,
    TakeTaskResponse,
    WaitForTaskRequest,
    WaitForTaskResponse,
)

_REASON_CHARS = limits.MAX_REASON_BYTES // 4
# A loop that has gone straight on from `done` this often asks for its next task in the same frame,
# which saves a commit for each. If it then does not go on, that task is given back.
_QUICK_TURNS, _QUICK_SECONDS = 8, 0.02


class _Taking(NamedTuple):
    call: asyncio.Task[TakeTaskResponse]
    sent_at: float


def _as_reason(reason: object) -> str:
    """Any is taken, and cut short, since a task must not stay claimed for a fault in its reason."""
    text = name = type(reason).__name__
    with contextlib.suppress(Exception):  # From its `__str__`.
        text = f"{name}: {reason}" if isinstance(reason, BaseException) else str(reason)
    return text[:_REASON_CHARS].encode(errors="replace").decode()


class Task(Message):
    """A message from a work queue, with this worker's claim on it.

    Attributes:
        payload: The decoded JSON value.
        attempt: 1 the first time that any worker takes it.
    """

    __slots__ = ("__weakref__", "_claim", "_tasks", "attempt")

    def __init__(self, taken: TakeTaskResponse, claim: Held, tasks: "Tasks") -> None:
        super().__init__(taken.task, taken.epoch, "", tasks._client)
        self.attempt, self._claim, self._tasks = taken.attempt, claim, tasks

    @property
    def is_lost(self) -> bool:
        """Whether the claim has ended, or may have. This turns true before another can get it."""
        return self._claim.is_lost

    @property
    def time_left(self) -> float:
        """For how many more seconds the claim is sure to last."""
        return self._claim.time_left

    async def lost(self) -> None:
        """Wait until the claim is lost, or the task is finished.

        Example:
            await task.lost()
        """
        await self._claim.until(lambda: self.is_lost)

    async def done(self, result: Any = None, *, timeout: float | None = None) -> None:
        """End the task, and send its sender the result, as one step.

        Args:
            result: Any JSON value.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The claim was lost, so another may have the task. Or it is finished already.

        Example:
            await task.done({"verdict": "ship it"})
        """
        check_text("the result", text := encode_value("the result", result), limits.MAX_VALUE_BYTES)
        await self._tasks._complete(self._claim, FinishTaskRequest(result=text), timeout)

    async def retry(
        self, reason: object = "", *, delay: float = 0, timeout: float | None = None
    ) -> None:
        """Give the task back, for any worker. If this was its last attempt, it is dead.

        Args:
            reason: Text or an exception. The sender is told it if the task is dead.
            delay: Seconds for which no worker gets it. Other tasks pass it meanwhile.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The claim was lost, so another may have the task. Or it is finished already.

        Example:
            await task.retry("the build server is down", delay=5)
        """
        request = FinishTaskRequest(
            outcome="retry", reason=_as_reason(reason), delay_ms=delay_ms(delay)
        )
        await self._finish(request, timeout)

    async def fail(self, reason: object, *, timeout: float | None = None) -> None:
        """End the task as dead, whatever attempts it has left, and tell its sender why.

        Args:
            reason: Text or an exception.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The claim was lost, so another may have the task. Or it is finished already.

        Example:
            await task.fail("there is no such branch")
        """
        await self._finish(FinishTaskRequest(outcome="fail", reason=_as_reason(reason)), timeout)

    async def give_back(self, *, timeout: float | None = None) -> None:
        """Give the task back without using up an attempt, as a worker that is stopping does.

        Args:
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The claim was lost, so another may have the task. Or it is finished already.

        Example:
            await task.give_back()
        """
        await self._finish(FinishTaskRequest(outcome="unstarted"), timeout)

    async def _finish(self, request: FinishTaskRequest, timeout: float | None) -> None:
        await asyncio.shield(self._tasks._finish(self._claim, request, timeout))


class Tasks:
    """A queue's tasks. Enter it with `async with`, then read it with `async for`."""

    def __init__(
        self,
        client: MessageCalls,
        request: TakeTaskRequest,
        concurrency: int,
        timeout: float,
    ) -> None:
        self._client, self._request = client, request
        self._renewer, self._concurrency, self._timeout = client._renewer, concurrency, timeout
        self._claims: set[Held] = set()  # Those that the user has yet to finish.
        self._asking = 0
        self._last: Task | None = None  # With a concurrency of 1.
        self._ahead: _Taking | None = None
        self._quick_turns = 0
        self._on_pause: asyncio.TimerHandle | None = (
            None  # From the end of `done` to the next turn.
        )
        self._waits: set[Wait[WaitForTaskResponse]] = set()
        self._finishing: set[asyncio.Task[None]] = set()
        self._has_changed = asyncio.Event()
        self._is_used = self._is_closed = False

    async def __aenter__(self) -> Self:
        if self._is_used:
            raise RuntimeError("a worker's loop can be entered only once")
        self._is_used = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        raised = exception[1] if exception else None
        self._is_closed = True
        self._has_changed.set()
        self._pause()
        for wait in list(self._waits):
            wait.stop()
        left = "the worker left its loop without finishing it"
        reason = _as_reason(left if raised is None else raised)
        for claim in list(self._claims):
            self._finish_unasked(claim, FinishTaskRequest(outcome="retry", reason=reason))
        if self._finishing and not isinstance(raised, asyncio.CancelledError):
            await asyncio.wait(self._finishing)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Task:
        if not self._is_used:
            raise RuntimeError("enter the worker's loop with `async with` or `with` to read it")
        if last := self._last:  # This shares a frame with the request for the next.
            self._last = None
            self._finish_unasked(last._claim, FinishTaskRequest(result="null"))
        if self._on_pause:
            self._on_pause.cancel()
            self._on_pause, self._quick_turns = None, self._quick_turns + 1
        while not self._is_closed:
            if len(self._claims) + self._asking >= self._concurrency:
                self._has_changed.clear()
                await self._has_changed.wait()
                continue
            self._asking += 1
            try:
                if task := await self._take():
                    return task
            except Unavailable:  # A worker outlasts any outage. The client has reported it.
                if self._client._link.is_closed:
                    raise
            finally:
                self._asking -= 1
                self._has_changed.set()
        raise StopAsyncIteration

    def _start_taking(self) -> _Taking:
        (request := TakeTaskRequest()).CopyFrom(self._request)
        deadline = Deadline.after(self._timeout)
        call = self._client._calls.call(request, TakeTaskResponse, deadline, None, request)
        return _Taking(self._renewer.in_background(call), time.monotonic())

    async def _take(self) -> Task | None:
        """If none is waiting, return once one may be."""
        (call, sent_at), self._ahead = self._ahead or self._start_taking(), None
        renewer, ttl = self._renewer, self._request.ttl_ms / 1000
        taken = await renewer.obtain(call, self._give_back)
        if not taken.lease:
            await self._wait_for_task()
            return None
        what = f"the claim on task {taken.task.seq}"
        claim = renewer.hold(taken.lease, taken.epoch, ttl, what, sent_at)
        try:
            if await renewer.begin_use(claim, self._timeout) and not self._is_closed:
                self._claims.add(claim)
                return self._hand_out(Task(taken, claim, self))
            return None
        finally:
            if claim not in self._claims and not claim.has_ended:
                renewer.forget(claim)
                renewer.in_background(self._give_back(taken))

    def _hand_out(self, task: Task) -> Task:
        if self._concurrency == 1:
            self._last = task
        else:  # Its handler may raise in an asyncio task or a thread, where the block cannot see.
            loop = asyncio.get_running_loop()
            weakref.finalize(task, self._on_dropped, loop, task._claim).atexit = False
        return task

    def _on_dropped(self, loop: asyncio.AbstractEventLoop, claim: Held) -> None:
        if claim in self._claims and not loop.is_closed():
            request = FinishTaskRequest(outcome="retry", reason="the worker dropped it unfinished")
            loop.call_soon_threadsafe(self._finish_unasked, claim, request)

    async def _wait_for_task(self) -> None:
        if not self._is_closed:
            request = WaitForTaskRequest(room=self._request.room, queue=self._request.queue)
            self._waits.add(wait := Wait(self._client._link, request, WaitForTaskResponse))
            try:
                await wait.answer()
            finally:
                self._waits.remove(wait)

    async def _give_back(self, taken: TakeTaskResponse) -> None:
        if taken.lease:
            request = FinishTaskRequest(outcome="unstarted")
            await self._send_finish(request, taken.lease, taken.epoch, self._timeout)

    async def _complete(
        self, claim: Held, request: FinishTaskRequest, timeout: float | None
    ) -> None:
        finishing = self._finish(claim, request, timeout)
        if self._quick_turns >= _QUICK_TURNS and not self._asking:
            self._ahead = self._start_taking()
        try:
            await asyncio.shield(finishing)
        finally:
            if self._last and self._last._claim is claim:
                self._on_pause = asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._pause)

    def _pause(self) -> None:
        self._on_pause, self._quick_turns = None, 0
        if ahead := self._ahead:
            self._ahead = None
            self._track(self._renewer.abandon(ahead.call, self._give_back))

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        return task

    def _finish(
        self, claim: Held, request: FinishTaskRequest, timeout: float | None
    ) -> asyncio.Task[None]:
        """It goes on even if its caller is cancelled."""
        seconds = self._timeout if timeout is None else self._client._seconds(timeout)
        if claim not in self._claims:
            raise Conflict(f"{claim.what} has ended: the task was finished or given back")
        self._claims.remove(claim)
        self._has_changed.set()
        if claim.is_lost:
            raise Conflict(f"{claim.what} was lost, so another worker may have the task")
        claim.is_in_use = False  # A renewal that comes after the end is no loss.

        async def finish() -> None:
            try:
                await self._send_finish(request, claim.id, claim.epoch, seconds)
            finally:
                self._renewer.forget(claim)

        return self._track(self._renewer.in_background(finish()))

    def _finish_unasked(self, claim: Held, request: FinishTaskRequest) -> None:
        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), RaftcastError):
                self._client._link.report(error)

        with contextlib.suppress(Conflict):  # It is finished, or its loss has been reported.
            self._finish(claim, request, None).add_done_callback(report)

    async def _send_finish(
        self, request: FinishTaskRequest, lease_id: int, epoch: str, seconds: float
    ) -> None:
        request.room, request.lease, request.epoch = self._request.room, lease_id, epoch
        calls, deadline = self._client._calls, Deadline.after(seconds)
        await calls.call(request, FinishTaskResponse, deadline, None, request)
