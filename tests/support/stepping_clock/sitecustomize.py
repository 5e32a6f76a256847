"""In a process that has this folder on its path, SIGUSR1 moves the wall clock a year, or back."""

import signal
import time

_YEAR_NS = 365 * 86_400 * 10**9
_true_time_ns, _is_wrong = time.time_ns, False


def _step(*_):
    global _is_wrong
    _is_wrong = not _is_wrong


signal.signal(signal.SIGUSR1, _step)
time.time_ns = lambda: _true_time_ns() + _is_wrong * _YEAR_NS
