"""A node's client connections, and the timer for keepalives and slow consumers."""

import contextlib
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError, RaftcastError, Unavailable
from raftcast.core.limits import MAX_FRAME_BYTES
from raftcast.core.steps import Steps
from raftcast.delivery.accounts import CONNECTIONS, REQUEST_BYTES, UNSENT_BYTES, Account, Accounts
from raftcast.delivery.admission import Admission
from raftcast.delivery.budget import Budget
from raftcast.delivery.connection import Connection
from raftcast.delivery.pacer import Pacer
from raftcast.delivery.table import DeliverySettings, SubscriptionTable

_LONGEST_SWEEP_SECONDS = 1.0
# A client that is not being read gets no answer to its pings, and must not take busy for dead.
_UNREAD_KEEPALIVE_SECONDS = 1.0


class Hub:
    def __init__(self, clock: Clock, settings: DeliverySettings, accounts: Accounts) -> None:
        self.accounts, self.budget = accounts, Budget(clock)
        self.admission = Admission(self.budget)
        self._clock, self.settings = clock, settings
        self.table = SubscriptionTable(clock, settings)
        self.pacer = Pacer(clock)
        self.connections: dict[Connection, None] = {}
        self._is_sweeping = False
        self._sweep_seconds = min(
            _LONGEST_SWEEP_SECONDS, settings.keepalive_seconds / 4, settings.slow_after_seconds / 4
        )
        clock.call_later(self._sweep_seconds, self._sweep)

    def connect(
        self, account: Account, wake: Callable[[], None], closed: Callable[[], None]
    ) -> Connection:
        try:
            account.take(CONNECTIONS)
        finally:
            account.close_if_unused()
        connection = Connection(
            self.table, self.pacer, self.budget, account, self._clock, wake, closed
        )
        self.connections[connection] = None
        return connection

    def close(self, connection: Connection, error: RaftcastError) -> None:
        self.connections.pop(connection, None)
        connection.close(error)

    def close_all(self, error: RaftcastError) -> None:
        for connection in list(self.connections):
            self.close(connection, type(error)(str(error)))  # Each raise needs its own traceback.

    def _sweep_subscriptions(self, steps: Steps[None]) -> None:
        """A step in each turn of the loop, so that a million of them hold up no heartbeat."""
        self._is_sweeping = False
        # After damage, every connection is about to be closed.
        with contextlib.suppress(StopIteration, DamagedError):
            next(steps)
            self._is_sweeping = True
            self._clock.call_later(0, lambda: self._sweep_subscriptions(steps))

    def _sweep(self) -> None:
        self._clock.call_later(self._sweep_seconds, self._sweep)
        if not self._is_sweeping:
            self._sweep_subscriptions(self.table.sweep())
        now, stalled = self._clock.now(), []
        quiet_before = now - self.settings.keepalive_seconds
        for connection in self.connections:
            if connection.writing_since is not None:
                if now - connection.writing_since > self.settings.slow_after_seconds:
                    stalled.append(connection)
            elif connection.written_at <= (
                now - _UNREAD_KEEPALIVE_SECONDS if connection.is_unread else quiet_before
            ):
                connection.keep_alive()
        for connection in stalled:  # They hold up the other clients of their token.
            account = connection.account
            for resource, needed in ((UNSENT_BYTES, 0), (REQUEST_BYTES, MAX_FRAME_BYTES)):
                if account.held[resource] and not account.has_room(resource, needed):
                    self.close(connection, Unavailable(str(account.refuse(resource, needed))))
