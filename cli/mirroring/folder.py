"""Where `mirror --all` puts a document: FOLDER/PROJECT/BRANCH.FORMAT.

No two documents have one path, and no name is hidden, as the mirror's own files are.
"""

import contextlib
import hashlib
import os
import re
import stat
from pathlib import Path

from raftcast.core.errors import ValidationError
from raftcast.core.permissions import Permissions
from raftcast.core.replacing import remove_abandoned, sync_folder
from raftcast.files.formats import RAW, Format

_ESCAPED = re.compile(r"\A\.|[%/\\]")
_FORMATS = (*Format, RAW)
_SUFFIXES = tuple(f".{each}" for each in _FORMATS)
_MAX_NAME_BYTES = 240  # With a suffix, within the 255 of common file systems.
_DIGEST_CHARS = 32


def _escape(name: str) -> str:
    return _ESCAPED.sub(lambda match: f"%{ord(match[0]):02X}", name)


def _file_name(name: str) -> str:
    if len(encoded := _escape(name).encode()) <= _MAX_NAME_BYTES:
        return encoded.decode()
    start = encoded[: _MAX_NAME_BYTES - _DIGEST_CHARS - 2].decode(errors="ignore")
    return f"{start}%~{hashlib.sha256(encoded).hexdigest()[:_DIGEST_CHARS]}"  # No escape gives %~.


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        # A folder decides who may read its files too, so one that is deleted gets these back.
        self._permissions: dict[Path, Permissions] = {}

    def path_of(self, project: str, branch: str, format_: str) -> Path:
        """A raw file has no suffix, unless it could then be taken for another document's."""
        name = _file_name(branch)
        if format_ != RAW or name.endswith(_SUFFIXES):
            name += f".{format_}"
        return self._path / _file_name(project) / name

    def existing_file(self, project: str, branch: str) -> Path | None:
        """The document's file from an earlier run, in whatever format."""
        paths = (self.path_of(project, branch, each) for each in _FORMATS)
        return next(filter(os.path.isfile, paths), None)

    def marker(self, prefix: str) -> Path:
        """Mirrors of several prefixes may share a folder, each with a command of its own."""
        return self._path / f".{_file_name(prefix)}.exec-due"

    def has_files(self, prefix: str) -> bool:
        """Whether any document whose name starts so has a file here."""
        project, slash, branch = prefix.partition("/")
        start = _file_name(project) + slash + _escape(branch)
        return any(
            f"{path.parent.name}/{path.name}".startswith(start) and path.is_file()
            for path in self._path.glob("[!.]*/[!.]*")
        )

    def prepare(self, subfolder: Path | None = None) -> None:
        """Make the folder, and a project's within it, which must not be a link to elsewhere."""
        if not self._path.is_dir():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._make(self._path)
        self._note(self._path)
        if subfolder:
            if not os.path.lexists(subfolder):
                self._make(subfolder)
            if not stat.S_ISDIR(subfolder.lstat().st_mode):
                raise ValidationError(f"{subfolder} is not a folder, and no link is followed")
            self._note(subfolder)

    def inspect(self, subfolder: Path) -> None:
        """Note the permissions of a project's folder, and of the one that holds it."""
        with contextlib.suppress(OSError):
            self._note(self._path)
            if not subfolder.is_symlink():
                self._note(subfolder)

    def _note(self, folder: Path) -> None:
        if folder not in self._permissions:
            remove_abandoned(folder)
        self._permissions[folder] = Permissions.of(folder)

    def _make(self, folder: Path) -> None:
        permissions = self._permissions.get(folder)
        folder.mkdir(0o700 if permissions else 0o777, exist_ok=True)
        if permissions:
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                permissions.apply(descriptor)
            finally:
                os.close(descriptor)
        sync_folder(folder.parent)
