"""A command that runs under guard.py, for as long as a lock or a claim is held."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from raftcast.cli.running.child import CannotStart, child
from raftcast.client import Lock, Task

_GUARD = sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))
_LONGEST_GRACE_SECONDS = 5.0


class Guarded:
    def __init__(self, command: Sequence[str], held: Lock | Task, ttl: float) -> None:
        self._command, self._held = command, held
        # From SIGTERM to SIGKILL. It comes out of the lease's time, which a failover needs too.
        self._grace = min(ttl / 10, _LONGEST_GRACE_SECONDS)
        self._link, self._guards_end = socket.socketpair()
        self._link.setblocking(False)

    async def run(
        self,
        variables: Mapping[str, str],
        *,
        own_group: bool = True,
        pass_fds: Sequence[int] = (),
        **streams: Any,
    ) -> int | None:
        """Return its exit code, or None if it had to be ended. Cancelling this ends it too."""
        end = self._guards_end.fileno()
        guard = *_GUARD, str(end), str(self._grace), str(self._deadline()), *self._command
        with self._link, self._guards_end:
            async with child(
                guard, variables, own_group=own_group, pass_fds=(end, *pass_fds), **streams
            ) as process:
                self._guards_end.close()
                extending = asyncio.create_task(self._extend())
                try:
                    await process.wait()
                finally:
                    extending.cancel()
                    self.end()
                    await process.wait()
            if process.returncode and own_group:  # The guard itself was killed.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            return self._outcome(await process.wait())

    def send_signal(self, number: int) -> None:
        self._tell(f"signal {number:d}")

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def _deadline(self) -> float:
        """A little before the lease's, since killing takes time."""
        return time.monotonic() + self._held.time_left - self._grace / 2

    async def _extend(self) -> None:
        while not self._held.is_lost:
            self._tell(f"until {self._deadline()}")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._held.lost(), self._grace / 2)
        self.end()

    def _tell(self, line: str) -> None:
        with contextlib.suppress(OSError):  # The guard has ended, or it keeps its last deadline.
            self._link.send(f"{line}\n".encode())

    def _outcome(self, guards_code: int) -> int | None:
        try:
            word, number, *_ = self._link.recv(4096).split()
        except (OSError, ValueError):
            return guards_code or None  # With no report, it never counts as a success.
        if word == b"errno":
            raise CannotStart(self._command[0], int(number))
        return int(number) if word == b"exit" else None
