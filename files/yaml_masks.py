"""Valid YAML 1.2 that libyaml refuses, respelled so that it parses, line for line.

Only a parser can tell whether such a spot is syntax or lies inside a scalar. So each is replaced by
a mask that is harmless as syntax, and that is turned back wherever it shows up in a scalar.
"""

import hashlib
import json
import re

from raftcast.core.errors import ValidationError
from raftcast.files.formats import NoKeysError

_SPOTS = re.compile(
    r"(?P<directive>^%)(?=(?!TAG)\w.*+\n(?:(?:[%#].*+)?\n){0,20}---\s)"
    r"|(?P<end>^\.\.\.(?=\s)(?!\s*%))"  # The next document need not begin with ---.
    r"|(?P<bom>^\ufeff(?=---|#))"
    r"|(?<![^\s\[{,])[&*](?P<anchor>[^\s,\[\]{}\"'\\]*[^\s,\[\]{}\"'\\:])"
    r"|(?<!\S)\|[-+]?\n++ ++(?P<first_tab>\t)"
    r"|^ *+(?P<blank>\t[ \t]*+)(?=#|$)"
    r"|^ *+-?(?<=[ -]) *+(?P<gap>\t[ \t]*+)(?![-?] |[&*]|.*:(?:\s|$))"
    r"|(?:[\[{,]\s*+|: ++)(?P<indicator>[:?])(?=[^\s,\[\]{}])"  # As in [::1].
    r"|\\\\|(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?P<control>[\x7f-\x84\x86-\x9f])",
    re.MULTILINE,
)
_PLAIN_ANCHOR = re.compile(r"[A-Za-z0-9_-]+")
# What a mask needs around it to be a comment or an unused anchor.
_FORMS = {"directive": "#{}", "blank": "#{}", "gap": " &{} "}
_MOST_SPOTS = 100_000


class Masks:
    def __init__(self, text: str) -> None:
        self._stem = "m" + hashlib.sha256(text.encode()).hexdigest()[:12]  # It is not in the text.
        self._numbers: dict[tuple[str, str], int] = {}
        self.text = _SPOTS.sub(self._mask, text, _MOST_SPOTS)
        self._spots = list(self._numbers)

    def _mask(self, match: re.Match[str]) -> str:
        kind = match.lastgroup
        if not kind or (kind == "anchor" and _PLAIN_ANCHOR.fullmatch(match[kind])):
            return match[0]
        if kind in ("end", "bom"):
            return "---" if kind == "end" else ""
        number = self._numbers.setdefault((kind, match[kind]), len(self._numbers))
        before = match[0].removesuffix(match[kind])
        return before + _FORMS.get(kind, "{}").format(f"{self._stem}{number}m")

    def restore(self, text: str, style: str | None) -> str:
        """A scalar's own text. Raises NoKeysError if a mask has changed how its lines fold."""
        first, *rest = text.split(self._stem)
        parts = [first]
        for part in rest:
            number, _, after = part.partition("m")
            kind, original = self._spots[int(number)]
            if kind in ("blank", "gap") and style != "|":
                raise NoKeysError("readers disagree about the tab that begins a line of this text")
            if kind == "control" and style not in ("'", '"'):
                raise ValidationError("control characters are not allowed")
            opening, _, closing = _FORMS.get(kind, "{}").partition("{}")
            parts[-1] = parts[-1].removesuffix(opening)
            is_escape = kind == "pair" and style == '"'
            parts += json.loads(f'"{original}"') if is_escape else original, after[len(closing) :]
        return "".join(parts)
