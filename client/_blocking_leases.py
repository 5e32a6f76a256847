"""What the blocking client's `lease`, `lock` and `work` return."""

from typing import TypeVar

from raftcast.client._background import BlockingBlock, BlockingStream, blocking
from raftcast.client._blocking_subscriptions import BlockingMessage
from raftcast.client._leases import Holding, Lease, Lock
from raftcast.client._tasks import Task, Tasks

H = TypeVar("H", bound=Holding)


class BlockingHolding(BlockingBlock[H]):
    @property
    def id(self) -> int:
        """The number of its lease, as HTTP and gRPC take it."""
        return self._inner.id

    @property
    def is_lost(self) -> bool:
        """Whether it has ended, or may have. This turns true before another can get it."""
        return self._inner.is_lost

    @property
    def time_left(self) -> float:
        """For how many more seconds it is sure to last, unless an admin ends it."""
        return self._inner.time_left

    lost = blocking(Holding.lost)


class BlockingLease(BlockingHolding[Lease]):
    """A lease, which the client's thread renews while its `with` block lasts."""


class BlockingLock(BlockingHolding[Lock]):
    """A lock, which is held while its `with` block lasts, unless it is lost."""

    @property
    def name(self) -> str:
        """The lock's name."""
        return self._inner.name

    @property
    def fence(self) -> int:
        """A number above that of every earlier holder, within one epoch."""
        return self._inner.fence


class BlockingTask(BlockingMessage):
    """A message from a work queue, with this worker's claim on it, and blocking methods.

    Attributes:
        payload: The decoded JSON value.
        attempt: 1 the first time that any worker takes it.
    """

    _inner: Task

    def __init__(self, inner: Task) -> None:
        super().__init__(inner)
        self.attempt = inner.attempt

    @property
    def is_lost(self) -> bool:
        """Whether the claim has ended, or may have. This turns true before another can get it."""
        return self._inner.is_lost

    @property
    def time_left(self) -> float:
        """For how many more seconds the claim is sure to last."""
        return self._inner.time_left

    lost = blocking(Task.lost)
    done = blocking(Task.done)
    retry = blocking(Task.retry)
    fail = blocking(Task.fail)
    give_back = blocking(Task.give_back)


class BlockingTasks(BlockingStream[Tasks, Task]):
    """A queue's tasks. Enter it with `with`, then read it with `for`."""

    def __next__(self) -> BlockingTask:
        return BlockingTask(next(self._reader))
