"""Both faces under random faults, on three nodes (even seeds) and five (odd ones)."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.promises import check_promises
from support.seeds import seeds
from support.sim_run import run_seed


@pytest.mark.parametrize("seed", seeds("0-11"))
def test_the_promises_hold(seed):
    check_promises(run_seed(seed))


def test_a_seed_gives_the_same_run_in_another_process():
    script = (
        "from support.sim_run import run_seed;"
        "history = run_seed(2);"
        "print(history.writes, [(r.started, r.version) for r in history.reads],"
        " history.tables['n1']['messages'])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed in "12"
    }
    assert len(outputs) == 1
