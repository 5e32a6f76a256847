"""Raises on a call in a forked child, which would hang: gRPC's threads do not survive a fork."""

import os

_ADVICE = (
    "this process was forked after its parent had used a Raftcast client, which does not survive "
    "a fork. Make the first call after the fork: under gunicorn, in post_fork or on the "
    "first request, or without --preload; with multiprocessing, use the 'spawn' start method"
)


class _Forks:
    def __init__(self) -> None:
        self._is_used = self.is_inherited = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._on_forked)

    def check(self) -> None:
        if self.is_inherited:
            raise RuntimeError(_ADVICE)

    def note_use(self) -> None:
        self.check()
        self._is_used = True

    def _on_forked(self) -> None:
        self.is_inherited = self._is_used


FORKS = _Forks()
