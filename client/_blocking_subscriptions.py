"""What the blocking client's `watch`, `mirror` and `subscribe` return."""

from collections.abc import AsyncIterator, ItemsView, Iterator, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar

from raftcast.client._background import BACKGROUND, blocking
from raftcast.client._forks import FORKS
from raftcast.client._messages import Message, MessageFields, Messages
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, Snapshot
from raftcast.client._subscription import Subscription
from raftcast.client._watch import Watch

S = TypeVar("S", bound=Subscription)
T = TypeVar("T")


def _next(items: AsyncIterator[T]) -> T:
    try:
        return BACKGROUND.run(items.__anext__)
    except StopAsyncIteration:
        raise StopIteration from None


class _BlockingSubscription(Generic[S]):
    def __init__(self, inner: S, client: object) -> None:
        self._inner, self._client = inner, client  # A client that nothing refers to is closed.

    def open(self) -> Self:
        """Enter it without a `with` block, as for the life of a process."""
        BACKGROUND.run(self._inner.__aenter__)
        return self

    def close(self) -> None:
        """End it. From another thread, this ends a loop that is waiting on it."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        if not FORKS.is_inherited:
            BACKGROUND.run(lambda: self._inner.__aexit__(*exception))


class BlockingWatch(_BlockingSubscription[Watch]):
    """Enter it with `with`, then read it with `for`."""

    @property
    def version(self) -> int:
        async def read() -> int:  # On its own thread, where nothing is half received.
            return self._inner.version

        return BACKGROUND.run(read)

    @property
    def epoch(self) -> str:
        return self._inner.epoch

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        return _next(self._inner)


class BlockingMirror(_BlockingSubscription[Mirror], Mapping[str, Any]):
    """A read-only mapping that stays current. Any thread may read it, and no read waits for I/O.

    Each read sees one whole version. For several keys of the same version, take a `snapshot()`.
    """

    @property
    def version(self) -> int:
        return self._current.version

    @property
    def epoch(self) -> str:
        return self._current.epoch

    @property
    def removed(self) -> bool:
        return self._current.removed

    def snapshot(self) -> Snapshot:
        return self._current.snapshot()

    wait_for = blocking(Mirror.wait_for)

    def updates(self) -> Iterator[Snapshot]:
        updates = self._inner.updates()
        return iter(lambda: _next(updates), None)

    def __getitem__(self, key: str) -> Any:
        return self._current[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current)

    def __len__(self) -> int:
        return len(self._current)

    def items(self) -> ItemsView[str, Any]:
        return self._current.items()

    def values(self) -> ValuesView[Any]:
        return self._current.values()

    def __repr__(self) -> str:
        return repr(self._current)

    @property
    def _current(self) -> Mirror:
        FORKS.check()  # A copy in a forked child would never change again.
        self._inner._check_entered()
        return self._inner


class BlockingMessage(MessageFields):
    def __init__(self, inner: Message) -> None:
        super().__init__(inner._envelope, inner.epoch, inner.mentioned, inner.payload)
        self._inner = inner

    reply = blocking(Message.reply)
    forward = blocking(Message.forward)
    ack = blocking(Message.ack)


class BlockingMessages(_BlockingSubscription[Messages]):
    """Enter it with `with`, then read it with `for`. Leaving the room ends it."""

    @property
    def epoch(self) -> str:
        return self._inner.epoch

    def close(self) -> None:
        """End it without acknowledging the last message, which may still be in hand."""
        self.__exit__(InterruptedError, InterruptedError(), None)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> BlockingMessage:
        return BlockingMessage(_next(self._inner))
