"""The files that commands are given, by name or on standard input."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from raftcast.cli.difference import Content, File
from raftcast.cli.edits import FileEdit
from raftcast.cli.options import STANDARD_STREAM
from raftcast.cli.output import warn
from raftcast.core import limits
from raftcast.core.errors import ValidationError, naming
from raftcast.files.findings import Findings
from raftcast.files.formats import RAW, Format, NoKeysError, format_of


class InputFile:
    """Its readers are imported late, since they would slow the start of every command."""

    def __init__(self, path: Path, format_: Format | None = None) -> None:
        self._path, self._format = path, format_
        self.name = "standard input" if path == STANDARD_STREAM else str(path)

    @property
    def format(self) -> Format:
        if self._path == STANDARD_STREAM and not self._format:
            raise ValidationError("standard input needs --format")
        return self._format or format_of(self._path)

    def values(self, whole: Sequence[str] = ()) -> dict[str, Any]:
        from raftcast.files.reading import read_values

        with self._open() as file:
            try:
                return read_values(file, self.name, self.format, whole, warn)
            except NoKeysError as error:
                raise type(error)(f"{error}; --exact keeps such a file without keys") from None

    def tree(self) -> Any:
        from raftcast.files.reading import tree_in

        format_, text = self.format, self._text(limits.MAX_FILE_BYTES)
        with naming(self.name):
            tree = tree_in(text, format_, findings := Findings())
        for warning in findings.as_read:
            self._warn(warning)
        return tree

    def as_edit(
        self, document: str, is_raw: bool, if_version: int | None, allow_empty: bool
    ) -> FileEdit:
        """The node derives the keys. Doing so here too gives warnings, and errors with a name."""
        from raftcast.files.reading import values_in

        try:
            format_ = None if is_raw else self.format
        except ValidationError as error:
            raise ValidationError(f"{error}, or use --raw for any text") from None
        text, values, notice = self._text(limits.MAX_EXACT_FILE_BYTES), {}, None
        with naming(self.name):
            try:
                values = values_in(text, format_, warn=self._warn) if format_ else {}
            except NoKeysError as error:
                notice = f"{self.name}: it would be kept raw, without keys: {error}"
        is_empty = not (text.strip() if is_raw else values or notice)
        content = Content(values, File(text, str(format_ or RAW)))
        return FileEdit(
            document, self.name, content, if_version, is_empty and not allow_empty, notice
        )

    def _text(self, max_bytes: int) -> str:
        from raftcast.files.reading import read_text

        with self._open() as file, naming(self.name):
            return read_text(file, max_bytes)

    def _open(self) -> contextlib.AbstractContextManager[BinaryIO]:
        if self._path == STANDARD_STREAM:
            return contextlib.nullcontext(sys.stdin.buffer)
        return self._path.open("rb")

    def _warn(self, warning: str) -> None:
        warn(f"{self.name}: {warning}")
