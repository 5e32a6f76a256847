"""Printing, in which users' text stays text."""

import json
import re
import sys
from collections.abc import Sequence

# Controls, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The escapes are JSON's, so JSON text stays valid."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))
    sys.stdout.flush()


def complain(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (str(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        say("  ".join(cells).rstrip())
