"""Keeps a client's leases alive, with one request for all that are due.

A lease's time is counted here from when its last renewal was sent, and in the cluster from after
that arrived. So the client gives a lease up before the cluster gives it to another.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from raftcast.client._calls import Calls, Deadline
from raftcast.client._link import Link
from raftcast.core import limits
from raftcast.core.errors import (
    Conflict,
    InternalError,
    LimitExceeded,
    RaftcastError,
    Unavailable,
)
from raftcast.core.steps import pieces
from raftcast.protos.leases_pb2 import ReleaseRequest, ReleaseResponse, RenewRequest, RenewResponse

T = TypeVar("T")
GiveBack = Callable[[T], Coroutine[Any, Any, None]]

# A long lease is renewed this often too, so that its holder soon hears if an admin has ended it.
_LONGEST_PERIOD_SECONDS = 10.0
_RETRY_SECONDS = 0.05


@dataclass(slots=True, eq=False)
class Held:
    id: int
    epoch: str
    ttl: float
    what: str  # For messages.
    renewed_at: float
    # The user relies on it. Until then only the cluster can say that it is lost.
    is_in_use: bool = False
    is_renewing: bool = False
    has_ended: bool = False
    waiters: list[asyncio.Future[None]] = field(default_factory=list)

    @property
    def period(self) -> float:
        return min(self.ttl / 3, _LONGEST_PERIOD_SECONDS)

    @property
    def is_lost(self) -> bool:
        """By the clock, so that it is right as soon as a frozen process wakes."""
        return self.has_ended or (self.is_in_use and time.monotonic() >= self.renewed_at + self.ttl)

    @property
    def time_left(self) -> float:
        return 0.0 if self.has_ended else max(0.0, self.renewed_at + self.ttl - time.monotonic())

    async def until(self, condition: Callable[[], bool]) -> None:
        """The condition is tried at each renewal, and at the lease's end."""
        while not condition():
            self.waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def wake(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)
        self.waiters.clear()


