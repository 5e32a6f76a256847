"""The state of rooms: their tables, and this node's subscribers."""

from collections import Counter

from raftcast.access.authenticator import Authenticator
from raftcast.broker.audience import Audience
from raftcast.broker.mailbox import Mailbox
from raftcast.broker.membership import Membership
from raftcast.broker.presence import Presence
from raftcast.broker.queues import Queues
from raftcast.broker.replies import Replies
from raftcast.broker.retention import RoomRetention
from raftcast.broker.rooms import Rooms
from raftcast.broker.rules import Rules
from raftcast.broker.tasks import Tasks
from raftcast.broker.traces import Traces
from raftcast.core.sql import Sql
from raftcast.delivery.table import SubscriptionTable
from raftcast.leases.leases import Leases
from raftcast.state.operation import Subject
from raftcast.state.settings import Settings


class Broker(Subject):
    """It must be opened after `authenticator`, whose tokens say who may be a recipient."""

    def __init__(
        self, subscriptions: SubscriptionTable, authenticator: Authenticator, leases: Leases
    ) -> None:
        self._subscriptions, self.authenticator, self.leases = subscriptions, authenticator, leases
        self.audience = Audience(subscriptions.wake)
        self.outcomes = Counter[str]()  # Of messages, since the node started.
        leases.on_end.append(lambda lease: self.queues.on_lease_ended(lease, self.log_time_ms))

    def open(self, db: Sql, settings: Settings, log_time_ms: int) -> None:
        self.log_time_ms = log_time_ms
        self.rooms, self.mailbox = rooms, mailbox = Rooms(db), Mailbox(db)
        self._traces, self.presence = Traces(db), Presence(db)
        self.replies, self.tasks = replies, tasks = Replies(db), Tasks(db)
        self._retention = RoomRetention(rooms, mailbox, replies, settings, self.outcomes)
        tokens, audience = self.authenticator.tokens, self.audience
        self.rules = Rules(
            rooms, mailbox, replies, self._traces, self._retention, audience, tokens, self.outcomes
        )
        self.membership = Membership(rooms, mailbox, audience)
        self.queues = Queues(tasks, rooms, self.rules, audience, self.leases)
        audience.open(rooms, mailbox)

    def pass_time(self, log_time_ms: int) -> None:
        self.log_time_ms = log_time_ms
        self._traces.expire(log_time_ms)
        self._retention.catch_up(log_time_ms)
        self.queues.pass_time(log_time_ms)

    def on_settings_changed(self, log_time_ms: int) -> None:
        self._retention.on_settings_changed(log_time_ms)

    def end_entry(self) -> None:
        self.mailbox.end_entry()
        self.rooms.flush_if_large()
        self.audience.recent.trim()

    def flush(self) -> None:
        self.mailbox.flush()
        self.rooms.flush()

    def announce(self) -> None:
        self.audience.announce()
        self.queues.announce(self._subscriptions)
