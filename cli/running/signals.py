"""Stopping in good order on a signal, so that what is held is given back at once."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import typer

from raftcast.cli.running.child import SIGNALLED

STOPPING = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]


def on_signals(numbers: Iterable[int], handler: Callable[[int], None]) -> None:
    """One that is ignored, as under nohup, stays so, for a command too."""
    for number in numbers:
        # Windows has no such handlers. There, asyncio.run cancels its task on Ctrl-C.
        if sys.platform != "win32" and signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, handler, number)


async def until_stopped(work: Coroutine[Any, Any, None]) -> int | None:
    """Cancel the work on the first signal, let it clean up, and return the signal's number."""
    task, received = asyncio.create_task(work), list[int]()

    def stop(number: int) -> None:
        if not received:
            received.append(number)
            task.cancel()

    on_signals(STOPPING, stop)
    await asyncio.wait([task])
    return received[0] if task.cancelled() else task.result()


def exit_if_interrupted(number: int | None) -> None:
    """Ctrl-C has its usual exit code. A stop by a service manager is a success."""
    if number == signal.SIGINT:
        raise typer.Exit(SIGNALLED + signal.SIGINT)
