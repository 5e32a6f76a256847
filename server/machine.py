"""What the commands in the log mean. This is each node's apply step."""

import sqlite3
from collections.abc import Callable

from raftcast.cluster.idempotency import IdempotencyKeys
from raftcast.cluster.proposals import Outcome
from raftcast.cluster.settings import Settings
from raftcast.core.errors import FatalError, RaftcastError
from raftcast.core.wire import number_field
from raftcast.delivery.table import SubscriptionTable
from raftcast.protos.cluster_pb2 import SettingsResponse
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import PublishRequest, PublishResponse, RollbackRequest
from raftcast.watch.feed import Feed
from raftcast.watch.retention import Retention
from raftcast.watch.tables import Tables, document_name
from raftcast.watch.writes import Writes


def _result(version: int) -> bytes:
    return number_field(PublishResponse.VERSION_FIELD_NUMBER, version)


class StateMachine:
    def __init__(self, subscriptions: SubscriptionTable, recent_events: int) -> None:
        self._subscriptions = subscriptions
        self._changed_topics: dict[str, None] = {}
        self.feed = Feed(recent_events)

    def open(self, db: sqlite3.Connection) -> None:
        self._keys, self._settings, tables = IdempotencyKeys(db), Settings(db), Tables(db)
        self._retention = Retention(tables, self._settings)
        self._writes = Writes(tables, self._retention, self._on_published)
        self.feed.open(tables)
        self._subscriptions.wake_all()

    def apply(self, command: bytes, log_time_ms: int) -> Outcome:
        decoded = Command.FromString(command)
        scope, key, act = self._route(decoded)
        try:
            return self._keys.once(
                scope, decoded.author, key, decoded.fingerprint, log_time_ms, act
            )
        except RaftcastError as refusal:
            return refusal.with_traceback(None)  # Its frames may hold a database cursor open.

    def pass_time(self, log_time_ms: int) -> None:
        self._keys.expire(log_time_ms)
        self._retention.catch_up()

    def announce(self) -> None:
        for topic in self._changed_topics:
            self._subscriptions.wake(topic)
        self._changed_topics.clear()

    def read_settings(self) -> bytes:
        response = SettingsResponse(settings=self._settings.values)
        return response.SerializeToString(deterministic=True)

    def _route(self, command: Command) -> tuple[str, str, Callable[[], bytes]]:
        """The scope and key under which the command takes effect once, and its effect."""
        request: PublishRequest | RollbackRequest
        match command.WhichOneof("kind"):
            case "publish":
                request, write = command.publish, self._writes.publish
            case "rollback":
                request, write = command.rollback, self._writes.rollback
            case "settings":
                key = command.settings.idempotency_key
                return "settings", key, lambda: self._change_settings(command)
            case _:
                raise FatalError("the log holds a command from a later release: upgrade this node")
        scope = f"document {document_name(request.project, request.branch)}"
        return scope, request.idempotency_key, lambda: _result(write(command))

    def _change_settings(self, command: Command) -> bytes:
        self._settings.update(command.settings.set)
        self._retention.on_settings_changed()
        return self.read_settings()

    def _on_published(self, name: str, version: int, change: bytes) -> None:
        self.feed.recent.add(name, version, change)
        self._changed_topics[name] = None
