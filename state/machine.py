"""The apply loop: gives each command in the log to its handler, once for each idempotency key."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import FatalError, RaftcastError
from raftcast.core.rpcs import RPCS
from raftcast.protos.log_pb2 import Command
from raftcast.state.idempotency import IdempotencyKeys
from raftcast.state.migrations import migrate
from raftcast.state.operation import Context, Declined, Handler, Mutation, Subject
from raftcast.state.settings import Settings


class StateMachine:
    """`require_token` refuses a command whose token has expired or was revoked."""

    def __init__(self, subjects: Sequence[Subject], require_token: Callable[[str], None]) -> None:
        self._subjects, self._require_token = subjects, require_token
        self._mutations: dict[str | None, Mutation[Any]] = {}

    def register(self, handlers: Iterable[Handler[Any]]) -> None:
        self._mutations |= {each.kind: each for each in handlers if isinstance(each, Mutation)}

    def migrate(self, db: sqlite3.Connection, from_format: int) -> None:
        migrate(db, from_format)

    def open(self, db: sqlite3.Connection, log_time_ms: int) -> None:
        self._log_time_ms = log_time_ms
        self._keys, self.settings = IdempotencyKeys(db), Settings(db)
        for subject in self._subjects:
            subject.open(db, self.settings, log_time_ms)

    def apply(self, encoded: bytes, entry_format: int) -> Outcome:
        command, now = Command.FromString(encoded), self._log_time_ms
        mutation, request = self._decode(command, entry_format)
        try:
            if token_id := command.token_id:
                self._require_token(token_id)
            scope, key = mutation.idempotency(request)
            if key:
                keys = self._keys.for_key(key, command, entry_format, now)
                if (first := keys.find(scope, key, command, now)) is not None:
                    return first + mutation.repeat_fields
            plan = mutation.plan(request, Context(command, now, entry_format))
        except Declined as declined:
            return declined.answer.SerializeToString()
        except RaftcastError as refusal:
            return refusal
        answer = mutation.commit(plan) or b""  # If this raises, the node ends.
        if key:
            keys.remember(scope, key, command, answer, now)
        return answer

    def pass_time(self, log_time_ms: int) -> None:
        self._log_time_ms = log_time_ms
        self._keys.expire(log_time_ms)
        for subject in self._subjects:
            subject.pass_time(log_time_ms)

    def on_format_activated(self) -> None:
        for subject in self._subjects:
            subject.on_format_activated()

    def flush(self) -> None:
        self._keys.flush()
        for subject in self._subjects:
            subject.flush()

    def end_entry(self) -> None:
        self._keys.flush_if_large()
        for subject in self._subjects:
            subject.end_entry()

    def announce(self) -> None:
        for subject in self._subjects:
            subject.announce()

    def change_settings(self, changes: Mapping[str, int]) -> None:
        self.settings.update(changes)
        for subject in self._subjects:
            subject.on_settings_changed(self._log_time_ms)

    def _decode(self, command: Command, entry_format: int) -> tuple[Mutation[Any], Any]:
        field = command.WhichOneof("kind")
        kind = command.call.method if field == "call" else field
        if not field or kind not in self._mutations:
            raise FatalError("the log holds a command from a later release: upgrade this node")
        if field != "call":
            return self._mutations[kind], getattr(command, field)
        rpc = RPCS[command.call.method]
        assert rpc.first_format <= entry_format, "every node can read every entry"
        return self._mutations[kind], rpc.request_type.FromString(command.call.request)
