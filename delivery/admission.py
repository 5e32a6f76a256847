"""Pushes back on overload: a token's frames wait unread while it has enough on its way to the log.

A longer queue would commit no more, and would only delay every answer. What has been admitted is
finished. A load is a count of requests, in which a kibibyte, or a few keys, count as one more.
"""

from collections import OrderedDict
from functools import partial

from raftcast.core import limits
from raftcast.delivery.accounts import Account
from raftcast.delivery.budget import Budget, Job

_TOKEN_LOAD = 4 * limits.MAX_FRAME_REQUESTS  # Enough to keep the log busy.
_NODE_LOAD = 8 * _TOKEN_LOAD  # Beyond this, each token has one frame at a time.
_ROWS_PER_REQUEST = 10


def load_of(size: int, requests: int = 0, rows: int = 0) -> int:
    # Many rows are applied in the background, and need not hold up the token's other clients.
    return size // limits.KIB + requests + min(rows // _ROWS_PER_REQUEST, _TOKEN_LOAD // 8)


class Admission:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._load = budget, 0

    def admit(self, account: Account, job: Job, is_light: bool) -> None:
        """A light frame passes those that are held back, though not for ever."""
        is_light = is_light and account.load < 2 * _TOKEN_LOAD and account.passed < _TOKEN_LOAD
        if is_light or (not account.held_back and self._is_open(account)):
            account.passed += bool(account.held_back)
            self._budget.run(account, partial(self._run, account, job, is_light))
        else:
            self._hold_back(account, job)

    def withdraw(self, account: Account, job: Job) -> bool:
        """Return whether it was being held back."""
        return bool(account.held_back and account.held_back.pop(job, False))

    def add(self, account: Account, load: int) -> None:
        account.load += load
        self._load += load

    def release(self, account: Account, load: int) -> None:
        self.add(account, -load)
        self._admit_next(account)
        account.close_if_unused()

    def _is_open(self, account: Account) -> bool:
        return not account.load or (account.load < _TOKEN_LOAD and self._load < _NODE_LOAD)

    def _hold_back(self, account: Account, job: Job) -> None:
        account.held_back = account.held_back or OrderedDict()
        account.held_back[job] = True

    def _admit_next(self, account: Account) -> None:
        if account.held_back and self._is_open(account):
            (job, _), account.passed = account.held_back.popitem(last=False), 0
            self._budget.defer(account, partial(self._run, account, job, False))

    def _run(self, account: Account, job: Job, is_light: bool) -> None:
        """Others may have been admitted while it waited for the budget."""
        if self._is_open(account) or (is_light and account.load < 2 * _TOKEN_LOAD):
            job()
            self._admit_next(account)
        else:
            self._hold_back(account, job)
