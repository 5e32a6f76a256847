"""What happens to a task.

    sent       waiting, or delayed until its time
    waiting    claimed, by the worker that takes it. The claim is a lease
    claimed    done, and gone. Or else waiting or delayed again, or dead with no attempt left
    dead       stays until it is cleared

A task ends once, as done or as dead, and the same entry tells its sender. No guard stops that.
A task is given only to a worker that asks for it now: one that is merely in line may have died.
"""

from collections.abc import Hashable

from raftcast.access.tokens import ROOT
from raftcast.broker.audience import Audience
from raftcast.broker.envelopes import STORE_IF_OFFLINE
from raftcast.broker.rooms import Room, Rooms
from raftcast.broker.rules import Delivery, Rules
from raftcast.broker.tasks import CLAIMED, DEAD, DELAYED, WAITING, Task, Tasks
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded
from raftcast.core.formats import FORMAT_VERSION
from raftcast.core.names import quoted
from raftcast.core.values import encode_value
from raftcast.delivery.table import SubscriptionTable
from raftcast.leases.leases import Lease, Leases
from raftcast.protos.broker_pb2 import Envelope, Sender
from raftcast.protos.log_pb2 import Command
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Context

DONE = "done"
_CLUSTER = Sender(agent_id=ROOT, name=ROOT)
_LOST_CLAIM = "its claim ended: the worker died, froze, or left without finishing"
_DUE_TASKS = 2000  # For each step of log time: about 50 ms.
_ROWS_PER_CLAIM = 30


def queue_topic(room: str, queue: str) -> Hashable:
    return "queue", room, queue


def require_room_for(room: Room, envelope: Envelope) -> None:
    is_full = room.task_bytes + envelope.ByteSize() > limits.MAX_ROOM_TASK_BYTES
    if is_full or room.tasks >= limits.MAX_ROOM_TASKS:
        raise LimitExceeded(
            f"the queues of {quoted(room.name)} are limited to {limits.MAX_ROOM_TASKS:,} tasks "
            f"and {limits.MAX_ROOM_TASK_BYTES:,} bytes, dead tasks included"
        )


