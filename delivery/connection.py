"""What a node has yet to send to one client, whatever the transport.

At `wake` a transport calls `take_frame`, writes what it gets, and then calls `written`.
Nothing is copied or read from storage until then, so a client that stops reading costs one frame.
"""

import itertools
import math
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.core.errors import RaftcastError, Unavailable
from raftcast.core.limits import FRAME_FILL_BYTES, REPORTED_RESPONSES
from raftcast.core.steps import STEP_ITEMS
from raftcast.delivery.accounts import CONNECTIONS, REQUEST_BYTES, Account
from raftcast.delivery.budget import Budget
from raftcast.delivery.pacer import Pacer
from raftcast.delivery.subscription import CLOSED, Cursor, Outgoing, Subscription
from raftcast.delivery.table import SubscriptionTable

# Counted for every item, so that a frame of tiny ones is also built quickly.
_ITEM_WORK_BYTES = 256
# A small answer can be slow to find, as in a document that is mostly deleted keys.
_FILL_SECONDS = 0.01
_REQUEST_BYTES = 512  # What a request takes in memory beside its own size.
_SERVED_AT_ONCE = FRAME_FILL_BYTES // _ITEM_WORK_BYTES
# Responses on their way to a client, beyond which its notices wait, and so grow longer.
_WINDOW = 2 * REPORTED_RESPONSES
Answer = Outgoing | Callable[[], Outgoing]  # The latter is made only when it can be written.


