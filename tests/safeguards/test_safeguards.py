"""Takes each safeguard out of a copy of the source, and requires its test to fail."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.real import CHECKOUT

SAFEGUARDS = tomllib.loads(Path(__file__).with_name("safeguards.toml").read_text())


def run_on_a_copy(folder, tests, edit=None):
    for marker in CHECKOUT.glob("*/__init__.py"):
        shutil.copytree(marker.parent, folder / "raftcast" / marker.parent.name)
    if edit:
        path = folder / "raftcast" / edit["file"]
        path.write_text(path.read_text().replace(edit["replace"], edit["with"]))
    options = "--exitfirst", "--tb=line", "--show-capture=no", f"--basetemp={folder / 'tmp'}"
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-m", "", *options, *tests],
        cwd=CHECKOUT / "tests",
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )


def test_every_edit_still_finds_its_place_and_its_test():
    for name, edit in SAFEGUARDS.items():
        assert (CHECKOUT / edit["file"]).read_text().count(edit["replace"]) == 1, name
        file, _, test = edit["test"].partition("::")
        assert f"def {test}(" in (CHECKOUT / "tests" / file).read_text(), name


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_with_all_of_them_those_tests_pass(tmp_path):
    run = run_on_a_copy(tmp_path, sorted({edit["test"] for edit in SAFEGUARDS.values()}))
    assert run.returncode == pytest.ExitCode.OK, run.stdout


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", SAFEGUARDS)
def test_without_it_a_test_fails(tmp_path, name):
    run = run_on_a_copy(tmp_path, [SAFEGUARDS[name]["test"]], SAFEGUARDS[name])
    assert run.returncode == pytest.ExitCode.TESTS_FAILED, run.stdout
    assert not re.search(r"(Name|Syntax|Indentation|Import)Error", run.stdout), "a faulty edit"
