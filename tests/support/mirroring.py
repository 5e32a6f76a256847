"""The mirror command, run in a folder of its own."""

import asyncio
import contextlib
import os
import subprocess

from support.real import COMMAND, until


class Mirroring:
    """`log` is all that the running command has printed, and `runs` what its hooks have noted."""

    def __init__(self, cluster, tmp_path):
        self.cluster, self.folder, self._log = cluster, tmp_path / "service", tmp_path / "log"
        self._runs = tmp_path / "runs"
        self.folder.mkdir()
        self._runs.touch()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def runs(self):
        return self._runs.read_text().split()

    def noting(self, word):
        """A hook that adds a word to `runs`."""
        return f"echo {word} >> {self._runs}"

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes().decode() for path in found}

    async def once(self, *arguments, code=0):
        result = await self.cluster.command("mirror", *arguments, "--once", cwd=self.folder)
        assert result.returncode == code, result.stderr
        return result.stderr

    async def until_logged(self, words, count=1):
        def is_logged():
            assert self.process.poll() is None, self.log
            return self.log.count(words) >= count

        await until(is_logged)

    @contextlib.asynccontextmanager
    async def running(self, *arguments):
        variables = os.environ | {"RAFTCAST_ENDPOINTS": ",".join(self.cluster.endpoints())}
        command = [COMMAND, "mirror", *map(str, arguments)]
        with self._log.open("w") as log:
            self.process = await asyncio.to_thread(
                subprocess.Popen, command, cwd=self.folder, env=variables, stderr=log
            )
        try:
            yield self.process
        finally:
            self.process.terminate()
            code = await asyncio.to_thread(self.process.wait, 30)
        assert code == 0, self.log
