"""Time as an argument, so that a simulation can supply its own."""

from collections.abc import Callable
from typing import Protocol

_POLL_SECONDS = 0.005


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds."""

    def unix_ms(self) -> int:
        """Wall time. It may jump, so apply must not depend on it."""

    def call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        """Run `callback` on the node's one thread. If it raises, the process ends."""


def wait_until(
    clock: Clock, condition: Callable[[], bool], seconds: float, done: Callable[[], None]
) -> None:
    """`done` runs once the condition holds, or the time is up."""
    deadline = clock.now() + seconds

    def poll() -> None:
        if condition() or clock.now() > deadline:
            done()
        else:
            clock.call_later(_POLL_SECONDS, poll)

    poll()
