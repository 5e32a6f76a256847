"""Runs one scenario on a fresh cluster of one system, and prints its figures as JSON.

It is a process of its own, so that no client library leaves anything behind for the next, and so
that another release's interpreter can run it.
"""

import json
import sys

import harness

# isort: split
import scenarios
import shared_work
from systems.bare import Bare
from systems.bare_stack import BareStack
from systems.etcd import Etcd
from systems.jetstream import JetStream
from systems.ours import Raftcast, RaftcastWebSocket

SYSTEMS = {
    each.name: each for each in (Raftcast, RaftcastWebSocket, Etcd, JetStream, Bare, BareStack)
}


async def measure(scenario: str, name: str) -> scenarios.Figures:
    run = (vars(scenarios) | vars(shared_work))[scenario]
    with harness.scratch_folder() as folder:
        async with SYSTEMS[name].cluster(folder) as cluster:
            figures: scenarios.Figures = await run(SYSTEMS[name], cluster)
            return figures


if __name__ == "__main__":
    print(json.dumps(harness.run(measure(*sys.argv[1:]))))
