"""Writes each new content of a document to a file, and runs a command after it."""

import asyncio
import contextlib
import functools
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from raftcast.cli.files.formats import Format
from raftcast.cli.files.replacing import replace_if_different
from raftcast.cli.files.writing import write_values
from raftcast.cli.output import complain, warn
from raftcast.client import AsyncClient, Mirror, NotFound, Snapshot, Unavailable, ValidationError
from raftcast.core.errors import FatalError

_SETTLE_SECONDS = 0.1  # Versions that follow within this make one change of the file.
_RETRY_SECONDS = 2.0

_warn_once = functools.lru_cache(1)(warn)


@dataclass(frozen=True)
class Hook:
    """The user's own command line. Nothing from the document is put into it, or beside it."""

    command: str
    seconds: float

    async def run(self, version: int) -> str | None:
        """Return what went wrong."""
        process = await asyncio.create_subprocess_shell(
            self.command,
            stdin=subprocess.DEVNULL,
            env=os.environ | {"RAFTCAST_DOCUMENT_VERSION": str(version)},
            process_group=0,
        )
        try:
            code = await asyncio.wait_for(process.wait(), self.seconds)
        except TimeoutError:
            return f"the command was killed after {self.seconds:g} s"
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        return f"the command exited with {code}" if code else None


@dataclass(frozen=True)
class FileMirror:
    document: tuple[str, str]
    prefix: str
    path: Path
    format: Format
    is_flat: bool
    hook: Hook | None

    async def run(self, client: AsyncClient, once: bool) -> None:
        """Until SIGTERM, unless `once`."""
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
        if self._write(snapshot) and self.hook and (fault := await self.hook.run(snapshot.version)):
            raise FatalError(fault)

    async def _follow(self, client: AsyncClient) -> None:
        async with contextlib.AsyncExitStack() as stack:
            while True:  # At boot, the cluster may come up after this.
                with contextlib.suppress(Unavailable):
                    mirror = await self._open(client, stack)
                    break
            is_first = True
            async for snapshot in mirror.updates():
                # A failure at once is a mistake to report. A later one must not end it.
                written = self._write(snapshot) if is_first else await self._update(mirror)
                if is_first and not written:
                    complain(f"{self.path} is current, at version {snapshot.version}")
                is_first = False
                if written and self.hook and (fault := await self.hook.run(written)):
                    warn(fault)

    async def _open(self, client: AsyncClient, stack: contextlib.AsyncExitStack) -> Mirror:
        try:
            mirror = client.mirror(*self.document, prefix=self.prefix)
            return await stack.enter_async_context(mirror)
        except NotFound:
            raise NotFound(f"nothing has been published to {'/'.join(self.document)}") from None

    async def _update(self, mirror: Mirror) -> int | None:
        await asyncio.sleep(_SETTLE_SECONDS)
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
        """Return its version if the file changed."""
        text = write_values(snapshot.data, self.format, self.is_flat, _warn_once)
        try:
            if not replace_if_different(self.path, text.encode()):
                return None
        except OSError as error:
            raise FatalError(f"cannot replace {self.path}: {error.strerror}") from None
        complain(f"wrote version {snapshot.version} to {self.path}")
        return snapshot.version
