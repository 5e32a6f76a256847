"""Leases and locks, as the blocks that hold them."""

import abc
import asyncio
import time
from typing import Self, TypeVar

from raftcast.client._calls import Calls, Deadline
from raftcast.client._link import Link
from raftcast.client._renewer import Held, Renewer
from raftcast.client._wait import Wait
from raftcast.core.errors import Conflict
from raftcast.core.names import quoted
from raftcast.protos.leases_pb2 import (
    LeaseRequest,
    LeaseResponse,
    LockRequest,
    LockResponse,
    WaitForLockRequest,
    WaitForLockResponse,
)

_Answer = TypeVar("_Answer", LeaseResponse, LockResponse)


class Holding(abc.ABC):
    def __init__(
        self, link: Link, calls: Calls, renewer: Renewer, ttl_ms: int, timeout: float
    ) -> None:
        self._link, self._calls, self._renewer = link, calls, renewer
        self._ttl_ms, self._timeout = ttl_ms, timeout
        self._is_used = False
        self._current: Held | None = None

    @property
    def id(self) -> int:
        """The number of its lease, as HTTP and gRPC take it."""
        return self._held.id

    @property
    def is_lost(self) -> bool:
        """Whether it has ended, or may have. This turns true before another can get it."""
        return self._held.is_lost

    @property
    def time_left(self) -> float:
        """For how many more seconds it is sure to last, unless an admin ends it."""
        return self._held.time_left

    async def lost(self) -> None:
        """Wait until it is lost, or its block has ended.

        Example:
            await lock.lost()
        """
        await self._held.until(lambda: self.is_lost)

    async def __aenter__(self) -> Self:
        if self._is_used:
            raise RuntimeError("a lease or a lock can be entered only once")
        self._is_used, started_at = True, time.monotonic()
        while not self._current:  # Only a long outage or a freeze makes a second round.
            held, is_ready = await self._ask()
            try:
                if (is_ready or await self._wait_for_turn(held, started_at)) and (
                    await self._renewer.begin_use(held, self._timeout)
                ):
                    self._current = held
                else:
                    self._renewer.forget(held)
            except BaseException as error:
                await self._let_go(held, error)
                raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._let_go(self._held, exception[1] if exception else None)

    @property
    def _held(self) -> Held:
        if self._current is None:
            raise RuntimeError("enter it with `async with` or `with` first")
        return self._current

    @abc.abstractmethod
    async def _ask(self) -> tuple[Held, bool]:
        """Also return whether it can be used at once."""

    async def _wait_for_turn(self, _held: Held, _started_at: float, /) -> bool:
        """Return False if its place in line was lost."""
        return True

    async def _obtain(
        self, request: LeaseRequest | LockRequest, answer_type: type[_Answer], what: str
    ) -> tuple[Held, _Answer]:
        renewer, ttl, sent_at = self._renewer, self._ttl_ms / 1000, time.monotonic()
        call = self._calls.call(request, answer_type, Deadline.after(self._timeout), None, request)
        answer = await renewer.obtain(
            renewer.in_background(call), lambda a: renewer.send_release([a.lease], a.epoch, ttl)
        )
        return renewer.hold(answer.lease, answer.epoch, ttl, what, sent_at), answer

    async def _let_go(self, held: Held, raised: object) -> None:
        release = self._renewer.release(held)
        if release and not isinstance(raised, asyncio.CancelledError):
            await asyncio.shield(release)


class Lease(Holding):
    """A lease, which the client renews while its `async with` block lasts."""

    async def _ask(self) -> tuple[Held, bool]:
        held, _ = await self._obtain(LeaseRequest(ttl_ms=self._ttl_ms), LeaseResponse, "a lease")
        return held, True


class Lock(Holding):
    """A lock, which is held while its `async with` block lasts, unless it is lost.

    Attributes:
        name: The lock's name.
    """

    def __init__(
        self,
        link: Link,
        calls: Calls,
        renewer: Renewer,
        ttl_ms: int,
        timeout: float,
        name: str,
        wait: float | None,
    ) -> None:
        super().__init__(link, calls, renewer, ttl_ms, timeout)
        self.name, self._wait = name, wait

    @property
    def fence(self) -> int:
        """A number above that of every earlier holder, within one epoch."""
        return self.id

    async def _ask(self) -> tuple[Held, bool]:
        request = LockRequest(name=self.name, ttl_ms=self._ttl_ms, wait=self._wait != 0)
        held, answer = await self._obtain(request, LockResponse, f"the lock {quoted(self.name)}")
        return held, answer.held

    async def _wait_for_turn(self, held: Held, started_at: float) -> bool:
        request = WaitForLockRequest(name=self.name, lease=held.id, epoch=held.epoch)
        left = None if self._wait is None else started_at + self._wait - time.monotonic()
        try:
            async with asyncio.timeout(left):
                await Wait(self._link, request, WaitForLockResponse).answer()
        except TimeoutError:
            if not self._link.stream:
                raise self._link.timed_out(self._wait or 0) from None
            raise Conflict(f"{held.what} is still held after {self._wait:g} s") from None
        except Conflict:
            return False
        return True
