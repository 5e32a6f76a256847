"""What the commands in the log mean. This is each node's apply step."""

import sqlite3
from collections import Counter
from functools import partial

from raftcast.access.authenticator import Authenticator
from raftcast.access.tokens import Tokens
from raftcast.broker.audience import Audience
from raftcast.broker.mailbox import Mailbox
from raftcast.broker.presence import Presence
from raftcast.broker.retention import RoomRetention
from raftcast.broker.rooms import Rooms
from raftcast.broker.rules import ACCEPTED, DUPLICATE, Dropped, Permissions, Rules
from raftcast.broker.traces import Traces
from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import FatalError, RaftcastError
from raftcast.core.wire import number_field
from raftcast.delivery.table import SubscriptionTable
from raftcast.protos.access_pb2 import CreateTokenResponse
from raftcast.protos.broker_pb2 import Receipt
from raftcast.protos.cluster_pb2 import SettingsResponse
from raftcast.protos.log_pb2 import Command, Token
from raftcast.protos.watch_pb2 import PublishRequest, PublishResponse, RollbackRequest
from raftcast.state.idempotency import IdempotencyKeys
from raftcast.state.settings import Settings
from raftcast.watch.feed import Feed
from raftcast.watch.retention import Retention
from raftcast.watch.tables import Tables, document_name
from raftcast.watch.writes import Writes

# Appended to a stored receipt. Of two values for one field, protobuf keeps the later.
_AS_DUPLICATE = Receipt(status=DUPLICATE).SerializeToString()


def _document_scope(request: PublishRequest | RollbackRequest) -> str:
    return f"document {document_name(request.project, request.branch)}"


def _published(version: int) -> bytes:
    return number_field(PublishResponse.VERSION_FIELD_NUMBER, version)


class StateMachine:
    def __init__(
        self, subscriptions: SubscriptionTable, authenticator: Authenticator, recent_events: int
    ) -> None:
        self._subscriptions, self._authenticator = subscriptions, authenticator
        self._changed_documents: dict[str, None] = {}
        self._revoked: list[str] = []
        self.feed = Feed(recent_events)
        self.audience = Audience(subscriptions.wake)
        self.message_outcomes = Counter[str]()
        self.versions_made = 0

    def open(self, db: sqlite3.Connection, log_time_ms: int) -> None:
        self.log_time_ms = log_time_ms
        self._keys, self._settings = IdempotencyKeys(db), Settings(db)

        self.tokens = Tokens(db, self._revoked.append)
        self._authenticator.open(self.tokens)
        self._authenticator.pass_time(log_time_ms)

        tables = Tables(db)
        self._retention = Retention(tables, self._settings)
        self._writes = Writes(tables, self._retention, self._on_published)
        self.feed.open(tables)
        self._subscriptions.wake_all()

        rooms, mailbox, outcomes = Rooms(db), Mailbox(db), self.message_outcomes
        self._traces, self.presence = Traces(db), Presence(db)
        self._room_retention = RoomRetention(rooms, mailbox, self._settings, outcomes)
        self._rules = Rules(
            rooms, mailbox, self._traces, self._room_retention, self.audience, outcomes
        )
        self.audience.open(rooms, mailbox)

    def apply(self, command: bytes) -> Outcome:
        try:
            return self._run(Command.FromString(command)) or b""
        except Dropped as dropped:
            return Receipt(status=str(dropped)).SerializeToString()
        except RaftcastError as refusal:
            return refusal

    def pass_time(self, log_time_ms: int) -> None:
        self.log_time_ms = log_time_ms
        self._authenticator.pass_time(log_time_ms)
        self._keys.expire(log_time_ms)
        self._traces.expire(log_time_ms)
        self.tokens.purge_expired(log_time_ms)
        self._retention.catch_up()
        self._room_retention.catch_up(log_time_ms)

    def end_entry(self) -> None:
        self._keys.flush()
        self.feed.tables.flush()

    def announce(self) -> None:
        while self._revoked:
            self._authenticator.on_revoked(self._revoked.pop())
        for name in self._changed_documents:
            self._subscriptions.wake(name)
        self._changed_documents.clear()
        self.audience.announce()

    def read_settings(self) -> bytes:
        response = SettingsResponse(settings=self._settings.values)
        return response.SerializeToString(deterministic=True)

    def _run(self, command: Command) -> bytes | None:
        now, author = self.log_time_ms, command.author
        token = self.tokens.require_live(command.token_id, now) if command.token_id else None
        once = partial(self._keys.once, author, command.fingerprint, now)
        match command.WhichOneof("kind"):
            case "publish":
                scope, key = _document_scope(command.publish), command.publish.idempotency_key
                return once(scope, key, lambda: _published(self._writes.publish(command)))
            case "rollback":
                scope, key = _document_scope(command.rollback), command.rollback.idempotency_key
                return once(scope, key, lambda: _published(self._writes.rollback(command)))
            case "settings":
                key = command.settings.idempotency_key
                return once("settings", key, lambda: self._change_settings(command))
            case "send":
                scope, key = f"room {command.send.room_id}", command.send.idempotency_key
                return once(scope, key, lambda: self._send(command, token), _AS_DUPLICATE)
            case "join":
                self._rules.join(command.join, author)
            case "leave":
                room, key = command.leave.room, command.leave.idempotency_key
                once(f"leave {room}", key, lambda: self._rules.leave(room, author))
            case "ack":
                self._rules.acknowledge(command.ack.room, author, command.ack.seq)
            case "auto_acks":
                self._rules.acknowledge_written(command.auto_acks)
            case "presence":
                self.presence.apply(command.presence, now)
            case "create_token":
                key = command.create_token.info.id
                return once("tokens", key, lambda: self._create_token(command.create_token))
            case "revoke_token":
                id_, key = command.revoke_token.id, command.revoke_token.idempotency_key
                once("revocations", key, lambda: self.tokens.revoke(id_))
            case _:
                raise FatalError("the log holds a command from a later release: upgrade this node")
        return None

    def _change_settings(self, command: Command) -> bytes:
        self._settings.update(command.settings.set)
        self._retention.on_settings_changed()
        self._room_retention.on_settings_changed(self.log_time_ms)
        return self.read_settings()

    def _send(self, command: Command, token: Token | None) -> bytes:
        now, room = self.log_time_ms, command.send.room_id
        permissions = Permissions(
            lambda name: command.unauthenticated or self.tokens.may_use_room(name, room, now),
            lambda: self.tokens.charge_send(token, now) if token else None,
        )
        seq = self._rules.send(command.send, permissions, now)
        return Receipt(status=ACCEPTED, seq=seq).SerializeToString()

    def _create_token(self, token: Token) -> bytes:
        info = self.tokens.create(token, self.log_time_ms)
        return CreateTokenResponse(token=info).SerializeToString()

    def _on_published(self, name: str, version: int, change: bytes) -> None:
        self.feed.recent.add(name, version, change)
        self._changed_documents[name] = None
        self.versions_made += 1