class Connection:
    """`closed` is called once, whichever side ends it."""

    __slots__ = (
        "_answers",
        "_budget",
        "_clock",
        "_closed",
        "_counted_bytes",
        "_due",
        "_has_slot",
        "_has_turn",
        "_is_queued",
        "_keepalive_is_due",
        "_other_bytes",
        "_pacer",
        "_received",
        "_sent",
        "_sent_through_notices",
        "_table",
        "_wake",
        "_window_full_since",
        "_window_is_full",
        "account",
        "error",
        "is_unread",
        "subscriptions",
        "unanswered",
        "unanswered_bytes",
        "writing_since",
        "written_at",
    )
    sockets = 1

    def __init__(
        self,
        table: SubscriptionTable,
        pacer: Pacer,
        budget: Budget,
        account: Account,
        clock: Clock,
        wake: Callable[[], None],
        closed: Callable[[], None],
    ) -> None:
        self._closed, self._budget, self.account = closed, budget, account
        self.is_unread = False  # Set by a transport that answers no pings while it does not read.
        self._counted_bytes = self._other_bytes = 0
        self._table, self._pacer, self._clock, self._wake = table, pacer, clock, wake
        self.subscriptions: dict[int, Subscription] = {}
        self._due: dict[Subscription, None] = {}
        # Each with the size of its request. An empty deque would take 760 bytes.
        self._answers: list[tuple[Answer, int]] = []
        self.unanswered = self.unanswered_bytes = 0
        self._is_queued = self._has_turn = self._has_slot = self._keepalive_is_due = False
        self.writing_since: float | None = None
        # Responses. Answers after the last notice do not fill the window, or a client's own calls
        # could keep it full. A client that does not report what it has received has no window.
        self._sent = self._sent_through_notices = 0
        self._received: float = math.inf
        self._window_is_full = False
        self._window_full_since = 0.0
        self.written_at = clock.now()
        self.error: RaftcastError | None = None

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    def is_writable(self) -> bool:
        """For a write that is made outside its turns."""
        return not self.error and self.writing_since is None and self.account.may_be_sent_more()

    @property
    def blocked_since(self) -> float | None:
        """Since when its client has not been reading."""
        return self._window_full_since if self._window_is_full else self.writing_since

    def note_received(self, responses: int) -> None:
        self._received = responses
        if self._window_is_full:
            self._window_is_full = self._sent_through_notices - responses >= _WINDOW
            if self._due and not self._window_is_full:
                self.request_turn()

    def expect_answer(self, request_bytes: int) -> None:
        """The request counts until its answer is taken, or until `release`."""
        self.unanswered += 1
        self.unanswered_bytes += request_bytes

    def release(self, request_bytes: int, requests: int = 1) -> None:
        self.unanswered -= requests
        self.unanswered_bytes -= request_bytes
        assert self.unanswered >= 0, "a request is answered once"
        self._count_requests()

    def hold(self, size: int, *, may_refuse: bool = True) -> None:
        """Count bytes from its client against its token, until `let_go`. Raises past the share."""
        self._count_requests()
        if not self.error:
            if may_refuse and not self.account.has_room(REQUEST_BYTES, size):
                # It ends the connection, and every client then tries another node.
                raise Unavailable(str(self.account.refuse(REQUEST_BYTES, size)))
            self.account.add(REQUEST_BYTES, size)
            self._other_bytes += size
            self._counted_bytes += size

    def let_go(self, size: int) -> None:
        self._other_bytes -= size
        self._count_requests()

    def _count_requests(self) -> None:
        """Once for a frame of requests or of answers, which is cheaper than for each."""
        held = self.unanswered_bytes + self.unanswered * _REQUEST_BYTES + self._other_bytes
        if change := (0 if self.error else held) - self._counted_bytes:
            self._counted_bytes += change
            self.account.add(REQUEST_BYTES, change)

    def answer(self, answer: Answer, request_bytes: int) -> None:
        """Answers do not wait for the pacer: a publisher must not queue behind its subscribers."""
        self._answers.append((answer, request_bytes))
        if not self._has_turn:
            self._start_turn()

    def answer_all(self, answers: list[Outgoing], request_bytes: int) -> None:
        """For requests of one size."""
        self._answers += zip(answers[:-1], itertools.repeat(request_bytes))
        self.answer(answers[-1], request_bytes)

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
            self._answers.clear()
            self._count_requests()
            self._pacer.release(self)
            self._has_turn = True
            self._budget.run(self.account, self._unsubscribe_all)
            self._wake()
            self._closed()

    def _unsubscribe_all(self) -> None:
        for subscription_id in [*itertools.islice(reversed(self.subscriptions), STEP_ITEMS)]:
            self.unsubscribe(subscription_id)
        if self.subscriptions:
            self._budget.defer(self.account, self._unsubscribe_all)
        else:
            self.account.release(CONNECTIONS)

    def keep_alive(self) -> None:
        self._keepalive_is_due = True
        self.request_turn()

    def enqueue(self, subscription: Subscription) -> None:
        self._due[subscription] = None
        if not (self._is_queued or self._has_turn or self._window_is_full):
            self._is_queued = True
            self._pacer.request(self)

    def request_turn(self) -> None:
        if not self._is_queued and not self._has_turn:
            self._is_queued = True
            self._pacer.request(self)

    def take_turn(self) -> bool:
        self._is_queued = False
        if self._has_turn:  # For an answer, or it has closed. `written` asks again if need be.
            return False
        self._has_turn = True
        self._has_slot = self._write() and self._has_turn and not self.error
        return self._has_slot

    def _start_turn(self) -> None:
        self._has_turn = True
        self._budget.defer(self.account, self._write)

    def _write(self) -> bool:
        """Return False if it must wait for the token's clients to take what they were sent."""
        if self.error:
            return False
        account = self.account
        if not account.may_be_sent_more():
            account.blocked = account.blocked or []
            account.blocked.append(self._start_turn)
            return False
        self._wake()
        return True

    def take_frame(self) -> list[Outgoing] | None:
        """An empty frame is a keepalive, and None means that there is nothing to write.

        Raises the error that closed the connection.
        """
        if self.error:
            raise self.error
        # Each kind has its own allowance, so neither can starve the other.
        frame = self._take_answers() if self._answers else []
        now = self._clock.now()
        if self._due and not self._window_is_full:
            self._serve_subscriptions(frame, now)
            self._sent_through_notices = self._sent + len(frame)
        if not frame and not self._keepalive_is_due:
            return None
        self._sent += len(frame)
        if not self._window_is_full:
            # It stretches, so that all who are due get a share before any gets a second.
            window = _WINDOW + (len(self.subscriptions) if self._due else 0)
            self._window_is_full = self._sent_through_notices - self._received >= window
            self._window_full_since = now
        self.writing_since = self.written_at = now
        self._keepalive_is_due = False
        return frame

    def _take_answers(self) -> list[Outgoing]:
        frame: list[Outgoing] = []
        work, freed, deadline = 0, 0, self._clock.now() + _FILL_SECONDS
        for answer, request_bytes in self._answers:
            freed += request_bytes
            if callable(answer):
                outgoing = answer()
                work += FRAME_FILL_BYTES * (self._clock.now() > deadline)
            else:
                outgoing = answer
            frame.append(outgoing)
            work += len(outgoing[2]) + _ITEM_WORK_BYTES
            if work >= FRAME_FILL_BYTES:
                break
        del self._answers[: len(frame)]
        self.release(freed, len(frame))
        self._budget.charge(work)
        return frame

    def _serve_subscriptions(self, frame: list[Outgoing], now: float) -> None:
        """Each gets a share in turn. One that has more goes to the back."""
        work, due, serve = 0, self._due, self._table.serve
        while due:
            for subscription in [*itertools.islice(due, _SERVED_AT_ONCE)]:
                del due[subscription]
                work += serve(subscription, frame, now) + _ITEM_WORK_BYTES
                if subscription.state is CLOSED:
                    self.unsubscribe(subscription.id)
                if work >= FRAME_FILL_BYTES or (due and self._clock.now() > now + _FILL_SECONDS):
                    return

    def written(self) -> None:
        assert self._has_turn, "a connection writes only in its turn"
        if self.error:
            return
        self.writing_since, self._has_turn = None, False
        if self._has_slot:
            self._has_slot = False
            self._pacer.release(self)
        if self._answers:
            self._start_turn()
        elif self._due and not self._window_is_full:
            self.request_turn()
