"""Keeps every document under a prefix in a file of its own.

It holds no content. The watch only says which version of each document is due, and that version is
then read, so memory is that of the largest document and a small record for each.
"""

import asyncio
import contextlib
import dataclasses
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from raftcast.cli.mirroring.content import Rendering
from raftcast.cli.mirroring.folder import Folder
from raftcast.cli.mirroring.job import MirrorJob, Options, warn_once
from raftcast.cli.mirroring.live_file import LiveFile
from raftcast.cli.output import say_stderr, warn
from raftcast.client import (
    AsyncClient,
    InternalError,
    LimitExceeded,
    NotFound,
    Snapshot,
    Unavailable,
    ValidationError,
    VersionPruned,
    WatchAll,
)
from raftcast.core.errors import FatalError
from raftcast.core.names import quoted
from raftcast.core.replacing import Candidate, sync_folder
from raftcast.files.formats import RAW, Format

_OPEN_FILES = 256  # Many systems allow a process 1,024.
_INSPECTED_FILES = 1000  # In one turn.
_RELOAD_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class _Document:
    project: str
    branch: str
    version: int  # The newest.
    file: LiveFile | None = None
    written: tuple[str, int] | None = None  # The epoch and the version that the file holds.
    fault: str = ""  # Why the file could not be written. It is tried again, and reported once.

    @property
    def name(self) -> str:
        return f"{self.project}/{self.branch}"


class _Staged(NamedTuple):
    document: _Document
    file: LiveFile
    position: tuple[str, int]
    candidate: Candidate | None  # None if the file is current.


