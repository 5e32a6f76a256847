"""A node's client connections, and the timer for keepalives and slow consumers."""

import contextlib
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError, RaftcastError
from raftcast.delivery.connection import Connection
from raftcast.delivery.pacer import Pacer
from raftcast.delivery.table import DeliverySettings, SubscriptionTable

_LONGEST_SWEEP_SECONDS = 1.0


class Hub:
    def __init__(self, clock: Clock, settings: DeliverySettings) -> None:
        self._clock, self.settings = clock, settings
        self.table = SubscriptionTable(clock, settings)
        self.pacer = Pacer(clock)
        self.connections: dict[Connection, None] = {}
        self._sweep_seconds = min(
            _LONGEST_SWEEP_SECONDS, settings.keepalive_seconds / 4, settings.slow_after_seconds / 4
        )
        clock.call_later(self._sweep_seconds, self._sweep)

    def connect(self, wake: Callable[[], None], closed: Callable[[], None]) -> Connection:
        connection = Connection(self.table, self.pacer, self._clock, wake, closed)
        self.connections[connection] = None
        return connection

    def close(self, connection: Connection, error: RaftcastError) -> None:
        self.connections.pop(connection, None)
        connection.close(error)

    def close_all(self, error: RaftcastError) -> None:
        for connection in list(self.connections):
            self.close(connection, type(error)(str(error)))  # Each raise needs its own traceback.

    def _sweep(self) -> None:
        self._clock.call_later(self._sweep_seconds, self._sweep)
        with contextlib.suppress(DamagedError):  # Every connection is about to be closed.
            self.table.sweep()
        quiet_before = self._clock.now() - self.settings.keepalive_seconds
        for connection in self.connections:
            if connection.written_at <= quiet_before:
                connection.keep_alive()
