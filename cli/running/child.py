"""A child process that does not outlive its block."""

import asyncio
import contextlib
import errno
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import typer

from raftcast.core.errors import FatalError
from raftcast.core.names import quoted

SIGNALLED = 128  # As in a shell, a signal's number is added to this.


class CannotStart(typer.TyperException):
    """Its exit code is a shell's: 127 if there is no such program, and otherwise 126."""

    def __init__(self, program: str, code: int) -> None:
        why = os.strerror(code)
        if code == errno.ENOENT:
            why = "its interpreter was not found" if shutil.which(program) else "it was not found"
        elif code == errno.ENOEXEC:
            why = "it is neither a program nor a script that starts with #!"
        if " " in program:
            why += "; for a line of shell, write: sh -c 'LINE'"
        super().__init__(f"cannot run {quoted(program)}: {why}")
        self.exit_code = 127 if code == errno.ENOENT else 126


def require_program(program: str) -> None:
    if not shutil.which(program):
        exists = os.sep in program and os.path.exists(program)
        raise CannotStart(program, errno.EACCES if exists else errno.ENOENT)


def describe_exit(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"


@contextlib.asynccontextmanager
async def child(
    command: Sequence[str], variables: Mapping[str, str], *, own_group: bool = True, **streams: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """If it is still running when the block ends, it is killed, and so is its own group."""
    if sys.platform == "win32":
        raise FatalError("running another command needs Linux or macOS")
    process = await asyncio.create_subprocess_exec(
        *command, env={**os.environ, **variables}, process_group=0 if own_group else None, **streams
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if own_group else os.kill)(process.pid, signal.SIGKILL)
            await process.wait()
