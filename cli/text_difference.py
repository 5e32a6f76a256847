"""Two files as a unified diff, at a bounded cost."""

import difflib
import re
from collections.abc import Iterator

from raftcast.cli.output import Style, say, say_text

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_STEPS = 500_000  # About 0.2 s, and enough for a thousand changed lines.
_STYLES = {"-": Style.RED, "+": Style.GREEN, "@": Style.BOLD}


def count_lines(text: str) -> str:
    count = len(_LINE.findall(text))
    return f"{count:,} line{'' if count == 1 else 's'}"


def show_text_difference(old: str, new: str, indent: str = "", most: int | None = None) -> None:
    lines = list(unified_diff(old, new))
    for line in lines[:most]:
        say_text(indent + line, style=_STYLES.get(line[0]))
    if most is not None and len(lines) > most:
        say(f"{indent}and {len(lines) - most:,} more lines, which `raftcast diff` shows")


def unified_diff(old: str, new: str) -> Iterator[str]:
    """Carriage returns are left in only where they could be the difference."""
    if all(text.count("\n") == text.count("\r\n") for text in (old, new)):
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    before, after = _LINE.findall(old), _LINE.findall(new)
    for hunk in _Matcher(before, after).get_grouped_opcodes():
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from _marked(" " if kind == "equal" else "-", before[old_start:old_end])
            if kind != "equal":
                yield from _marked("+", after[new_start:new_end])


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.removesuffix("\n").replace("\ufeff", "\\ufeff")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


class _Matcher(difflib.SequenceMatcher[str]):
    """difflib's own search can take cubic time, so only its grouping into hunks is used."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new = self._old, self._new
        head = _same_count(old, new)
        tail = _same_count(old[head:][::-1], new[head:][::-1])
        old_end, new_end = len(old) - tail, len(new) - tail
        middle = _common_runs(old[head:old_end], new[head:new_end])
        runs = [(head + x, head + y, size) for x, y, size in middle]
        runs = [(0, 0, head), *runs, (old_end, new_end, tail), (len(old), len(new), 0)]
        return [difflib.Match(*run) for run in runs]


def _same_count(old: list[str], new: list[str]) -> int:
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


_Path = tuple[tuple[int, int, int], "_Path"] | None  # The latest run, and those before it.


def _common_runs(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    """Myers's O(ND) algorithm. It finds none if it runs out of steps, so that all is replaced."""
    furthest: dict[int, tuple[int, _Path]] = {1: (0, None)}  # By diagonal: x - y.
    steps = edits = 0
    while steps < _MAX_STEPS and old and new:
        for diagonal in range(-edits, edits + 1, 2):
            above, left = furthest.get(diagonal + 1, (-1, None)), furthest.get(diagonal - 1)
            start, path = (left[0] + 1, left[1]) if left and left[0] >= above[0] else above
            x = start
            while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                x += 1
            if x > start:
                path = (start, start - diagonal, x - start), path
            if x >= len(old) and x - diagonal >= len(new):
                runs = []
                while path:
                    run, path = path
                    runs.append(run)
                return runs[::-1]
            furthest[diagonal] = x, path
            if (steps := steps + 1 + x - start) >= _MAX_STEPS:
                break
        edits += 1
    return []