class FolderMirror(MirrorJob):
    def __init__(
        self, client: AsyncClient, prefix: str, path: Path, rendering: Rendering, options: Options
    ) -> None:
        super().__init__(client, path, options)
        self._prefix, self._rendering, self._folder = prefix, rendering, Folder(path)
        self._documents: dict[tuple[str, str], _Document] = {}
        self._due: dict[_Document, int] = {}
        self._uninspected: list[_Document] = []
        self._is_loaded = False

    @property
    def _marker(self) -> Path:
        return self._folder.marker(self._prefix)

    def _has_existing(self) -> bool:
        return self._folder.has_files(self._prefix)

    async def _write_once(self) -> None:
        async with self._client.watch_all(self._prefix, snapshot=True) as changes:
            await self._load(changes)
        if not self._documents:
            raise NotFound(self._no_documents)
        self._folder.prepare()
        _, failed = await self._write_due()
        await self._run_command_if_due()
        if failed:
            raise FatalError(f"{failed} of {len(self._documents)} documents were not written")

    async def _follow(self) -> None:
        with self._reading(self._note_versions()) as reader:
            while not self._is_loaded:
                await self._next_turn(reader)
            self._folder.prepare()
            if not self._documents:
                warn(f"{self._no_documents} yet")
            is_thorough = True  # At the start, and after SIGHUP.
            while True:
                if is_thorough:
                    self._due = {each: each.version for each in self._documents.values()}
                written, failed = await self._write_due()
                if is_thorough and self._documents and not failed:
                    say_stderr(f"{self._path} is current, with {len(self._documents)} documents")
                if written or is_thorough:
                    await self._run_command_if_due()
                is_thorough = await self._next_turn(reader)
                self._inspect_some()

    @property
    def _no_documents(self) -> str:
        return f"no document that this token may read starts with {quoted(self._prefix)}"

    async def _note_versions(self) -> None:
        while True:
            try:
                async with self._client.watch_all(self._prefix, snapshot=True) as changes:
                    await self._load(changes)
                    # Nothing here waits, so the changes of one publish_many fall due together.
                    async for change in changes:
                        if change.removed:
                            self._forget((change.project, change.branch))
                        else:
                            self._note(change.project, change.branch, change.version)
                return
            except Unavailable as error:  # At boot, the cluster may come up after this.
                self._keeps_existing(error)
            except (VersionPruned, LimitExceeded, InternalError) as error:
                if not self._is_loaded and not isinstance(error, VersionPruned):
                    raise
                warn_once(f"loading every document again: {error}")
                await asyncio.sleep(_RELOAD_SECONDS)

    async def _load(self, changes: WatchAll) -> None:
        versions = {}
        while changes.is_loading:
            change = await anext(changes)
            versions[sys.intern(change.project), change.branch] = change.version
        for name in [name for name in self._documents if name not in versions]:
            self._forget(name)
        for name, version in versions.items():
            self._note(*name, version)
        self._is_loaded = True
        self._woken.set()

    def _note(self, project: str, branch: str, version: int) -> None:
        if not (document := self._documents.get((project, branch))):
            document = self._documents[project, branch] = _Document(project, branch, version)
        self._due[document] = document.version = version
        self._woken.set()

    def _forget(self, name: tuple[str, str]) -> None:
        if document := self._documents.pop(name, None):
            self._due.pop(document, None)
            document.written, document.fault = None, ""
            kept = f": {document.file.path} is kept" if document.file else ""
            warn(f"{document.name} was deleted{kept}")

    def _inspect_some(self) -> None:
        """Find the files that are missing, or could not be written."""
        self._uninspected = self._uninspected or list(self._documents.values())
        folders = set()
        for document in self._uninspected[-_INSPECTED_FILES:]:
            if document.fault:
                self._due.setdefault(document, document.version)
            elif document.file and document.written:
                folders.add(document.file.path.parent)
                if document.file.is_missing():  # The newest version may be one that was refused.
                    self._due.setdefault(document, document.written[1])
        del self._uninspected[-_INSPECTED_FILES:]
        for folder in folders:
            self._folder.inspect(folder)

    async def _write_due(self) -> tuple[int, int]:
        """Return how many files changed, and how many documents failed.

        All are read and checked before any is swapped in, so that they change nearly at once.
        """
        due, self._due = self._due, {}
        staged, folders, written, done = [], set(), 0, 0
        with contextlib.ExitStack() as stack:
            for document, version in due.items():
                try:
                    staged.append(await self._prepare(document, version, stack))
                except (ValidationError, NotFound) as error:
                    self._refuse(document, version, error)
                except (OSError, LimitExceeded, InternalError) as error:
                    self._retry_later(document, error)
            for document, file, position, candidate in staged:
                try:
                    if candidate:
                        self._swap(file, candidate)
                        folders.add(candidate.target.parent)
                        written += 1
                        say_stderr(f"wrote version {position[1]} to {file.path}")
                except (OSError, ValidationError) as error:
                    self._retry_later(document, error)
                    continue
                if document.file and document.file is not file:
                    warn(f"{document.name} has a new format: {document.file.path} is now stale")
                document.file, document.written, document.fault = file, position, ""
                done += 1
        for folder in folders:
            with contextlib.suppress(FileNotFoundError):
                sync_folder(folder)
        return written, len(due) - done

    def _refuse(self, document: _Document, version: int, error: Exception) -> None:
        warn_once(f"version {version} of {document.name} is not written: {error}")
        document.fault = ""
        if document.written and document.written[1] == version:
            document.written = None  # There is nothing good to put back.

    def _retry_later(self, document: _Document, error: Exception) -> None:
        fault = (isinstance(error, OSError) and error.strerror) or str(error)
        if fault != document.fault:
            warn(f"cannot write {document.name} to {self._path}: {fault}")
        document.fault = fault

    async def _prepare(
        self, document: _Document, version: int, stack: contextlib.ExitStack
    ) -> _Staged:
        snapshot = await self._get(document, version)
        format_ = snapshot.file_format or Format.JSON
        if self._rendering.format and format_ != RAW:
            format_ = self._rendering.format
        rendering = dataclasses.replace(
            self._rendering, format=self._rendering.format if format_ == RAW else Format(format_)
        )
        content = rendering.render(snapshot, lambda line: warn_once(f"{document.name}: {line}"))
        file = self._file_at(document, format_)
        self._folder.prepare(file.path.parent)
        position = sys.intern(snapshot.epoch), snapshot.version
        is_put_back = position == document.written and file.is_missing()  # It has passed before.
        with contextlib.ExitStack() as unless_accepted:
            if (candidate := self._stage(file, content, unless_accepted)) and not is_put_back:
                await self._check(candidate, content, document.name, snapshot.version)
            if candidate:
                stack.push(candidate)
                unless_accepted.pop_all()
        return _Staged(document, file, position, candidate)

    def _file_at(self, document: _Document, format_: str) -> LiveFile:
        path = self._folder.path_of(document.project, document.branch, format_)
        is_new = not document.file and not os.path.lexists(path)
        if is_new and (earlier := self._folder.existing_file(document.project, document.branch)):
            document.file = LiveFile(earlier, follows_links=False, stays_open=False)
        if document.file and document.file.path == path:
            return document.file
        file = LiveFile(path, follows_links=False, stays_open=len(self._documents) <= _OPEN_FILES)
        if document.file:  # Its new format must not show it to more readers.
            with contextlib.suppress(OSError, ValidationError):
                document.file.inspect()
            file.permissions = document.file.permissions
        return file

    async def _get(self, document: _Document, version: int | None) -> Snapshot:
        """The newest version stands in for one that is gone."""
        while True:
            try:
                found = await self._client.get(document.project, document.branch, version=version)
            except (VersionPruned, NotFound) as error:
                if version is None:
                    raise InternalError(str(error)) from None  # Pruned while it was being read.
                version = None
            except Unavailable:
                if self._options.once:
                    raise
            else:
                if found.removed or not found.version:
                    raise NotFound("the document is gone")
                return found
