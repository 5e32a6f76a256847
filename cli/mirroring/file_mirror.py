"""Keeps one document in one file."""

import contextlib
from pathlib import Path

from raftcast.cli.mirroring.content import Rendering
from raftcast.cli.mirroring.job import CheckFailed, MirrorJob, Options, warn_once
from raftcast.cli.mirroring.live_file import LiveFile
from raftcast.cli.output import say_stderr
from raftcast.client import (
    AsyncClient,
    Mirror,
    NotFound,
    Snapshot,
    Unavailable,
    ValidationError,
    VersionPruned,
)
from raftcast.core import limits
from raftcast.core.errors import FatalError
from raftcast.core.names import quoted
from raftcast.core.replacing import remove_abandoned, sync_folder


class FileMirror(MirrorJob):
    def __init__(
        self,
        client: AsyncClient,
        document: tuple[str, str],
        prefix: str,
        path: Path,
        rendering: Rendering,
        options: Options,
    ) -> None:
        super().__init__(client, path, options)
        self._document, self._prefix, self._rendering = document, prefix, rendering
        self._file = LiveFile(path, follows_links=True, stays_open=True)
        # What a missing file gets back: the newest version may be one that was refused.
        self._good_content: bytes | None = None
        self._good_version = 0  # 0 for what an earlier run left.
        remove_abandoned(self._file.target.parent)

    @property
    def _marker(self) -> Path:
        target = self._file.target
        return target.with_name(f".{target.name}.exec-due")

    def _has_existing(self) -> bool:
        return self._path.is_file()

    async def _write_once(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            snapshot = (await self._open(stack)).snapshot()
        try:
            await self._write(snapshot)
        except CheckFailed as error:
            raise FatalError(self._refusal(snapshot, error)) from None
        await self._run_command()

    async def _follow(self) -> None:
        with contextlib.suppress(OSError):
            if self._file.inspect() and self._path.stat().st_size <= limits.MAX_DOCUMENT_BYTES:
                self._good_content = self._file.target.read_bytes()
        async with contextlib.AsyncExitStack() as stack:
            mirror = await self._open_when_available(stack)
            reader = stack.enter_context(self._reading(self._note_versions(mirror)))
            # Only a failure of the first write is fatal: it points to a mistake in the command.
            try:
                await self._write(first := mirror.snapshot(), says_current=True)
            except CheckFailed as error:
                warn_once(self._refusal(first, error))
            await self._run_command()
            tried, must_retry, was_put_back = (first.epoch, first.version), False, False
            while True:
                got_hangup = await self._next_turn(reader)
                has_changed = False
                if got_hangup or must_retry or tried != (mirror.epoch, mirror.version):
                    tried = mirror.epoch, mirror.version
                    has_changed, must_retry = await self._update(mirror.snapshot(), got_hangup)
                # A file that is put back shares its reload with any versions that are on their way.
                must_reload = has_changed or got_hangup or (was_put_back and not mirror.is_stale)
                was_put_back = (self._put_back() or was_put_back) and not must_reload
                if must_reload:
                    await self._run_command()

    async def _note_versions(self, mirror: Mirror) -> None:
        async for _ in mirror.updates():
            self._woken.set()

    async def _open_when_available(self, stack: contextlib.AsyncExitStack) -> Mirror:
        while True:  # At boot, the cluster may come up after this.
            try:
                return await self._open(stack)
            except Unavailable as error:
                if self._options.keep_existing:
                    self._put_back()
                self._keeps_existing(error)

    async def _open(self, stack: contextlib.AsyncExitStack) -> Mirror:
        mirror = self._client.mirror(*self._document, prefix=self._prefix)
        try:
            await stack.enter_async_context(mirror)
        except NotFound as error:
            raise error.__cause__ or error from None  # Drops the SDK's hint about missing_ok.
        if self._prefix and not mirror:
            name = "/".join(self._document)
            raise NotFound(f"no key of {name} starts with {quoted(self._prefix)}")
        return mirror

    async def _update(self, snapshot: Snapshot, says_current: bool) -> tuple[bool, bool]:
        """Return whether the file changed, and whether to try this version again."""
        try:
            return await self._write(snapshot, says_current), False
        except ValidationError as error:
            warn_once(self._refusal(snapshot, error))
            return False, False
        except (FatalError, Unavailable, VersionPruned, NotFound) as error:
            warn_once(f"{error}; {self._path} is left as it was, and tried again")
            return False, True

    def _refusal(self, snapshot: Snapshot, error: ValidationError) -> str:
        return f"{self._path} is left as it was, without version {snapshot.version}: {error}"

    async def _write(self, snapshot: Snapshot, says_current: bool = False) -> bool:
        """Return whether the file changed."""
        if self._prefix and not snapshot.data:  # A prefix hides the document's file.
            whole = await self._client.get(*self._document, version=snapshot.version)
            if whole.file is not None and not whole.data:
                raise ValidationError(
                    "the document is a file without keys, and --prefix needs keys"
                )
        content, version = self._rendering.render(snapshot, warn_once), snapshot.version
        try:
            with contextlib.ExitStack() as stack:
                if candidate := self._stage(self._file, content, stack):
                    await self._check(candidate, content, "/".join(self._document), version)
                    self._swap(self._file, candidate)
                    sync_folder(candidate.target.parent)
        except OSError as error:
            raise FatalError(f"cannot replace {self._path}: {error.strerror}") from None
        self._good_content, self._good_version = content, version
        if candidate:
            say_stderr(f"wrote version {version} to {self._path}")
        elif says_current:
            say_stderr(f"{self._path} is current, at version {version}")
        return bool(candidate)

    def _put_back(self) -> bool:
        """Return whether it did. The content was live before, so it is not checked again."""
        if not self._file.is_missing() or self._good_content is None:
            return False
        try:
            with contextlib.ExitStack() as stack:
                if not (candidate := self._stage(self._file, self._good_content, stack)):
                    return False
                self._swap(self._file, candidate)
                sync_folder(candidate.target.parent)
        except (OSError, ValidationError) as error:
            warn_once(f"cannot put {self._path} back, and will try again: {error}")
            return False
        say_stderr(f"{self._path} was missing, and has been put back")
        return True

    async def _run_command(self) -> None:
        await self._run_command_if_due(RAFTCAST_DOCUMENT_VERSION=str(self._good_version))
