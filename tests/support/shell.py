"""Runs an example's commands in bash, and fails if any does."""

import asyncio
import contextlib
import os
import pty
import signal
import tempfile
from pathlib import Path

from support.real import COMMAND

# A failure in the midst of `a && b` or `a || break` ends no script, so the last status counts too.
_STRICT = """set -eo pipefail
break() { exit 1; }
"""


def user_variables():
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAFTCAST_")}
    return inherited | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}


async def run_shell(script, folder, variables, seconds=60):
    """Return all that it printed. Its input is a terminal, as a user's is."""
    ends = pty.openpty()
    with tempfile.TemporaryFile("w+") as output:
        streams = {"stdin": ends[1], "stdout": output, "stderr": output, "start_new_session": True}
        shell = await asyncio.create_subprocess_exec(
            "bash", "-c", _STRICT + script, cwd=folder, env=variables, **streams
        )
        try:
            await asyncio.wait_for(shell.wait(), seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            for end in ends:
                os.close(end)
            output.seek(0)
            print(script, printed := output.read())
    assert shell.returncode == 0, script + printed
    return printed
