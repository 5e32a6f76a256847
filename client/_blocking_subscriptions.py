"""What the blocking client's `watch`, `watch_all`, `mirror` and `subscribe` return."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from typing import Any, TypeVar

from raftcast.client._background import BACKGROUND, BlockingBlock, BlockingStream, Reader, blocking
from raftcast.client._forks import FORKS
from raftcast.client._messages import Message, MessageFields, Messages
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, DocumentChange, Snapshot
from raftcast.client._watch import Watch
from raftcast.client._watch_all import WatchAll

T = TypeVar("T")


def _on_loop(read: Callable[[], T]) -> T:
    """So that it sees no partial update."""

    async def call() -> T:
        return read()

    return BACKGROUND.run(call)


class BlockingWatch(BlockingStream[Watch, Change]):
    """A document's versions. Enter it with `with`, then read it with `for`."""

    @property
    def version(self) -> int:
        """The version up to which all has been read. Save it, with `epoch`, to resume later."""
        kept = self._reader.kept
        return _on_loop(lambda: kept[0].version - 1 if kept else self._inner.version)

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._inner.epoch

    def __next__(self) -> Change:
        return next(self._reader)


class BlockingWatchAll(BlockingStream[WatchAll, DocumentChange]):
    """Many documents' versions. Enter it with `with`, then read it with `for`."""

    @property
    def cursor(self) -> str:
        """Where to resume, with `after`, so as to get all that has not been read."""
        inner, kept = self._inner, self._reader.kept
        return _on_loop(lambda: inner._before_last if kept else inner.cursor)

    @property
    def is_loading(self) -> bool:
        """Whether documents of the snapshot are yet to be read."""
        kept = self._reader.kept
        return _on_loop(lambda: kept[0].is_snapshot if kept else self._inner.is_loading)

    def __next__(self) -> DocumentChange:
        return next(self._reader)


class BlockingMirror(BlockingBlock[Mirror], Mapping[str, Any]):
    """A read-only mapping that stays current. Any thread may read it, and no read waits for I/O.

    Each read sees one whole version. For several keys of the same version, take a `snapshot()`.
    """

    @property
    def version(self) -> int:
        """The version that it shows."""
        return self._current.version

    @property
    def epoch(self) -> str:
        """The id of the cluster that `version` belongs to."""
        return self._current.epoch

    @property
    def removed(self) -> bool:
        """Whether the document is deleted. The mirror then keeps the values that it had."""
        return self._current.removed

    @property
    def is_stale(self) -> bool:
        """Whether it may lack versions: it is out of touch, still catching up, or closed."""
        return self._current.is_stale

    def snapshot(self) -> Snapshot:
        """Return a copy of the current content, which later versions do not change."""
        return self._current.snapshot()

    wait_for = blocking(Mirror.wait_for)

    def updates(self) -> Iterator[Snapshot]:
        """Yield the content now, and after each change. A slow reader skips to the newest."""
        return Reader(self._inner.updates())

    def __getitem__(self, key: str) -> Any:
        return self._current[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current)

    def __len__(self) -> int:
        return len(self._current)

    def items(self) -> ItemsView[str, Any]:
        """Return the keys and values of one version."""
        return self._current.items()

    def values(self) -> ValuesView[Any]:
        """Return the values of one version."""
        return self._current.values()

    def __repr__(self) -> str:
        return repr(self._current)

    @property
    def _current(self) -> Mirror:
        FORKS.check()  # A copy in a forked child would never change again.
        self._inner._check_entered()
        return self._inner


class BlockingMessage(MessageFields):
    """A message received from a room, with blocking methods.

    Attributes:
        payload: The decoded JSON value.
        epoch: The id of the cluster that `seq` belongs to. Save the two together.
        mentioned: Whether this client's identity is in `mentions`.
    """

    def __init__(self, inner: Message) -> None:
        super().__init__(inner._envelope, inner.epoch, inner.mentioned, inner.payload)
        self._inner = inner

    reply = blocking(Message.reply)
    forward = blocking(Message.forward)
    ack = blocking(Message.ack)


class BlockingMessages(BlockingStream[Messages, Message]):
    """A room subscription. Enter it with `with`, then read it with `for`.

    The loop ends when the identity leaves the room that it subscribed to.
    """

    @property
    def epoch(self) -> str:
        """The cluster's current epoch. To save a position, use the message's own `epoch`."""
        return self._inner.epoch

    def close(self) -> None:
        """Close it without acknowledging the last message, whose handler may still be running."""
        self.__exit__(InterruptedError, InterruptedError(), None)

    async def _leave(self, *exception: object) -> None:
        if self._reader.kept:  # Nobody has seen it.
            self._inner._last_yielded = None
        await super()._leave(*exception)

    def __next__(self) -> BlockingMessage:
        return BlockingMessage(next(self._reader))
