"""Writes each new content of a document to a file, and runs a command after it."""

import asyncio
import contextlib
import functools
import os
import signal
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

from raftcast.cli.output import say_stderr, warn
from raftcast.client import AsyncClient, Mirror, NotFound, Snapshot, Unavailable, ValidationError
from raftcast.core.errors import FatalError
from raftcast.core.names import quoted
from raftcast.core.replacing import holds, replacing
from raftcast.files.formats import Format
from raftcast.files.writing import write_values

_DEBOUNCE_SECONDS = 0.1  # Versions that follow within this make one change of the file.
_RETRY_SECONDS = 2.0

_warn_once = functools.lru_cache(8)(warn)


@dataclass(frozen=True)
class Hook:
    """The user's shell command. No key or value goes into its arguments or environment."""

    command: str
    seconds: float

    async def run(self, version: int) -> str | None:
        """Return an error message, or None if nothing failed."""
        process = await asyncio.create_subprocess_shell(
            self.command,
            stdin=subprocess.DEVNULL,
            env=os.environ | {"RAFTCAST_DOCUMENT_VERSION": str(version)},
            process_group=0,
        )
        try:
            async with asyncio.timeout(self.seconds):
                code = await process.wait()
        except TimeoutError:
            return f"the command was killed after {self.seconds:g} s"
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        return f"the command exited with {code}" if code else None


@dataclass
class FileMirror:
    document: tuple[str, str]
    prefix: str
    path: Path
    format: Format
    is_flat: bool
    hook: Hook | None
    _last_mode: int | None = None  # For a file that is deleted and comes back.

    async def run(self, client: AsyncClient, once: bool) -> None:
        """Follow the document until SIGTERM or, with `once`, write the file one time."""
        task = asyncio.create_task(self._write_once(client) if once else self._follow(client))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif once:
            raise FatalError("stopped before it had finished")

    async def _write_once(self, client: AsyncClient) -> None:
        async with contextlib.AsyncExitStack() as stack:
            snapshot = (await self._open(client, stack)).snapshot()
        self._write(snapshot)
        if failure := await self._run_hook_if_pending(snapshot.version):
            raise FatalError(failure)

    async def _follow(self, client: AsyncClient) -> None:
        async with contextlib.AsyncExitStack() as stack:
            while True:  # At boot, the cluster may come up after this.
                with contextlib.suppress(Unavailable):
                    mirror = await self._open(client, stack)
                    break
            updates = mirror.updates()
            # Only a failure of the first write is fatal: it points to a mistake in the command.
            version: int | None = (first := await anext(updates)).version
            if not self._write(first):
                say_stderr(f"{self.path} is current, at version {version}")
            while True:
                if version and (failure := await self._run_hook_if_pending(version)):
                    warn(failure)
                await anext(updates)
                version = await self._update(mirror)

    @property
    def _pending_marker(self) -> Path:
        """It exists from a change until the command succeeds, even across a restart."""
        target = self.path.resolve()
        return target.with_name(f".{target.name}.exec-due")

    async def _run_hook_if_pending(self, version: int) -> str | None:
        """Return an error message, or None if nothing failed."""
        if not self.hook or not self._pending_marker.exists():
            return None
        if not (failure := await self.hook.run(version)):
            self._pending_marker.unlink(missing_ok=True)
        return failure

    async def _open(self, client: AsyncClient, stack: contextlib.AsyncExitStack) -> Mirror:
        mirror, name = client.mirror(*self.document, prefix=self.prefix), "/".join(self.document)
        try:
            await stack.enter_async_context(mirror)
        except NotFound as error:
            raise error.__cause__ or error from None  # Drops the SDK's hint about missing_ok.
        if self.prefix and not mirror:
            raise NotFound(f"no key of {name} starts with {quoted(self.prefix)}")
        return mirror

    async def _update(self, mirror: Mirror) -> int | None:
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        while True:
            snapshot = mirror.snapshot()
            try:
                return self._write(snapshot)
            except ValidationError as error:
                _warn_once(f"{self.path} is left as it was, at version {snapshot.version}: {error}")
                return None
            except FatalError as error:
                _warn_once(f"{error}; it is left as it was, and tried again")
                await asyncio.sleep(_RETRY_SECONDS)

    def _write(self, snapshot: Snapshot) -> int | None:
        """Return the snapshot's version if the file changed."""
        content = write_values(snapshot.data, self.format, self.is_flat, _warn_once).encode()
        try:
            if self.path.exists():
                self._last_mode = stat.S_IMODE(self.path.stat().st_mode)
            if holds(self.path, content):
                return None
            with replacing(self.path, self._last_mode) as file:
                file.write(content)
                if self.hook:
                    self._pending_marker.touch()
        except OSError as error:
            raise FatalError(f"cannot replace {self.path}: {error.strerror}") from None
        say_stderr(f"wrote version {snapshot.version} to {self.path}")
        return snapshot.version
