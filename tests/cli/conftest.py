import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from raftcast.cli.main import main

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
def typed(variables, tmp_path, monkeypatch, capsys):
    """As `raftcast`, without the cost of a process. It is for commands that handle no signals."""
    monkeypatch.setenv("RAFTCAST_ENDPOINTS", variables["RAFTCAST_ENDPOINTS"])
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["raftcast", *map(str, arguments)])
        with ThreadPoolExecutor() as threads, pytest.raises(SystemExit) as ended:
            threads.submit(main).result()  # The test's own thread has an event loop already.
        printed = "".join(capsys.readouterr())
        assert (ended.value.code or 0) == code, printed
        return printed

    return run


@pytest.fixture
def start(variables, tmp_path):
    """Starts a command that goes on, away from any terminal that the tests have."""
    with contextlib.ExitStack() as stack:
        options = {"env": variables, "cwd": tmp_path, "start_new_session": True}
        yield lambda *arguments, **more: stack.enter_context(running(*arguments, **options | more))
