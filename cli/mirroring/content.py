"""What a version's file holds: the text that was published, or else its keys in a format."""

from collections.abc import Callable
from dataclasses import dataclass

from raftcast.client import Snapshot, ValidationError
from raftcast.files.formats import RAW, Format
from raftcast.files.writing import write_values


@dataclass(frozen=True)
class Rendering:
    format: Format | None  # None: that of the document's own file.
    is_flat: bool
    is_exact: bool

    def render(self, snapshot: Snapshot, warn: Callable[[str], None]) -> bytes:
        """Raises ValidationError if this version cannot be written so."""
        if snapshot.file is None:
            if self.is_exact:
                warn("--exact has no file to give, so the keys are written")
        elif not (obstacle := self._obstacle(snapshot.file_format)):
            return snapshot.file.encode()
        elif not snapshot.data:  # That must not become an empty config.
            raise ValidationError(f"the document is a file without keys, and {obstacle}")
        elif self.is_exact or self.format == snapshot.file_format == Format.ENV:
            warn(f"the keys are written in place of the published file, since {obstacle}")
        if not self.format:
            raise ValidationError("the file's name does not tell its format: add --format")
        return write_values(snapshot.data, self.format, self.is_flat, warn).encode()

    def _obstacle(self, published: str | None) -> str | None:
        """Why a file of that format cannot be given as it is."""
        if self.is_flat:
            return "--flat needs keys"
        if self.format and published not in (RAW, self.format):
            return f"it is {published}, not {self.format}"
        # A shell may source it, and only what we write ourselves is sure to run nothing.
        if self.format == Format.ENV and not self.is_exact:
            return "a .env file is given as published only with --exact"
        return None
