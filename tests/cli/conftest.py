import os

import pytest

from support.real import run_command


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
