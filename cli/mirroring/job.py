"""What the two kinds of mirror share: signals, and a file's way from check to swap to command."""

import abc
import asyncio
import contextlib
import functools
import signal
import sys
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raftcast.cli.mirroring.hooks import Hook
from raftcast.cli.mirroring.live_file import LiveFile
from raftcast.cli.output import warn
from raftcast.client import AsyncClient, Unavailable, ValidationError
from raftcast.core.errors import FatalError
from raftcast.core.replacing import Candidate, holds

_DEBOUNCE_SECONDS = 0.1  # Versions that follow within this make one change.
_TICK_SECONDS = 1.0  # How soon a missing file is noticed, and a failed write tried again.

warn_once = functools.lru_cache(64)(warn)


class CheckFailed(ValidationError):
    """The user's check refused a version."""


@dataclass(frozen=True)
class Options:
    check: Hook | None
    command: Hook | None
    once: bool
    keep_existing: bool


class MirrorJob(abc.ABC):
    def __init__(self, client: AsyncClient, path: Path, options: Options) -> None:
        self._client, self._path, self._options = client, path, options
        self._woken = asyncio.Event()
        self._got_hangup = False

    async def run(self) -> None:
        """Follow until SIGTERM or, with `once`, write one time."""
        task = asyncio.create_task(self._write_or_keep() if self._options.once else self._follow())
        if sys.platform != "win32":
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._on_hangup)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif self._options.once:
            raise FatalError("stopped before it had finished")

    @abc.abstractmethod
    async def _write_once(self) -> None: ...

    @abc.abstractmethod
    async def _follow(self) -> None: ...

    @abc.abstractmethod
    def _has_existing(self) -> bool:
        """Whether an earlier run has left something for the service to read."""

    @property
    @abc.abstractmethod
    def _marker(self) -> Path:
        """It exists from a change until the command succeeds, even across a restart."""

    async def _write_or_keep(self) -> None:
        try:
            await self._write_once()
        except Unavailable as error:
            if not self._keeps_existing(error):
                raise

    def _keeps_existing(self, error: Unavailable) -> bool:
        if keeps := self._options.keep_existing and self._has_existing():
            warn_once(f"{self._path} is kept as it is, and may be out of date: {error}")
        return keeps

    def _on_hangup(self) -> None:
        warn_once.cache_clear()
        self._got_hangup = True
        self._woken.set()

    @contextlib.contextmanager
    def _reading(self, reader: Coroutine[Any, Any, None]) -> Iterator[asyncio.Task[None]]:
        """Read versions in the background, so that a slow command makes no slow consumer."""
        task = asyncio.create_task(reader)
        task.add_done_callback(lambda _: self._woken.set())
        try:
            yield task
        finally:
            task.cancel()

    async def _next_turn(self, reader: asyncio.Task[None]) -> bool:
        """Wait for news, or a tick at most. Return whether SIGHUP has come."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TICK_SECONDS):
                await self._woken.wait()
        if self._woken.is_set():
            await asyncio.sleep(_DEBOUNCE_SECONDS)
        if reader.done():
            reader.result()
        self._woken.clear()
        got_hangup, self._got_hangup = self._got_hangup, False
        return got_hangup

    def _stage(
        self, file: LiveFile, content: bytes, stack: contextlib.ExitStack
    ) -> Candidate | None:
        """Write the content beside the file, unless the file holds it already."""
        if file.inspect() and holds(file.target, content):
            return None
        candidate = stack.enter_context(Candidate(file.target, file.path.name))
        with candidate.writing(file.permissions) as opened:
            opened.write(content)
        return candidate

    async def _check(self, candidate: Candidate, content: bytes, name: str, version: int) -> None:
        if not (check := self._options.check):
            return
        failure = await check.run(
            RAFTCAST_FILE=str(candidate.path),
            RAFTCAST_DOCUMENT=name,
            RAFTCAST_DOCUMENT_VERSION=str(version),
        )
        if failure or not holds(candidate.path, content):
            raise CheckFailed(failure or "the check changed the file that it was given")

    def _swap(self, file: LiveFile, candidate: Candidate) -> None:
        if self._options.command:
            self._marker.touch()
        candidate.swap()
        file.inspect()
        if candidate.refused:
            warn_once(f"{file.path} could not keep its {', '.join(candidate.refused)}")

    async def _run_command_if_due(self, **variables: str) -> None:
        if not self._options.command or not self._marker.exists():
            return
        if not (failure := await self._options.command.run(**variables)):
            self._marker.unlink(missing_ok=True)
        elif self._options.once:
            raise FatalError(failure)
        else:
            warn(failure)
