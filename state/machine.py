"""The apply loop: gives each command in the log to its handler, once for each idempotency key."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from raftcast.cluster.proposals import Applied, Outcome
from raftcast.core.errors import FatalError, RaftcastError
from raftcast.core.rpcs import RPCS
from raftcast.core.sql import Sql
from raftcast.core.steps import Steps, in_one_step
from raftcast.protos.checks_pb2 import Question
from raftcast.protos.log_pb2 import Command, Group
from raftcast.state.checks import refusal_in
from raftcast.state.groups import Prepared, writes_in
from raftcast.state.idempotency import IdempotencyKeys
from raftcast.state.migrations import migrate
from raftcast.state.operation import Context, Declined, Handler, LongWrite, Mutation, Subject, Write
from raftcast.state.postponed import Large, PostponedCommands
from raftcast.state.settings import Settings


class StateMachine:
    """`require_token` refuses a command whose token has expired or was revoked."""

    def __init__(self, require_token: Callable[[str], None]) -> None:
        self._require_token = require_token
        self.subjects: list[Subject] = []
        self._mutations: dict[str | None, Mutation[Any]] = {}
        self._writes: dict[str, Write[Any]] = {}
        self.postponed = PostponedCommands(self, lambda: self._log_time_ms)

    def register(self, handlers: Sequence[Handler[Any]]) -> None:
        self._mutations |= {each.kind: each for each in handlers if isinstance(each, Mutation)}
        self._writes |= {each.rpc.name: each for each in handlers if isinstance(each, Write)}

    def migrate(self, db: Sql, from_format: int) -> None:
        migrate(db, from_format)

    def open(self, db: Sql, log_time_ms: int) -> None:
        self._log_time_ms = log_time_ms
        self.postponed.open(db)
        self._keys, self.settings = IdempotencyKeys(db), Settings(db)
        for subject in self.subjects:
            subject.open(db, self.settings, log_time_ms)

    def apply(self, encoded: bytes, entry_format: int) -> Applied:
        context = Context(Command.FromString(encoded), self._log_time_ms, entry_format)
        postponed = self.postponed
        if postponed.lanes and not postponed.lanes.keys().isdisjoint(lanes := self._lanes(context)):
            return postponed.add(encoded, context, lanes)
        if isinstance(outcome := self.start(context), Large):
            return postponed.add(encoded, context, self._lanes(context), outcome)
        return outcome

    def start(self, context: Context) -> Outcome | list[Outcome] | Large:
        """Apply the command, unless it is large."""
        command = context.command
        is_group, is_new = command.HasField("group"), False
        try:
            if token_id := command.token_id:
                self._require_token(token_id)
            if not is_group:
                mutation, request = self._decode(context)
                scope, key = mutation.idempotency(request)
                if key and (first := self._keys.find(scope, key, context)) is not None:
                    mutation.check_repeat(request, context)
                    return first + mutation.repeat_fields
                is_new = True
                if mutation.reserve_if_large(request, context):
                    assert isinstance(mutation, LongWrite)
                    return Large(mutation.needs_verdict(request))
                plan = mutation.plan(request, context)
        except Declined as declined:
            return declined.answer.SerializeToString()
        except RaftcastError as refusal:
            if is_new and key and isinstance(mutation, LongWrite):
                self._keys.remember(scope, key, context, refusal.with_traceback(None))
            return refusal
        # If what follows raises, the node ends.
        if is_group:
            return self._start_group(command.group, context)
        answer = mutation.commit(plan) or b""
        if key:
            self._keys.remember(scope, key, context, answer)
        return answer

    def question(self, context: Context) -> Steps[Question]:
        if (command := context.command).HasField("group"):
            repeats, writes = set(command.repeats), enumerate(writes_in(command.group))
            new = [None if place in repeats else write for place, write in writes]
            return self._writes[command.group.method].group_question(new)
        write, request = self._decode(context)
        assert isinstance(write, LongWrite)
        return write.question(request)

    def prepare(self, context: Context) -> Steps[Any]:
        if context.command.HasField("group"):
            return in_one_step(lambda: None)
        write, request = self._decode(context)
        assert isinstance(write, LongWrite)
        return write.prepare_large(request, context)

    def finish(self, plan: Any, context: Context) -> Outcome | list[Outcome]:
        if (command := context.command).HasField("group"):
            return self._apply_group(command.group, writes_in(command.group), context)
        write, request = self._decode(context)
        assert isinstance(write, LongWrite)
        write.release(request)
        is_refused = isinstance(plan, RaftcastError)
        outcome: Outcome = plan.with_traceback(None) if is_refused else write.commit(plan) or b""
        scope, key = write.idempotency(request)
        if key:
            self._keys.remember(scope, key, context, outcome)
        return outcome

    def _lanes(self, context: Context) -> set[str]:
        command = context.command
        lanes = {f"session {command.session:x}"} if command.session else set()
        if command.HasField("group"):
            if isinstance(write := self._writes[command.group.method], LongWrite):
                lanes.update(write.rpc.scope_prefix + name for name in command.group.names)
        else:
            mutation, request = self._decode(context)
            if isinstance(mutation, Write) and mutation.is_batched:
                return set()
            # The SDK promises order only within a document. Even so, nothing earlier is passed.
            is_free = command.confirmed_below and self.postponed.lanes.keys().isdisjoint(lanes)
            if is_free and isinstance(mutation, LongWrite) and mutation.may_be_overtaken(request):
                lanes.clear()
            lanes.update(mutation.lanes(request))
        return lanes

    def _start_group(self, group: Group, context: Context) -> list[Outcome] | Large:
        operation, writes = self._writes[group.method], writes_in(group)
        if not operation.group_needs_verdict(writes):
            return self._apply_group(group, writes, context)
        client, prefix = self._keys.client(group.client, context), operation.rpc.scope_prefix

        def is_repeat(serial: int, name: str, digest: bytes) -> bool:
            try:
                return client.find(serial, prefix + name, digest, context.log_time_ms) is not None
            except RaftcastError:
                return True

        serials = enumerate(group.serials)
        return Large(True, [n for n, serial in serials if is_repeat(serial, *writes[n][:2])])

    def _apply_group(self, group: Group, writes: list[Prepared], context: Context) -> list[Outcome]:
        operation, client = self._writes[group.method], self._keys.client(group.client, context)
        serials, prefix = group.serials[:], operation.rpc.scope_prefix

        def apply_checked(place: int) -> Outcome | Declined:
            refusal = refusal_in(context.command.verdict, place)
            return refusal or operation.apply_group([writes[place]], context)[0]

        def apply_new(start: int, end: int) -> list[Outcome]:
            outcomes: Sequence[Outcome | Declined]
            if context.command.HasField("verdict"):
                outcomes = [apply_checked(place) for place in range(start, end)]
            else:
                outcomes = operation.apply_group(writes[start:end], context)
            client.remember(serials[start:end], prefix, writes[start:end], outcomes)
            return [
                o.answer.SerializeToString() if isinstance(o, Declined) else o for o in outcomes
            ]

        outcomes: list[Outcome] = []
        for index, (name, digest, _, _) in enumerate(writes):
            if client.is_new(serials[index]):  # Only a retry's first writes are not.
                return outcomes + apply_new(index, len(writes))
            try:
                first = client.find(serials[index], prefix + name, digest, context.log_time_ms)
            except RaftcastError as refusal:
                outcomes.append(refusal)
            else:
                if first is None:
                    outcomes += apply_new(index, index + 1)
                else:
                    outcomes.append(first + operation.repeat_fields)
        return outcomes

    def pass_time(self, log_time_ms: int) -> None:
        self._log_time_ms = log_time_ms
        self._keys.expire(log_time_ms)
        for subject in self.subjects:
            subject.pass_time(log_time_ms)

    def on_new_leader(self) -> None:
        for subject in self.subjects:
            subject.on_new_leader()

    def on_format_activated(self) -> None:
        for subject in self.subjects:
            subject.on_format_activated()

    def flush(self) -> None:
        self._keys.flush()
        for subject in self.subjects:
            subject.flush()

    def end_entry(self) -> None:
        self._keys.flush_if_large()
        for subject in self.subjects:
            subject.end_entry()

    def announce(self) -> None:
        for subject in self.subjects:
            subject.announce()

    def change_settings(self, changes: Mapping[str, int]) -> None:
        self.settings.update(changes)
        for subject in self.subjects:
            subject.on_settings_changed(self._log_time_ms)

    def _decode(self, context: Context) -> tuple[Mutation[Any], Any]:
        command = context.command
        field = command.WhichOneof("kind")
        kind = command.call.method if field == "call" else field
        if not field or kind not in self._mutations:
            raise FatalError("the log holds a command from a later release: upgrade this node")
        if field != "call":
            return self._mutations[kind], getattr(command, field)
        rpc = RPCS[command.call.method]
        assert rpc.first_format <= context.format, "every node can read every entry"
        return self._mutations[kind], rpc.request_type.FromString(command.call.request)
