"""The client's calls about work queues. `send` and `ask` put tasks in them."""

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import given_key, optional_text, ttl_ms
from raftcast.client._blocking_leases import BlockingTasks
from raftcast.client._messages import payload_of
from raftcast.client._messaging import MessageCalls
from raftcast.client._models import QueueInfo, TaskInfo, from_unix_ms
from raftcast.client._tasks import Tasks
from raftcast.core import limits
from raftcast.core.names import check_name, check_number
from raftcast.protos.queues_pb2 import (
    ClearTaskRequest,
    ClearTaskResponse,
    ListQueuesRequest,
    ListQueuesResponse,
    ListTasksRequest,
    ListTasksResponse,
    TakeTaskRequest,
)


class QueueCalls(MessageCalls):
    def work(
        self,
        room: str,
        queue: str,
        *,
        ttl: float = 60,
        concurrency: int = 1,
        timeout: float | None = None,
    ) -> Tasks:
        """Take a queue's tasks, oldest first. No other worker has a task while this one claims it.

        A task that is unfinished when the block ends, by an exception or a `break`, goes back to
        the queue. The loop waits through any outage.

        Args:
            room: The room's name. A worker does not join it.
            queue: The queue's name. It need not exist yet.
            ttl: For how many seconds a claim outlives this client: from 2 to a day.
            concurrency: How many tasks may be unfinished at once. With 1, a task is done when the
                loop asks for the next. With more, finish each with `done`, `retry` or `fail`.
            timeout: Seconds to try each request for. By default, the client's.

        Example:
            async with client.work("dev", "review") as tasks:
                async for task in tasks:
                    await task.done({"verdict": review(task.payload)})
        """
        check_name("room", room)
        check_name("queue", queue)
        check_number("concurrency", concurrency, 1, limits.MAX_LEASES)
        request = TakeTaskRequest(room=room, queue=queue, ttl_ms=ttl_ms(ttl))
        return Tasks(self, request, concurrency, self._seconds(timeout))

    async def queues(self, room: str, *, timeout: float | None = None) -> list[QueueInfo]:
        """List a room's queues that have tasks, in order of name.

        Args:
            room: The room's name.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for queue in await client.queues("dev"):
                print(queue.name, queue.waiting, queue.dead)
        """
        check_name("room", room)
        deadline, request = self._deadline(timeout), ListQueuesRequest(room=room)
        listed: list[QueueInfo] = []
        while True:
            page = await self._calls.call(request, ListQueuesResponse, deadline)
            listed += [
                QueueInfo(q.name, q.waiting, q.delayed, q.claimed, q.dead) for q in page.queues
            ]
            if not page.more:
                return listed
            request.after = listed[-1].name

    async def list_tasks(
        self,
        room: str,
        queue: str,
        *,
        state: str = "dead",
        after_seq: int = 0,
        limit: int = limits.DEFAULT_LISTED,
        timeout: float | None = None,
    ) -> list[TaskInfo]:
        """List a queue's dead tasks, or those of another state, oldest first.

        Args:
            room: The room's name.
            queue: The queue's name.
            state: "dead", "waiting", "delayed" or "claimed".
            after_seq: List only tasks after this one, as for the next page.
            limit: The most tasks to return.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for task in await client.list_tasks("dev", "review"):
                print(task.seq, task.reason)
        """
        check_name("room", room)
        check_name("queue", queue)
        check_number("after_seq", after_seq)
        check_number("limit", limit, least=1)
        request = ListTasksRequest(
            room=room, queue=queue, state=optional_text("the state", state), after_seq=after_seq
        )
        deadline, listed = self._deadline(timeout), list[TaskInfo]()
        while True:
            request.limit = min(limit - len(listed), limits.MAX_LISTED)
            page = await self._calls.call(request, ListTasksResponse, deadline)
            for each in page.tasks:
                task, about = each.task, (each.attempts, each.worker, each.reason)
                sent = task.sender.agent_id, payload_of(task), from_unix_ms(task.timestamp)
                listed.append(TaskInfo(task.seq, *sent, *about))
            if len(listed) == limit or not page.more:
                return listed
            request.after_seq = listed[-1].seq

    async def resend_task(
        self,
        room: str,
        queue: str,
        seq: int,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Send a dead task again, with all its attempts, and return its new seq.

        Args:
            room: The room's name.
            queue: The queue's name.
            seq: The dead task's. Its first sender is the new one's too, and gets the outcome.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The task is in another state.
            NotFound: The queue has no such task.

        Example:
            await client.resend_task("dev", "review", 17)
        """
        return await self._clear(room, queue, seq, True, idempotency_key, timeout)

    async def discard_task(
        self,
        room: str,
        queue: str,
        seq: int,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Remove a dead task for good. Nothing else ever removes one.

        Its sender, or an admin, may also discard one that is waiting or delayed. It ends as dead.

        Args:
            room: The room's name.
            queue: The queue's name.
            seq: The task's.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The task is in another state.
            NotFound: The queue has no such task.

        Example:
            await client.discard_task("dev", "review", 17)
        """
        await self._clear(room, queue, seq, False, idempotency_key, timeout)

    async def _clear(
        self, room: str, queue: str, seq: int, resend: bool, key: str | None, timeout: float | None
    ) -> int:
        check_name("room", room)
        check_name("queue", queue)
        check_number("seq", seq, least=1)
        request = ClearTaskRequest(
            room=room, queue=queue, seq=seq, resend=resend, idempotency_key=given_key(key)
        )
        deadline = self._deadline(timeout)
        return (await self._calls.call(request, ClearTaskResponse, deadline, None, request)).seq


class BlockingQueueCalls:
    _inner: QueueCalls

    work = subscribing(QueueCalls.work, BlockingTasks)
    queues = blocking(QueueCalls.queues)
    list_tasks = blocking(QueueCalls.list_tasks)
    resend_task = blocking(QueueCalls.resend_task)
    discard_task = blocking(QueueCalls.discard_task)
