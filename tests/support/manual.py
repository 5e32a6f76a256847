"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from raftcast.cli.layout import DEFAULT_BASE_PORT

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
        if self.page == "docs/javascript.md":
            return "test-javascript"
        if "docker compose" in self.code:
            return "test-compose"
        if self.page == "docs/runbook.md":
            return "test-operations"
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


def on_ports_of(nodes, code):
    shift = nodes[0].grpc.port - 1 - DEFAULT_BASE_PORT
    code = re.sub(r"\bnode\d(?=:74)", "127.0.0.1", code)
    return re.sub(r"(?<=:)74\d\d\b", lambda port: str(int(port[0]) + shift), code)
