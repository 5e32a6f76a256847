import contextlib
import os

import pytest

from support.real import run_command, running


@pytest.fixture
def name(doc):
    return "/".join(doc)


@pytest.fixture
def variables(shared):
    return os.environ | {"RAFTCAST_ENDPOINTS": ",".join(shared.endpoints()), "NO_COLOR": ""}


@pytest.fixture
def raftcast(variables, tmp_path):
    def run(*arguments, code=0, **options):
        result = run_command(*arguments, env=variables, cwd=tmp_path, **options)
        assert result.returncode == code, result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture
def start(variables, tmp_path):
    """Starts a command that goes on, away from any terminal that the tests have."""
    with contextlib.ExitStack() as stack:
        options = {"env": variables, "cwd": tmp_path, "start_new_session": True}
        yield lambda *arguments, **more: stack.enter_context(running(*arguments, **options | more))
