"""What the model must hear of although it did not ask, and the wait for anything new."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from raftcast.cli.mcp.results import Result, fit

T = TypeVar("T")

_MAX_NOTICES = 200
_NOTICES_BYTES = 5_000


class Notices:
    def __init__(self) -> None:
        self._untold: dict[str, None] = {}
        self._changed = asyncio.Event()

    def add(self, text: str) -> None:
        self._untold[text] = None
        if len(self._untold) > _MAX_NOTICES:
            del self._untold[next(iter(self._untold))]
        self.wake()

    def take(self) -> Result:
        """The fields to add to a result."""
        told = fit(self._untold, _NOTICES_BYTES)
        for text in told:
            del self._untold[text]
        if self._untold:
            told.append(f"{len(self._untold)} more notices come with the next result.")
        return {"notices": told} if told else {}

    def wake(self) -> None:
        """Make all who wait look again."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_for(self, look: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Look until something is found, there is a notice to tell, or the time is over.

        The last look comes after the wait, so that an outage is an error and not a silence.
        """
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while True:
            changed = self._changed
            if (found := await look()) or self._untold or loop.time() >= end:
                return found
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(end):
                    await changed.wait()
