import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import release
from support.real import ROOT_TOKEN, RealCluster

PROGRAM = Path(__file__).with_name("released_program.py")


class MixedCluster(RealCluster):
    """The nodes in `old` start with the last release, and the rest with today's code."""

    def __init__(self, data_dir, old):
        super().__init__(data_dir, root_token=ROOT_TOKEN)
        self.old = set(old)

    def python(self, node):
        return str(release.python()) if node in self.old else sys.executable

    async def upgrade(self, node):
        """The runbook's step for one node."""
        self.processes[node].terminate()
        assert await self.exit_code(node) == 0
        self.old.remove(node)
        self.start(node)
        await self.until_healthy()

    async def lead_from(self, node):
        async with self.client(token=ROOT_TOKEN) as root:
            await root.transfer_leader(node)

    def run_program(self, python):
        return subprocess.Popen(
            [python, "-P", PROGRAM],
            env=os.environ | {"ENDPOINTS": ",".join(self.endpoints()), "TOKEN": ROOT_TOKEN},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
async def old_cluster(tmp_path):
    with MixedCluster(tmp_path, old=["n1", "n2", "n3"]) as cluster:
        await cluster.start_all()
        yield cluster
