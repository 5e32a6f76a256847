"""The manual's links lead somewhere, and its reference leaves nothing out."""

import os
import re

import pytest

from support import surface
from support.manual import PAGES, headings
from support.real import CHECKOUT


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", (CHECKOUT / page).read_text()):
        name, _, fragment = link.partition("#")
        target = os.path.normpath(os.path.join(page, "..", name)) if name else page
        assert (CHECKOUT / target).exists(), link
        assert not fragment or fragment in map(anchor, headings(target)), link


def test_the_readme_lists_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page}) |" not in readme] == []


def test_the_reference_has_every_command_flag_error_and_metric():
    facts = "\n".join([*surface.commands(), *surface.sdk(), *surface.metrics()])
    names = set(re.findall(r"(?<=^raftcast )[a-z-]+|--[a-z-]+|ERR_\w+|raftcast_\w+", facts, re.M))
    names -= {"requires"}
    assert len(names) > 100
    reference = (CHECKOUT / "docs/reference.md").read_text()
    assert {name for name in names if not re.search(rf"{name}(?![\w-])", reference)} == set()
