"""The user's shell commands: --check before a file is swapped in, and --exec after."""

import asyncio
import subprocess
from dataclasses import dataclass

from raftcast.cli.running.child import child, describe_exit


@dataclass(frozen=True)
class Hook:
    """No key or value goes into its arguments or environment."""

    name: str
    command: str
    seconds: float

    async def run(self, **variables: str) -> str | None:
        """Return an error message, or None if nothing failed."""
        shell = "/bin/sh", "-c", self.command
        async with child(shell, variables, stdin=subprocess.DEVNULL) as process:
            try:
                async with asyncio.timeout(self.seconds):
                    code = await process.wait()
            except TimeoutError:
                return f"{self.name} was killed after {self.seconds:g} s"
        return f"{self.name} {describe_exit(code)}" if code else None
