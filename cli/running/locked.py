"""A command that runs while a lock is held, as if raftcast were not in between."""

import contextlib
import os
import signal
from collections.abc import Sequence

from raftcast.cli.running.child import SIGNALLED
from raftcast.cli.running.guarded import Guarded
from raftcast.cli.running.signals import STOPPING, on_signals, until_stopped
from raftcast.client import AsyncClient, Conflict
from raftcast.core.names import quoted

_FORWARDED = *STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2


def inherited_descriptors() -> list[int]:
    """Such as that of a shell's `<(...)`. Call this before gRPC has opened any."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # That of the listing is closed by now.
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


async def run_locked(
    client: AsyncClient,
    name: str,
    ttl: float,
    wait: float | None,
    command: Sequence[str],
    descriptors: Sequence[int],
) -> int:
    """Return the exit code, as a shell would give it."""
    code: int | None = None

    async def hold() -> None:
        nonlocal code
        async with client.lock(name, ttl=ttl, wait=wait) as lock:
            guarded = Guarded(command, lock, ttl)
            on_signals(_FORWARDED, guarded.send_signal)
            # Only the process group that the shell has put in the foreground may read a terminal.
            code = await guarded.run(
                {"RAFTCAST_FENCE": str(lock.fence)},
                own_group=not _has_terminal(),
                pass_fds=descriptors,
            )

    if number := await until_stopped(hold()):
        return SIGNALLED + number
    if code is None:
        raise Conflict(f"the lock {quoted(name)} was lost, so the command was ended")
    return code if code >= 0 else SIGNALLED - code
