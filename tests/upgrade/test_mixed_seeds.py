"""The simulator's faults and load, on clusters that mix the last release with today's code."""

import pytest

from support.promises import check_promises
from support.seeds import seeds
from support.sim_run import run_seed

pytestmark = pytest.mark.long


@pytest.mark.parametrize("seed", seeds("0-39"))
def test_the_promises_hold_during_an_upgrade(seed):
    check_promises(run_seed(seed, is_mixed=True))
