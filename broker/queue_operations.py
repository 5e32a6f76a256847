"""The operations on work queues. A task is sent like any message."""

import contextlib
from typing import NamedTuple

from raftcast.access.grants import ADMIN
from raftcast.broker.broker import Broker
from raftcast.broker.queues import DONE, queue_topic
from raftcast.broker.tasks import CLAIMED, DEAD, STATES, Task
from raftcast.core import limits
from raftcast.core.errors import Conflict, Forbidden, NotFound, ValidationError
from raftcast.core.names import (
    check_delay,
    check_idempotency_key,
    check_name,
    check_number,
    check_text,
    check_ttl,
    quoted,
)
from raftcast.core.values import parse_value
from raftcast.core.wire import message_field
from raftcast.delivery.wait import Wait
from raftcast.leases.leases import Lease
from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.log_pb2 import Command
from raftcast.protos.queues_pb2 import (
    ClearTaskRequest,
    ClearTaskResponse,
    FinishTaskRequest,
    FinishTaskResponse,
    ListQueuesRequest,
    ListQueuesResponse,
    ListTasksRequest,
    ListTasksResponse,
    TakeTaskRequest,
    TakeTaskResponse,
    WaitForTaskRequest,
    WaitForTaskResponse,
)
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, Declined, Read, Stream, Write
from raftcast.state.paging import NAME_BYTES, check_limit

_RETRY, _FAIL, _UNSTARTED = "retry", "fail", "unstarted"
_IS_WAITING = WaitForTaskResponse(waiting=True).SerializeToString()


def _check_queue(
    request: TakeTaskRequest | WaitForTaskRequest | ListTasksRequest | ClearTaskRequest,
) -> None:
    check_name("room", request.room)
    check_name("queue", request.queue)


def _signed(command: Command, caller: Caller) -> Command:
    """For one that may send a task's outcome."""
    sender, who = command.sender, caller.principal
    sender.agent_id, sender.name, sender.agent_type = who.identity, who.display_name, who.agent_type
    return command


class TakeTask(Write[Broker]):
    def check(self, request: TakeTaskRequest, _caller: Caller) -> Command:
        _check_queue(request)
        check_ttl(request.ttl_ms)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([request.queue, str(request.ttl_ms)]))

    def plan(self, request: TakeTaskRequest, context: Context) -> tuple[Task, int, Context]:
        if not (task := self.state.tasks.oldest_waiting(request.room, request.queue)):
            raise Declined(TakeTaskResponse())
        self.state.leases.require_room_for(context.command.author)
        return task, request.ttl_ms, context

    def commit(self, plan: tuple[Task, int, Context]) -> bytes:
        task = self.state.queues.claim(*plan)
        claim = TakeTaskResponse(lease=task.lease, attempt=task.attempts).SerializeToString()
        envelope = self.state.tasks.envelope(task)
        return message_field(TakeTaskResponse.TASK_FIELD_NUMBER, envelope) + claim

    def local_fields(self, _request: TakeTaskRequest, caller: Caller) -> bytes:
        return TakeTaskResponse(epoch=caller.host.epoch).SerializeToString()


class WaitForTask(Stream[Broker]):
    def check(self, request: WaitForTaskRequest, _caller: Caller) -> None:
        _check_queue(request)

    def is_stale(self, _request: WaitForTaskRequest) -> bool:
        """It is only a hint, and a node that is behind gives it later."""
        return True

    def open(self, request: WaitForTaskRequest, _caller: Caller) -> Wait:
        names = request.room, request.queue
        return Wait(
            queue_topic(*names), lambda: _IS_WAITING if self.state.tasks.waiting(*names) else None
        )


class _Finish(NamedTuple):
    request: FinishTaskRequest
    task: Task
    lease: Lease
    context: Context


