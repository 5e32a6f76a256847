"""What a reader finds in a file besides its values."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from raftcast.files.formats import NoKeysError

INVISIBLE = {"\t": "a tab", "\xa0": "a no-break space", "\ufeff": "a byte order mark"}
_MOST_NAMED = 6


@dataclass
class _Warning:
    text: str
    count: int = 0
    others: list[str] = field(default_factory=list)


class Warnings:
    """One warning for each kind, which names the first few places and counts the rest."""

    def __init__(self) -> None:
        self._by_kind: dict[str, _Warning] = {}

    def add(self, kind: str, place: str, text: str) -> None:
        warning = self._by_kind.setdefault(kind, _Warning(text))
        if 0 < warning.count < _MOST_NAMED:
            warning.others.append(place)
        warning.count += 1

    def __or__(self, other: "Warnings") -> "Warnings":
        """Of a kind that both have, the other's."""
        both = Warnings()
        both._by_kind = self._by_kind | other._by_kind
        return both

    def __iter__(self) -> Iterator[str]:
        for each in self._by_kind.values():
            more = f" and {each.count - _MOST_NAMED:,} more" if each.count > _MOST_NAMED else ""
            yield each.text + (f" (also {', '.join(each.others)}{more})" if each.others else "")


@dataclass
class Findings:
    # Where the keys may not be what the file's author meant.
    as_read: Warnings = field(default_factory=Warnings)
    # Where a file that is written from the keys would mean something else than this one.
    as_rewritten: Warnings = field(default_factory=Warnings)
    # Raised only once the whole file is read, so that a later syntax error is not missed.
    no_keys: NoKeysError | None = None

    def has_no_keys(self, error: NoKeysError) -> None:
        self.no_keys = self.no_keys or error

    def clear(self) -> None:
        self.as_read, self.as_rewritten, self.no_keys = Warnings(), Warnings(), None


def invisible_character_hint(text: str, error_line: int, suspects: Collection[str]) -> str:
    """Also checks the previous line, since the parser may report the error one line late."""
    lines = text.split("\n")
    for number in range(min(error_line, len(lines)), max(error_line - 2, 0), -1):
        for character in suspects:
            if character in lines[number - 1]:
                return f"; line {number} has {INVISIBLE[character]}"
    return ""
