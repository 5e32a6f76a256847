"""A worker that runs a command for each task. No part of a payload goes into its arguments."""

import asyncio
import codecs
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raftcast.cli.messages import body_of
from raftcast.cli.output import as_json, pass_to_stderr, say, say_stderr, warn
from raftcast.cli.running.child import CannotStart, describe_exit
from raftcast.cli.running.guarded import Guarded
from raftcast.cli.running.pipes import collecting, feeding
from raftcast.client import (
    AsyncClient,
    Conflict,
    LimitExceeded,
    Task,
    Tasks,
    Unavailable,
    ValidationError,
)
from raftcast.core import limits
from raftcast.core.values import parse_value

_REASON_CHARS = 900  # With the exit code, within what the SDK keeps of a reason.


class _Output:
    """What a command has written, within bounds."""

    def __init__(self, guarded: Guarded) -> None:
        self._guarded, self._decoder = guarded, codecs.getincrementaldecoder("utf-8")("replace")
        self._result, self.last_errors = bytearray(), ""

    @property
    def is_too_long(self) -> bool:
        return len(self._result) > limits.MAX_VALUE_BYTES

    def add_result(self, data: bytes) -> None:
        if not self.is_too_long:
            self._result += data
        if self.is_too_long:
            self._guarded.end()

    def add_errors(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.last_errors = (self.last_errors + text)[-_REASON_CHARS:]
        pass_to_stderr(text)

    def result(self, is_json: bool) -> Any:
        if self.is_too_long:
            raise LimitExceeded(f"the command's output is over {limits.MAX_VALUE_BYTES:,} bytes")
        text = self._result.decode(errors="replace")
        if not is_json:
            return {"text": text.removesuffix("\n")}
        return parse_value("the command's output", text) if text.strip() else None


@dataclass
class Worker:
    room: str
    queue: str
    command: Sequence[str]
    ttl: float
    retry_delay: float
    raw: bool
    json: bool
    has_started: bool = False

    async def run(self, client: AsyncClient, concurrency: int) -> None:
        loops = [client.work(self.room, self.queue, ttl=self.ttl) for _ in range(concurrency)]
        # A loop waits through any outage, so a wrong endpoint must show here.
        await client.list_tasks(self.room, self.queue, limit=1)
        self.has_started = True
        say_stderr(f"working on {self.queue} in {self.room}")
        try:
            async with asyncio.TaskGroup() as group:
                for tasks in loops:
                    group.create_task(self._take_each(tasks))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _take_each(self, tasks: Tasks) -> None:
        async with tasks:
            async for task in tasks:
                try:
                    await self._attempt(task)
                except (Conflict, Unavailable) as error:  # If it has not ended, it will come again.
                    self._say(task, "lost", str(error))
                except (asyncio.CancelledError, CannotStart, OSError):  # No fault of the task's.
                    await self._give_back(task)
                    raise

    async def _attempt(self, task: Task) -> None:
        output = _Output(guarded := Guarded(self.command, task, self.ttl))
        given = as_json(task.payload) if self.raw else body_of(task.payload)
        variables = {
            "RAFTCAST_ROOM": self.room,
            "RAFTCAST_QUEUE": self.queue,
            "RAFTCAST_TASK_SEQ": str(task.seq),
            "RAFTCAST_TASK_SENDER": task.sender,
            "RAFTCAST_TASK_ATTEMPT": str(task.attempt),
        }
        async with (
            feeding(given.removesuffix("\n").encode() + b"\n") as stdin,
            collecting(output.add_result) as stdout,
            collecting(output.add_errors) as stderr,
        ):
            code = await guarded.run(variables, stdin=stdin, stdout=stdout, stderr=stderr)
        if code == 0 or output.is_too_long:
            await self._finish(task, output)
        elif code is None:
            reason = "the claim was lost, so the command was ended"
            with contextlib.suppress(Conflict):  # A renewal may have come just too late.
                await task.retry(reason)
            self._say(task, "lost", reason)
        else:
            errors = output.last_errors.strip()
            reason = f"the command {describe_exit(code)}" + (f": {errors}" if errors else "")
            await task.retry(reason, delay=self.retry_delay)
            self._say(task, "failed", reason)

    async def _finish(self, task: Task, output: _Output) -> None:
        try:
            await task.done(output.result(self.raw))
        except (LimitExceeded, ValidationError) as error:  # Another run would do the same.
            await task.fail(str(error))
            self._say(task, "dead", str(error))
        else:
            self._say(task, "done")

    async def _give_back(self, task: Task) -> None:
        try:
            await task.give_back()
        except Conflict:  # It was being finished, or is lost.
            pass
        except Unavailable as error:
            warn(f"task {task.seq} goes back only when its claim runs out: {error}")
        else:
            self._say(task, "given back")

    def _say(self, task: Task, outcome: str, reason: str = "") -> None:
        fields = {"seq": task.seq, "attempt": task.attempt, "outcome": outcome, "reason": reason}
        line = f"{self.room} #{task.seq} attempt {task.attempt} {outcome}"
        say(as_json(fields) if self.json else f"{line}: {reason}" if reason else line)
