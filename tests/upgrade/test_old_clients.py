"""The last release's own tests, with its SDK and its commands, against today's nodes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import release

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

SUITES = [
    "compatibility/test_frames.py",
    "processes/test_access.py",
    "processes/test_blocking.py",
    "processes/test_broker.py",
    "processes/test_commands.py",
    "processes/test_config_files.py",
    "processes/test_grpc_and_http.py",
    "processes/test_rest.py",
    "processes/test_room_sdk.py",
    "processes/test_sdk.py",
    "processes/test_websocket.py",
]


@pytest.mark.parametrize("suite", SUITES)
def test_a_released_suite_passes(tmp_path, suite):
    shutil.copy(Path(__file__).with_name("todays_nodes.py"), tmp_path)
    options = "-p", "todays_nodes", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tmp'}"
    # It wants openapi.json to be the very same. compatibility/surface holds what must stay in that.
    unwanted = ["test_the_description_is_valid_is_served_and_has_every_route"]
    # This edits a node's database by hand, which is now damage. Today's copy of it accepts that.
    unwanted += ["test_12_a_storage_error_in_the_backlog"]
    options += "-k", f"not ({' or '.join(unwanted)})"
    run = subprocess.run(
        [release.python(), "-P", "-m", "pytest", *options, "--tb=short", f"tests/{suite}"],
        cwd=release.source(),
        env=os.environ | {"PYTHONPATH": str(tmp_path), "TODAYS_PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert run.returncode == pytest.ExitCode.OK, run.stdout[-20_000:] + run.stderr
