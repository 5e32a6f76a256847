"""Time as an argument, so that a simulation can supply its own."""

from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds."""

    def unix_ms(self) -> int:
        """Wall time. It may jump, so apply must not depend on it."""

    def call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        """Run `callback` on the node's one thread. If it raises, the process ends."""
