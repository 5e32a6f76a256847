"""What turns one version's content into another's: keys to set and delete, and a file."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from raftcast.cli.output import Style, as_json, say
from raftcast.cli.text_difference import count_lines, show_text_difference

if TYPE_CHECKING:
    from raftcast.client import Change, Snapshot


class File(NamedTuple):
    text: str
    format: str

    @staticmethod
    def of(version: "Change | Snapshot") -> "File | None":
        return None if version.file is None else File(version.file, version.file_format or "")

    def __str__(self) -> str:
        article = "an" if self.format == "env" else "a"
        return f"{article} {self.format} file of {count_lines(self.text)}"


class Content(NamedTuple):
    data: Mapping[str, Any]
    file: File | None = None

    @staticmethod
    def of(snapshot: "Snapshot") -> "Content":
        return Content(snapshot.data, File.of(snapshot))


def _is_same(one: Any, other: Any) -> bool:
    # As text, because in Python 1 == 1.0 == True.
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


class Difference:
    def __init__(self, before: Content, after: Content) -> None:
        self._before, self._after = before, after
        self._file_differs = before.file != after.file
        old, new = before.data, after.data
        self.deleted = sorted(old.keys() - new.keys())
        self.changed = {
            key: new[key]
            for key in sorted(new)
            if key not in old or not _is_same(old[key], new[key])
        }
        self._previous = {key: old[key] for key in (*self.changed, *self.deleted) if key in old}

    def __bool__(self) -> bool:
        return bool(self.changed or self.deleted or self._file_differs)

    def fields(self) -> dict[str, Any]:
        fields = {"changed": self.changed, "deleted": self.deleted, "previous": self._previous}
        files = {"file": self._after.file, "previous_file": self._before.file}
        return fields | {
            name: file and file._asdict() for name, file in files.items() if self._file_differs
        }

    def summary(self) -> str:
        altered = len(self._previous) - len(self.deleted)
        counts = {
            "added": len(self.changed) - altered,
            "changed": altered,
            "deleted": len(self.deleted),
        }
        parts = [f"{count:,} {what}" for what, count in counts.items() if count]
        if self._file_differs:
            parts.append("a new file" if self._after.file else "the file dropped")
        return ", ".join(parts)

    def show(self) -> None:
        """As text, unless one side has only keys, with which a text cannot be compared."""
        old, new = self._before.file, self._after.file
        if self._file_differs and all(s.file or not s.data for s in (self._before, self._after)):
            show_text_difference(old.text if old else "", new.text if new else "")
        else:
            self._show_keys()
        if (old and old.format) != (new and new.format):
            say(*[f"- ({old})"] * bool(old), style=Style.RED)
            say(*[f"+ ({new})"] * bool(new), style=Style.GREEN)

    def _show_keys(self) -> None:
        for key in sorted(self.changed.keys() | self.deleted):
            if key in self._previous:
                say(f"- {key} = {as_json(self._previous[key])}", style=Style.RED)
            if key in self.changed:
                say(f"+ {key} = {as_json(self.changed[key])}", style=Style.GREEN)
