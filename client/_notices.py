"""Tells `on_error`. Whatever that does, the client goes on, and a missed notice is logged."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

from raftcast.core.errors import RaftcastError, ValidationError

log = logging.getLogger("raftcast.client")

OnError = Callable[[RaftcastError], object]  # What it returns is awaited, if it can be.

_MOST_RUNNING = 1000
_PATIENCE_SECONDS = 2.0


class Notices:
    """Each call of an async `on_error` is a task, so one that is stuck keeps no other waiting."""

    def __init__(self, on_error: OnError | None) -> None:
        if on_error is not None and not callable(on_error):
            raise ValidationError(f"on_error must be a function, not {type(on_error).__name__}")
        self._on_error = on_error
        self._running: dict[asyncio.Future[Any], RaftcastError] = {}

    def report(self, error: RaftcastError) -> asyncio.Future[Any] | None:
        """Return what to `wait` for, unless it has been heard already."""
        if self._on_error is None or len(self._running) >= _MOST_RUNNING:
            log.warning("%s: %s", error.code, error)
            return None
        try:
            result = self._on_error(error)
            if not inspect.isawaitable(result):
                return None
            hearing = asyncio.ensure_future(result)
        except (KeyboardInterrupt, SystemExit) as leaving:
            hearing = asyncio.ensure_future(_raise(leaving))  # Not from the middle of our work.
        except BaseException:
            log.exception("on_error raised, given %s: %s", error.code, error)
            return None
        self._running[hearing] = error
        hearing.add_done_callback(functools.partial(self._on_done, error))
        return hearing

    async def wait(self, *hearings: asyncio.Future[Any]) -> None:
        """Not for long, since `on_error` may itself be waiting for the caller."""
        if hearings := tuple(each for each in hearings if not each.done()):
            for late in (await asyncio.wait(hearings, timeout=_PATIENCE_SECONDS))[1]:
                error = self._running[late]
                log.warning("on_error has yet to return, given %s: %s", error.code, error)

    async def wait_for_all(self) -> None:
        """But for the caller's own, since `on_error` may close the client."""
        loop, own = asyncio.get_running_loop(), asyncio.current_task()
        await self.wait(*(e for e in self._running if e is not own and e.get_loop() is loop))

    def _on_done(self, error: RaftcastError, hearing: asyncio.Future[Any]) -> None:
        self._running.pop(hearing, None)
        if hearing.cancelled():
            log.warning("on_error was cancelled, given %s: %s", error.code, error)
        elif raised := hearing.exception():
            log.error("on_error raised, given %s: %s", error.code, error, exc_info=raised)


async def _raise(error: BaseException) -> None:
    raise error