class Renewer:
    def __init__(self, link: Link, calls: Calls, timeout: float) -> None:
        self._link, self._calls, self._timeout = link, calls, timeout
        self._held: dict[Held, None] = {}
        self._loop: asyncio.AbstractEventLoop | None = None  # That of the timer.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._renewals: set[asyncio.Task[None]] = set()
        self._chores: set[asyncio.Task[Any]] = set()  # Closing waits for these.

    def hold(self, lease_id: int, epoch: str, ttl: float, what: str, sent_at: float) -> Held:
        if self._loop is not self._link.loop:
            self._loop, self._timer_at = self._link.loop, math.inf
        self._held[held := Held(lease_id, epoch, ttl, what, sent_at)] = None
        self._look_again_at(sent_at + held.period)
        return held

    async def begin_use(self, held: Held, seconds: float) -> bool:
        """Return False if it is lost. One that was slow in coming is renewed first."""

        def is_settled() -> bool:
            return held.has_ended or time.monotonic() < held.renewed_at + held.ttl / 2

        if not is_settled():
            try:
                async with asyncio.timeout(seconds):
                    await held.until(is_settled)
            except TimeoutError:
                raise self._link.timed_out(seconds) from None
        held.is_in_use = not held.has_ended
        if held.is_renewing:
            self._look_again_at(held.renewed_at + held.ttl)
        return held.is_in_use

    def forget(self, held: Held) -> None:
        self._held.pop(held, None)
        held.has_ended = True
        held.wake()

    def release(self, held: Held) -> asyncio.Task[None] | None:
        if held.has_ended:
            return None
        self.forget(held)
        return self.in_background(self.send_release([held.id], held.epoch, held.ttl))

    async def send_release(self, lease_ids: list[int], epoch: str, ttl: float) -> None:
        """If this fails they end by themselves, so that is only reported."""
        request, deadline = ReleaseRequest(leases=lease_ids, epoch=epoch), min(ttl, self._timeout)
        try:
            if not self._link.is_closed:
                await self._calls.call(request, ReleaseResponse, Deadline.after(deadline))
        except RaftcastError as error:
            if not self._link.is_closed:
                self._link.report(error)

    def in_background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._chores.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_chore_done)
        return task

    async def obtain(self, call: asyncio.Task[T], give_back: GiveBack[T]) -> T:
        """If the caller is cancelled, the call goes on, and is abandoned."""
        try:
            return call.result() if call.done() else await asyncio.shield(call)
        except asyncio.CancelledError:
            self.abandon(call, give_back)
            raise

    def abandon(self, call: asyncio.Task[T], give_back: GiveBack[T]) -> asyncio.Task[None]:
        """Give back whatever the call obtains."""

        async def give_back_later() -> None:
            with contextlib.suppress(RaftcastError):
                await give_back(await call)

        return self.in_background(give_back_later())

    async def close(self, seconds: float) -> None:
        """Release all, so that nobody waits for their time to run out."""
        for epoch, batch in self._batches(list(self._held)):
            for held in batch:
                self.forget(held)
            self.in_background(self.send_release([held.id for held in batch], epoch, seconds))
        if self._timer:
            self._timer.cancel()
        if self._chores:
            await asyncio.wait(self._chores, timeout=seconds)

    def _on_chore_done(self, task: asyncio.Task[Any]) -> None:
        self._chores.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may have been cancelled.

    @staticmethod
    def _batches(leases: list[Held]) -> list[tuple[str, list[Held]]]:
        return [
            (epoch, batch)
            for epoch, same in itertools.groupby(leases, lambda held: held.epoch)
            for batch in pieces(list(same), limits.MAX_LEASES_TOGETHER)
        ]

    def _look_again_at(self, at: float) -> None:
        if at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = at
            self._timer = asyncio.get_running_loop().call_later(at - time.monotonic(), self._look)

    def _look(self) -> None:
        """Those that are half due go along, so that all come to be renewed together."""
        now, due, next_at, self._timer_at = time.monotonic(), [], math.inf, math.inf
        for held in list(self._held):
            if held.is_lost:
                self.release(held)
                self._report(held, f"no renewal was answered for {held.ttl:g} s")
                continue
            if not held.is_renewing and now >= held.renewed_at + held.period / 2:
                held.is_renewing = True
                due.append(held)
            if held.is_in_use or not held.is_renewing:
                wait = held.ttl if held.is_renewing else held.period
                next_at = min(next_at, held.renewed_at + wait)
        for epoch, batch in self._batches(due):
            self._renewals.add(task := asyncio.create_task(self._renew(epoch, batch)))
            task.add_done_callback(self._renewals.discard)
        self._look_again_at(next_at)

    async def _renew(self, epoch: str, batch: list[Held]) -> None:
        if self._link.is_closed:
            return
        request = RenewRequest(leases=[held.id for held in batch], epoch=epoch)
        patience = min(min(held.ttl for held in batch) / 4, self._timeout)
        sent_at, stream = time.monotonic(), self._link.stream
        lost: dict[int, str] = {}
        try:
            answer = await self._calls.call(request, RenewResponse, Deadline.after(patience))
        except (Unavailable, LimitExceeded, InternalError):
            if stream:  # If it has been left already, this does nothing.
                stream.end(Unavailable(f"a renewal was not answered in {patience:g} s"))
        except RaftcastError as refusal:
            lost = dict.fromkeys(request.leases, str(refusal))
        else:
            lost = dict.fromkeys(answer.lost, "the cluster has ended it")
            for held in batch:
                if not held.is_lost:
                    held.renewed_at = sent_at
        for held in batch:
            held.is_renewing = False
            if held.id in lost and not held.has_ended:
                self.forget(held)
                self._report(held, lost[held.id])
            held.wake()
        due = min(held.renewed_at + held.period for held in batch)
        self._look_again_at(max(due, time.monotonic() + _RETRY_SECONDS))

    def _report(self, held: Held, why: str) -> None:
        if held.is_in_use:
            self._link.report(Conflict(f"{held.what} was lost: {why}"))
