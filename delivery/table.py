"""Every subscription on this node, and every change of a subscription's state."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from raftcast.core import limits
from raftcast.core.clock import Clock
from raftcast.core.steps import STEP_ITEMS, Steps, pieces
from raftcast.delivery.accounts import SUBSCRIPTIONS
from raftcast.delivery.subscription import (
    CLOSED,
    DUE,
    END,
    ENDING,
    ERROR,
    NO_CREDIT,
    RESULT,
    WAITING,
    Cursor,
    HistoryGoneError,
    Outgoing,
    Owner,
    State,
    Subscription,
    refusal,
)


@dataclass(frozen=True)
class DeliverySettings:
    buffer_events: int = limits.DEFAULT_WATCH_BUFFER_EVENTS
    slow_after_seconds: float = limits.DEFAULT_SLOW_AFTER_SECONDS
    keepalive_seconds: float = limits.DEFAULT_KEEPALIVE_SECONDS

    @property
    def keepalive_ms(self) -> int:
        return round(self.keepalive_seconds * 1000)


class SubscriptionTable:
    def __init__(self, clock: Clock, settings: DeliverySettings) -> None:
        self._clock, self._settings = clock, settings
        # Dicts serve as sets with a repeatable order.
        self._all: dict[Subscription, None] = {}
        # Only those that are caught up: an event costs nothing for one that is behind already.
        self._waiting = defaultdict[Hashable, dict[Subscription, None]](dict)
        # By the cursor's kind.
        self.open, self.events_sent = Counter[str](), defaultdict[str, int](int)
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._all)

    def register(
        self, subscription_id: int, kind: str, cursor: Cursor, owner: Owner, credit: float
    ) -> Subscription:
        if not owner.account.has_room(SUBSCRIPTIONS, 1):
            raise owner.account.refuse(SUBSCRIPTIONS, 1)
        subscription = Subscription(
            subscription_id, kind, cursor, owner, credit, self._clock.now(), cursor.published()
        )
        cursor.attach()
        owner.account.add(SUBSCRIPTIONS, 1)
        self._all[subscription] = None
        self.open[cursor.kind] += 1
        owner.enqueue(subscription)
        return subscription

    def unregister(self, subscription: Subscription) -> None:
        if subscription.state is not CLOSED:
            self._move(subscription, CLOSED)
            del self._all[subscription]
            self.open[subscription.cursor.kind] -= 1
            subscription.cursor.detach()
            subscription.owner.account.release(SUBSCRIPTIONS)

    def wake(self, topic: Hashable) -> None:
        for subscription in self._waiting.pop(topic, ()):
            assert subscription.state is WAITING
            subscription.state = DUE
            subscription.owner.enqueue(subscription)

    def is_awaited(self, topic: Hashable) -> bool:
        return topic in self._waiting

    def wake_some(self, topic: Hashable, count: int) -> bool:
        """Those that have waited longest. Return whether others are left."""
        for subscription in list(itertools.islice(self._waiting.get(topic, ()), count)):
            self._move(subscription, DUE)
        return self.is_awaited(topic)

    def wake_all(self) -> None:
        for topic in list(self._waiting):
            self.wake(topic)

    def add_credit(self, subscription: Subscription, credit: int) -> None:
        subscription.credit += credit
        if subscription.state is NO_CREDIT and credit:
            subscription.active_at = self._clock.now()
            subscription.published_when_active = subscription.cursor.published()
            self._update_state(subscription)

    def serve(self, subscription: Subscription, frame: list[Outgoing], now: float) -> int:
        """Add a due subscription's share to a frame, and return the bytes of work it took."""
        work, cursor = 0, subscription.cursor
        if subscription.state is DUE:
            assert subscription.credit > 0, "nothing is read for a client that has no credit"
            try:
                notices, events, work, is_last = cursor.read() or (
                    [cursor.keepalive()],
                    0,
                    0,
                    False,
                )
                if notices:
                    for notice in notices:
                        frame.append((subscription.id, subscription.kind, notice))
                        subscription.credit -= len(notice)
                    self.events_sent[cursor.kind] += events
                    subscription.active_at = now
                    subscription.published_when_active = cursor.published()
                if is_last:
                    self.unregister(subscription)
                elif subscription.credit > 0 and not cursor.has_more():  # The usual case.
                    subscription.state = WAITING
                    self._waiting[cursor.topic][subscription] = None
                    return work
                else:
                    self._update_state(subscription)
            except HistoryGoneError as gone:
                self._drop(subscription, str(gone))
            except Exception as error:
                self._end(subscription, refusal(subscription.id, error))
        if subscription.state is ENDING and subscription.last_notice:
            frame.append(subscription.last_notice)
            self.unregister(subscription)
        has_ended = subscription.state is CLOSED and subscription.kind == RESULT
        if has_ended and not (frame and frame[-1][:2] == (subscription.id, ERROR)):
            frame.append((subscription.id, END, b""))
        return work

    def sweep(self) -> Steps[None]:
        """Drop slow consumers, and schedule a keepalive for idle subscriptions."""
        for number, subscriptions in enumerate(pieces(list(self._all), STEP_ITEMS)):
            if number:
                yield
            self._sweep(subscriptions)

    def _sweep(self, subscriptions: list[Subscription]) -> None:
        now, settings = self._clock.now(), self._settings
        quiet_before = now - settings.keepalive_seconds
        for subscription in subscriptions:
            if subscription.state is WAITING:
                if subscription.active_at <= quiet_before:
                    self._move(subscription, DUE)
            elif subscription.state in (DUE, NO_CREDIT) and self._is_slow(subscription, now):
                self._drop(
                    subscription,
                    f"more than {settings.buffer_events:,} events were published while it "
                    f"accepted none for {settings.slow_after_seconds:g} s",
                )

    def _is_slow(self, subscription: Subscription, now: float) -> bool:
        since = subscription.blocked_since()
        if since is None or now - since < self._settings.slow_after_seconds:
            return False
        missed = subscription.cursor.published() - subscription.published_when_active
        return missed > self._settings.buffer_events

    def _update_state(self, subscription: Subscription) -> None:
        if subscription.credit <= 0:
            self._move(subscription, NO_CREDIT)
        elif subscription.cursor.has_more():
            self._move(subscription, DUE)
        else:
            subscription.move_to(WAITING)
            self._waiting[subscription.cursor.topic][subscription] = None

    def _drop(self, subscription: Subscription, reason: str) -> None:
        self.dropped += 1
        notice = subscription.cursor.slow_consumer_notice(reason)
        self._end(subscription, (subscription.id, subscription.kind, notice))

    def _end(self, subscription: Subscription, notice: Outgoing) -> None:
        subscription.last_notice = notice
        self._move(subscription, ENDING)

    def _move(self, subscription: Subscription, state: State) -> None:
        """To any state but WAITING."""
        if subscription.state is WAITING:
            del self._waiting[topic := subscription.cursor.topic][subscription]
            if not self._waiting[topic]:
                del self._waiting[topic]
        subscription.move_to(state)
        if state is DUE or state is ENDING:
            subscription.owner.enqueue(subscription)
