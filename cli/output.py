"""Printing that escapes control characters, so that users' text cannot drive the terminal."""

import contextlib
import enum
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from rich.cells import cell_len

# Controls, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Style(enum.IntEnum):
    BOLD = 1
    RED = 31
    GREEN = 32


def printable(text: str) -> str:
    """Escape unsafe characters as JSON does, so that JSON text stays valid."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def iso_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def short_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}Z"


def say(*lines: str, style: Style | None = None) -> None:
    """Print lines to standard output. The style applies only on a terminal."""
    _print(map(printable, lines), style)


def say_text(*lines: str, style: Style | None = None) -> None:
    """As `say`, for lines of a file, which keep their tabs."""
    _print(("\t".join(map(printable, line.split("\t"))) for line in lines), style)


def _print(lines: Iterable[str], style: Style | None) -> None:
    is_styled = style and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        print(f"\x1b[{style}m{line}\x1b[0m" if is_styled else line)
    sys.stdout.flush()


def say_file(text: str) -> None:
    """Print a file's content unchanged, as UTF-8. Only on a terminal is it escaped."""
    if sys.stdout.isatty():
        say_text(*text.replace("\r\n", "\n").removesuffix("\n").split("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def say_stderr(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def pass_to_stderr(text: str) -> None:
    """Print a piece of another program's output, which keeps its lines and tabs."""
    sys.stderr.write(_UNSAFE.sub(lambda m: m[0] if m[0] in "\n\t" else printable(m[0]), text))
    sys.stderr.flush()


def warn(line: str) -> None:
    say_stderr(f"warning: {line}")


class _Warner(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextlib.contextmanager
def sdk_warnings() -> Iterator[None]:
    """Print what the SDK logs as the command's own warnings."""
    (log := logging.getLogger("raftcast.client")).addHandler(handler := _Warner())
    try:
        yield
    finally:
        log.removeHandler(handler)


def say_table(rows: Sequence[Sequence[object]], *, has_heading: bool = True) -> None:
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for number, row in enumerate(texts):
        cells = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        say("  ".join(cells).rstrip(), style=Style.BOLD if has_heading and not number else None)
