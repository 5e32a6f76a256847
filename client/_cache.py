"""Keeps a mirror's cache current, off the event loop and at a bounded cost."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from raftcast.client._cache_file import Cached, CacheFile
from raftcast.client._link import Link
from raftcast.core.errors import ValidationError

_PAUSE_SECONDS = 0.25  # After a write. The versions that come meanwhile make one more.
_PAUSE_FACTOR = 4  # So that a large document is being written a fifth of the time at most.
_RETRY_SECONDS = 5.0


def cache_path(path: object) -> Path:
    """Absolute, since a service may change its folder after it has started."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise ValidationError(f"cache must be a path, not {type(text).__name__}")
    if not Path(text).name or "\0" in text:
        raise ValidationError(f"cache must name a file, which {text!r} does not")
    return Path(text).absolute()


class Cache:
    """A fault is reported, never raised: the mirror works without its cache."""

    def __init__(self, file: CacheFile, link: Link, content: Callable[[], Cached]) -> None:
        self._file, self._link, self._content = file, link, content
        self._is_due = False
        self._closing, self._tried = asyncio.Event(), asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._fault = ""  # Of the last write. It is reported once.

    async def read(self) -> Cached | None:
        try:
            return await asyncio.to_thread(self._file.read)
        except (OSError, ValidationError) as error:
            self._report(f"is ignored, and will be replaced: {_cause(error)}")
            return None

    def note_change(self) -> None:
        self._is_due = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_while_due(), name="raftcast cache")
            self._link.finishing.add(self._writer)
            self._writer.add_done_callback(self._link.finishing.discard)

    def close(self) -> None:
        """Write what is due without a pause."""
        self._closing.set()

    async def wait_for_first_write(self, seconds: float) -> None:
        if self._writer:
            await _wait(self._tried, seconds)

    async def wait_closed(self, seconds: float) -> None:
        if self._writer:
            await asyncio.wait([self._writer], timeout=seconds)

    async def _write_while_due(self) -> None:
        while self._is_due:
            self._is_due, is_last, started = False, self._closing.is_set(), time.monotonic()
            try:
                await self._write(self._content())
            except (OSError, ValidationError) as error:
                if self._fault != (fault := _cause(error)):
                    self._report(f"cannot be written: {fault}")
                self._fault, self._is_due, pause = fault, not is_last, _RETRY_SECONDS
            else:
                self._fault = ""
                pause = max(_PAUSE_SECONDS, _PAUSE_FACTOR * (time.monotonic() - started))
            self._tried.set()
            await _wait(self._closing, pause)

    async def _write(self, cached: Cached) -> None:
        try:
            writing = asyncio.get_running_loop().run_in_executor(None, self._file.write, cached)
        except RuntimeError:  # The interpreter is exiting, and gives no more work to threads.
            self._file.write(cached)
        else:
            await writing

    def _report(self, problem: str) -> None:
        self._link.report(ValidationError(f"the cache {self._file.path} {problem}"))


def _cause(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
