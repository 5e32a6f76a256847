"""The locks and claims that the model holds between its calls. The SDK renews them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from raftcast.cli.mcp.results import Refusal, Result, fit
from raftcast.client import AsyncClient, Conflict, Lock, Task, Unavailable

MAX_HELD = 100
_LIST_BYTES = 2_500


def _loss_of(lock: str) -> str:
    return f"You LOST the lock {lock!r}. Stop changing what it guards, or lock it anew."


class Holdings:
    def __init__(
        self, client: AsyncClient, ttl: float, tell: Callable[[str], Awaitable[None]]
    ) -> None:
        self._client, self._ttl, self._tell = client, ttl, tell
        self.locks: dict[str, Lock] = {}
        self.tasks: dict[tuple[str, int], Task] = {}
        self._blocks: dict[Lock | Task, contextlib.AsyncExitStack] = {}
        self._ending: set[Lock | Task] = set()  # Their end is no loss.
        self._watchers: set[asyncio.Task[None]] = set()
        self._wanted: set[str] = set()
        self._obtaining = 0

    def summary(self) -> Result:
        """Every result has it, since a host can drop the one that brought a lock or a task."""
        tasks = [{"room": room, "seq": seq} for room, seq in self.tasks]
        held: Result = {}
        lists: dict[str, list[object]] = {"locks": [*self.locks], "tasks": [*tasks]}
        for name, items in lists.items():
            if items:
                held[name] = fit(items, _LIST_BYTES)
                if left_out := len(items) - len(held[name]):
                    held[f"other_{name}"] = left_out
        return {"you_hold": held} if held else {}

    async def lock(self, name: str, seconds: float) -> Lock:
        if held := await self._still_held(name):
            return held
        if name in self._wanted:
            raise Refusal("Another call of yours is waiting for this lock. Use its result.")
        self._wanted.add(name)
        try:
            async with self._new_block() as block:
                wanted = self._client.lock(name, ttl=self._ttl, wait=seconds)
                self.locks[name] = lock = await block.enter_async_context(wanted)
                self._keep(lock, block, _loss_of(name))
                return lock
        finally:
            self._wanted.remove(name)

    async def unlock(self, name: str) -> None:
        if not (lock := await self._still_held(name)):
            raise Refusal(f"You do not hold the lock {name!r}: you never took it, or it has ended.")
        await asyncio.shield(self._let_go(lock))

    async def _still_held(self, name: str) -> Lock | None:
        """An admin may have taken it since its last renewal, and the model has no fenced write."""
        if not (lock := self.locks.get(name)) or lock.is_lost:
            return None
        fences = [each.fence for each in await self._client.locks(name, limit=1)]
        if fences != [lock.fence] and lock in self._blocks:
            await asyncio.shield(asyncio.gather(self._let_go(lock), self._tell(_loss_of(name))))
        return self.locks.get(name)

    async def take(self, room: str, queue: str, seconds: float) -> Task | None:
        async with self._new_block() as block:
            # With a concurrency of 1, the SDK could take the task for done.
            work = self._client.work(room, queue, ttl=self._ttl, concurrency=2)
            tasks = await block.enter_async_context(work)
            try:
                async with asyncio.timeout(seconds):
                    task = await anext(tasks)
            except TimeoutError:
                return None
            self.tasks[room, task.seq] = task
            loss = f"You LOST task {task.seq} of {room!r}. Stop work on it: it may go to another."
            self._keep(task, block, loss)
            return task

    async def finish(self, task: Task, ending: Callable[[], Awaitable[None]]) -> None:
        if task in self._ending:
            raise Refusal("Another call of yours is finishing this task. Use its result.")
        self._ending.add(task)
        try:
            await ending()
        except Conflict as error:
            raise Refusal(f"Not finished: {error}. Stop working on it.") from None
        except Unavailable as error:
            raise Refusal(
                f"The task may or may not have been finished: {error}. You no longer hold it. "
                "If it was not, it returns to its queue, and take_task can get it again."
            ) from None
        except Exception:
            if not task.is_lost:  # The result was refused, and the model can try another.
                self._ending.discard(task)
            raise
        finally:
            if task in self._ending:
                await asyncio.shield(self._let_go(task))

    async def close(self) -> None:
        """Unfinished tasks go back to their queues."""
        await asyncio.gather(*map(self._let_go, list(self._blocks)))

    @contextlib.asynccontextmanager
    async def _new_block(self) -> AsyncIterator[contextlib.AsyncExitStack]:
        if len(self._blocks) + self._obtaining >= MAX_HELD:
            raise Refusal(
                f"You hold {MAX_HELD} locks and tasks, which is the limit. "
                "Call unlock or finish_task first."
            )
        self._obtaining += 1
        try:
            async with contextlib.AsyncExitStack() as block:
                yield block
        finally:
            self._obtaining -= 1

    def _keep(self, held: Lock | Task, block: contextlib.AsyncExitStack, loss: str) -> None:
        async def watch() -> None:
            await held.lost()
            if held in self._blocks and held not in self._ending:
                await asyncio.gather(self._let_go(held), self._tell(loss))

        self._blocks[held] = block.pop_all()
        self._watchers.add(watcher := asyncio.create_task(watch()))
        watcher.add_done_callback(self._watchers.discard)

    def _let_go(self, held: Lock | Task) -> Awaitable[None]:
        """It is forgotten at once, before the cluster has answered."""
        self.locks = {name: lock for name, lock in self.locks.items() if lock is not held}
        self.tasks = {key: task for key, task in self.tasks.items() if task is not held}
        self._ending.discard(held)
        return self._blocks.pop(held, contextlib.AsyncExitStack()).aclose()
