"""The user's shell commands: --check before a file is swapped in, and --exec after."""

import asyncio
import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Hook:
    """No key or value goes into its arguments or environment."""

    name: str
    command: str
    seconds: float

    async def run(self, **variables: str) -> str | None:
        """Return an error message, or None if nothing failed."""
        process = await asyncio.create_subprocess_shell(
            self.command, stdin=subprocess.DEVNULL, env=os.environ | variables, process_group=0
        )
        try:
            async with asyncio.timeout(self.seconds):
                code = await process.wait()
        except TimeoutError:
            return f"{self.name} was killed after {self.seconds:g} s"
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        return f"{self.name} exited with {code}" if code else None