class Queues:
    def __init__(
        self, tasks: Tasks, rooms: Rooms, rules: Rules, audience: Audience, leases: Leases
    ) -> None:
        self._tasks, self._rooms, self._rules = tasks, rooms, rules
        self._audience, self._leases = audience, leases
        # By room and queue: how many workers to wake for each waiting task.
        self._to_announce: dict[tuple[str, str], int] = {}
        self._with_idle_workers: dict[tuple[str, str], int] = {}

    def add(self, delivery: Delivery) -> int:
        """Return the task's seq."""
        self._rules.number(delivery)
        room, envelope = delivery.room, delivery.envelope
        delay_ms, envelope.delay_ms = envelope.delay_ms, 0
        attempts = envelope.max_attempts = envelope.max_attempts or limits.DEFAULT_ATTEMPTS
        task = Task(room.name, envelope.queue, WAITING, envelope.seq, 0, attempts)
        self._tasks.add(self._in_line(task, delay_ms), encoded := envelope.SerializeToString())
        self._audience.on_task(room)
        self._count(room, 1, len(encoded))
        return envelope.seq

    def claim(self, task: Task, ttl_ms: int, context: Context) -> Task:
        claimed = task._replace(
            state=CLAIMED,
            attempts=task.attempts + 1,
            worker=context.command.author,
            lease=self._leases.grant(ttl_ms, context),
        )
        self._tasks.replace(task, claimed)
        return claimed

    def complete(self, task: Task, result: str | None, context: Context) -> str:
        """This and the next three return the task's new state."""
        self._tell_sender(self.remove(task), DONE, result, context)
        return DONE

    def retry(self, task: Task, reason: str, delay_ms: int, context: Context) -> str:
        if task.attempts >= task.max_attempts:
            return self.fail(task, reason, context)
        return self._put_back(task, task._replace(reason=reason), delay_ms)

    def give_back_unstarted(self, task: Task) -> str:
        return self._put_back(task, task._replace(attempts=task.attempts - 1), 0)

    def fail(self, task: Task, reason: str, context: Context) -> str:
        self._tasks.replace(task, task._replace(state=DEAD, reason=reason, lease=None, due_ms=None))
        attempts = "1 attempt" if task.attempts == 1 else f"{task.attempts} attempts"
        text = f"task {task.seq} of {task.queue} is dead after {attempts}: {reason}"
        report = {"text": text, "queue": task.queue, "attempts": task.attempts, "reason": reason}
        sent = Envelope.FromString(self._tasks.envelope(task))
        self._tell_sender(sent, DEAD, encode_value("the report", report), context)
        return DEAD

    def remove(self, task: Task) -> Envelope:
        encoded = self._tasks.envelope(task)
        self._tasks.remove(task)
        self._count(self._rooms.find(task.room), -1, -len(encoded))
        return Envelope.FromString(encoded)

    def resend(self, task: Task, log_time_ms: int) -> int:
        envelope = self.remove(task)
        envelope.hop += 1  # It has been delivered once already.
        return self.add(
            Delivery(self._rooms.find(task.room), envelope, [], 0, None, None, log_time_ms)
        )

    def on_lease_ended(self, lease: Lease, log_time_ms: int) -> int:
        if lease.lock is not None or not (task := self._tasks.claimed_by(lease.id)):
            return 0
        command = Command(sender=_CLUSTER, time_ms=self._leases.unix_ms(lease))
        self.retry(task, _LOST_CLAIM, 0, Context(command, log_time_ms, FORMAT_VERSION))
        return _ROWS_PER_CLAIM

    def pass_time(self, log_time_ms: int) -> None:
        """Like a lease, a delay starts at the next step of log time, so that it is never short."""
        self._tasks.start_delays(log_time_ms)
        for task in self._tasks.due(log_time_ms, _DUE_TASKS):
            self._put_back(task, task, 0)
        self._to_announce |= self._with_idle_workers
        self._with_idle_workers.clear()

    def announce(self, subscriptions: SubscriptionTable) -> None:
        """Wake a worker for each task. They may be frozen, so each step wakes twice as many."""
        for names, workers in self._to_announce.items():
            if not subscriptions.is_awaited(topic := queue_topic(*names)):
                continue
            count = workers * self._tasks.waiting(*names)
            if count and subscriptions.wake_some(topic, count):
                self._with_idle_workers[names] = 2 * workers
        self._to_announce.clear()

    def _put_back(self, old: Task, new: Task, delay_ms: int) -> str:
        self._tasks.replace(old, new := self._in_line(new, delay_ms))
        return new.state

    def _in_line(self, task: Task, delay_ms: int) -> Task:
        if delay_ms:
            return task._replace(state=DELAYED, lease=None, due_ms=-delay_ms)
        self._to_announce.setdefault((task.room, task.queue), 1)
        return task._replace(state=WAITING, lease=None, due_ms=None)

    def _count(self, room: Room, tasks: int, size: int) -> None:
        room.tasks += tasks
        room.task_bytes += size
        self._rooms.save(room)

    def _tell_sender(
        self, task: Envelope, outcome: str, payload: str | None, context: Context
    ) -> None:
        notice = Envelope(
            room_id=task.room_id,
            idempotency_key=f"outcome-{task.seq}",
            sender=context.command.sender,
            message_id=fingerprint([task.message_id, str(task.seq)]).hex(),
            trace_id=task.trace_id,
            payload=payload,
            timestamp=context.command.time_ms,
            delivery_mode=STORE_IF_OFFLINE,
            to={"names": (named := [task.sender.agent_id])},
            hop=max(task.hop, 1),
            reply_to=task.seq,
            outcome=outcome,
        )
        room = self._rooms.find(task.room_id)
        self._rules.accept(Delivery(room, notice, named, 1, None, None, context.log_time_ms))
