"""What a node's process loads, since every library stays in its memory for good."""

import subprocess
import sys


def test_a_node_loads_no_library_that_it_does_not_use():
    script = "import sys, raftcast.cli.node, raftcast.server.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "pysyncobj" in loaded
    assert not {"typer", "pydantic", "cryptography", "jsonschema"} & set(loaded)
