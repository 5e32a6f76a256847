"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from support.real import CHECKOUT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in CHECKOUT.glob("docs/*.md"))]
_PART = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```$|^#+ (?P<heading>[^\n]+)", re.M | re.S
)


class Example(NamedTuple):
    page: str
    heading: str
    language: str
    code: str

    @property
    def target(self):
        """The make target that runs it."""
        if self.language == "text":
            return None
        if "docker compose" in self.code:
            return "test-compose"
        return "test-release" if self.code.startswith("make run") else "test-docs"


def headings(page):
    return [m["heading"] for m in _PART.finditer((CHECKOUT / page).read_text()) if m["heading"]]


def examples(target):
    found = []
    for page in PAGES:
        heading = ""
        for part in _PART.finditer((CHECKOUT / page).read_text()):
            heading = part["heading"] or heading
            if part["code"]:
                found.append(Example(page, heading, part["language"], part["code"]))
    return [example for example in found if example.target == target]
