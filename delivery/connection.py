"""What a node has yet to send to one client, whatever the transport.

A transport waits for `wake`, calls `take_frame`, writes what it gets, and calls `written`.
Nothing is copied or read from storage until then, so a client that stops reading costs one frame.
"""

from collections import OrderedDict
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.core.errors import RaftcastError
from raftcast.core.limits import FRAME_FILL_BYTES
from raftcast.delivery.pacer import Pacer
from raftcast.delivery.subscription import Cursor, Outgoing, State, Subscription
from raftcast.delivery.table import SubscriptionTable

# Counted for every item, so that a frame of tiny ones is also built quickly.
_ITEM_WORK_BYTES = 256
# A small answer can be slow to find, as in a document that is mostly deleted keys.
_FILL_SECONDS = 0.01


class Connection:
    """`closed` is called once, whichever side ends it."""

    def __init__(
        self,
        table: SubscriptionTable,
        pacer: Pacer,
        clock: Clock,
        wake: Callable[[], None],
        closed: Callable[[], None],
    ) -> None:
        self._closed = closed
        self._table, self._pacer, self._clock, self._wake = table, pacer, clock, wake
        self.subscriptions: dict[int, Subscription] = {}
        self._due: OrderedDict[Subscription, None] = OrderedDict()
        self._answers: list[Callable[[], Outgoing]] = []  # An empty deque takes 760 bytes.
        self._is_queued = self._has_turn = self._keepalive_is_due = False
        self.writing_since: float | None = None
        self.written_at = clock.now()
        self.error: RaftcastError | None = None

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    def answer(self, build: Callable[[], Outgoing]) -> None:
        """Answers do not wait for the pacer: a publisher must not queue behind its subscribers."""
        self._answers.append(build)
        if not self._has_turn:
            self._pacer.release(self)
            self.start_turn()

    def subscribe(self, subscription_id: int, kind: str, cursor: Cursor, credit: float) -> None:
        subscription = self._table.register(subscription_id, kind, cursor, self, credit)
        self.subscriptions[subscription_id] = subscription

    def unsubscribe(self, subscription_id: int) -> None:
        if subscription := self.subscriptions.pop(subscription_id, None):
            self._due.pop(subscription, None)
            self._table.unregister(subscription)

    def add_credit(self, subscription_id: int, credit: int) -> None:
        if subscription := self.subscriptions.get(subscription_id):
            self._table.add_credit(subscription, credit)

    def close(self, error: RaftcastError) -> None:
        if self.error is None:
            self.error = error
            for subscription_id in list(self.subscriptions):
                self.unsubscribe(subscription_id)
            self._answers.clear()
            self._pacer.release(self)
            self.start_turn()
            self._closed()

    def keep_alive(self) -> None:
        self._keepalive_is_due = True
        self.request_turn()

    def enqueue(self, subscription: Subscription) -> None:
        self._due[subscription] = None
        self.request_turn()

    def request_turn(self) -> None:
        if not self._is_queued and not self._has_turn:
            self._is_queued = True
            self._pacer.request(self)

    def start_turn(self) -> None:
        self._is_queued, self._has_turn = False, True
        self._wake()

    def take_frame(self) -> list[Outgoing] | None:
        """An empty frame is a keepalive, and None means that there is nothing to write.

        Raises the error that closed the connection.
        """
        if self.error:
            raise self.error
        frame: list[Outgoing] = []
        # Each kind has its own allowance, so neither can starve the other.
        work, deadline = 0, self._clock.now() + _FILL_SECONDS
        while self._answers:
            frame.append(self._answers.pop(0)())
            work += len(frame[-1].body) + _ITEM_WORK_BYTES
            if work >= FRAME_FILL_BYTES or self._clock.now() > deadline:
                break
        work, deadline = 0, self._clock.now() + _FILL_SECONDS
        while self._due:
            subscription, _ = self._due.popitem(last=False)
            work += self._table.serve(subscription, frame) + _ITEM_WORK_BYTES
            if subscription.state is State.CLOSED:
                self.unsubscribe(subscription.id)
            if work >= FRAME_FILL_BYTES or self._clock.now() > deadline:
                break
        if not frame and not self._keepalive_is_due:
            return None
        self.writing_since = self.written_at = self._clock.now()
        self._keepalive_is_due = False
        return frame

    def written(self) -> None:
        assert self._has_turn, "a connection writes only in its turn"
        self.writing_since, self._has_turn = None, False
        self._pacer.release(self)
        if self._answers or self.error:
            self.start_turn()
        elif self._due:
            self.request_turn()