class FinishTask(Write[Broker]):
    def check(self, request: FinishTaskRequest, caller: Caller) -> Command:
        check_name("room", request.room)
        check_number("the claim", request.lease, least=1)
        check_idempotency_key(request.idempotency_key)
        if (outcome := request.outcome or DONE) not in (DONE, _RETRY, _FAIL, _UNSTARTED):
            raise ValidationError(
                f"the outcome is {DONE}, {_RETRY}, {_FAIL} or {_UNSTARTED}, not {quoted(outcome)}"
            )
        if request.HasField("result"):
            if outcome != DONE:
                raise ValidationError(f"only a task that is {DONE} has a result: give a reason")
            check_text("the result", request.result, limits.MAX_VALUE_BYTES)
            parse_value("the result", request.result)
        if request.reason and outcome not in (_RETRY, _FAIL):
            raise ValidationError(f"a reason needs the outcome {_RETRY} or {_FAIL}")
        if request.delay_ms and outcome != _RETRY:
            raise ValidationError(f"a delay needs the outcome {_RETRY}")
        check_text("the reason", request.reason, limits.MAX_REASON_BYTES)
        check_delay(request.delay_ms)
        caller.require_epoch(request.epoch)
        parts = f"{request.lease} {outcome} {request.delay_ms}", request.result, request.reason
        return _signed(self.command(request, fingerprint(parts)), caller)

    def plan(self, request: FinishTaskRequest, context: Context) -> _Finish:
        lease = self.state.leases.require_live(request.lease, context.command.author, "the claim")
        task = self.state.tasks.claimed_by(lease.id)
        if not task or task.room != request.room:
            raise ValidationError(f"lease {lease.id} is no claim in {quoted(request.room)}")
        return _Finish(request, task, lease, context)

    def commit(self, plan: _Finish) -> bytes:
        request, task, lease, context = plan
        queues, reason = self.state.queues, request.reason or "the worker gave no reason"
        if request.outcome == _RETRY:
            state = queues.retry(task, reason, request.delay_ms, context)
        elif request.outcome == _FAIL:
            state = queues.fail(task, reason, context)
        elif request.outcome == _UNSTARTED:
            state = queues.give_back_unstarted(task)
        else:
            result = request.result if request.HasField("result") else None
            state = queues.complete(task, result, context)
        self.state.leases.end(lease)
        return FinishTaskResponse(state=state).SerializeToString()


class ClearTask(Write[Broker]):
    def check(self, request: ClearTaskRequest, caller: Caller) -> Command:
        _check_queue(request)
        check_number("seq", request.seq, least=1)
        check_idempotency_key(request.idempotency_key)
        digest = fingerprint([request.queue, f"{request.seq} {request.resend}"])
        command = _signed(self.command(request, digest), caller)
        command.by_admin = caller.principal.may(ADMIN)
        return command

    def plan(self, request: ClearTaskRequest, context: Context) -> tuple[Task, bool, Context]:
        tasks, seq, command = self.state.tasks, request.seq, context.command
        found = (tasks.find(request.room, request.queue, state, seq) for state in STATES)
        if not (task := next(filter(None, found), None)):
            raise NotFound(f"the queue {quoted(request.queue)} has no task {seq}")
        if task.state == CLAIMED or (request.resend and task.state != DEAD):
            raise Conflict(f"task {seq} is {task.state}, not {DEAD}")
        if task.state != DEAD and not command.by_admin:
            sender = Envelope.FromString(tasks.envelope(task)).sender.agent_id
            if sender != command.author:
                raise Forbidden(
                    f"task {seq} is {task.state}: only {sender} or an admin may discard it"
                )
        return task, request.resend, context

    def commit(self, plan: tuple[Task, bool, Context]) -> bytes | None:
        (task, resends, context), queues = plan, self.state.queues
        if resends:
            seq = queues.resend(task, context.log_time_ms)
            return ClearTaskResponse(seq=seq).SerializeToString()
        if task.state != DEAD:  # It ends like any other, so an `ask` does not wait for ever.
            queues.fail(task, f"{context.command.author} discarded it", context)
        queues.remove(task._replace(state=DEAD))
        return None


class ListQueues(Read[Broker]):
    def check(self, request: ListQueuesRequest, _caller: Caller) -> None:
        check_name("room", request.room)
        check_text("the name to list after", request.after, NAME_BYTES)

    def read(self, request: ListQueuesRequest, _caller: Caller) -> ListQueuesResponse:
        rows = self.state.tasks.counts(request.room, request.after, limits.MAX_LISTED + 1)
        response = ListQueuesResponse(more=len(rows) > limits.MAX_LISTED)
        for name, *counts in rows[: limits.MAX_LISTED]:
            response.queues.add(name=name, **dict(zip(STATES, counts, strict=True)))
        return response


class ListTasks(Read[Broker]):
    def check(self, request: ListTasksRequest, _caller: Caller) -> None:
        _check_queue(request)
        check_number("the seq to list after", request.after_seq)
        check_limit(request.limit)
        if request.state not in ("", *STATES):
            raise ValidationError(
                f"the state is one of {', '.join(STATES)}, not {quoted(request.state)}"
            )

    def read(self, request: ListTasksRequest, _caller: Caller) -> ListTasksResponse:
        tasks, response, size = self.state.tasks, ListTasksResponse(), 0
        found = tasks.after(request.room, request.queue, request.state or DEAD, request.after_seq)
        with contextlib.closing(found):
            for count, task in enumerate(found):
                if count == (request.limit or limits.DEFAULT_LISTED) or size >= limits.PAGE_BYTES:
                    response.more = True
                    break
                info = response.tasks.add(
                    attempts=task.attempts, worker=task.worker, reason=task.reason
                )
                size += info.task.MergeFromString(tasks.envelope(task)) + len(task.reason)
        return response
