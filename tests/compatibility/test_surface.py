"""What was released stays, and nothing is released by accident."""

import subprocess
import sys

import pytest

from support.surface import AREAS, recorded


@pytest.mark.parametrize("area", AREAS)
def test_every_recorded_fact_holds_and_every_fact_is_recorded(area):
    facts = set(area())
    assert sorted(recorded(area) - facts) == [], "this breaks programs written against a release"
    assert sorted(facts - recorded(area)) == [], "to promise these for good, run `make surface`"


def test_the_sdk_loads_no_server_library():
    program = "import sys, raftcast.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("raftcast.")}
    assert ours == {"client", "core", "protos"}
    libraries = {"aiohttp", "prometheus_client", "pysyncobj", "rich", "sqlite3", "typer", "uvloop"}
    assert not libraries & set(loaded)
