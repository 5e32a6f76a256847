"""A pytest plugin that makes the last release's tests start their nodes with today's code."""

import os
import types

from raftcast.cli import local_cluster

local_cluster.sys = types.SimpleNamespace(executable=os.environ["TODAYS_PYTHON"])


def pytest_collection_finish():
    """Its tests allow no new field in an answer, though its openapi.json says to ignore those."""
    from support.rest import PATHS

    def allow_new_fields(part):
        if isinstance(part, dict):
            part.pop("additionalProperties", None)
            for inner in part.values():
                allow_new_fields(inner)

    for operations in PATHS.values():
        for method in operations.keys() - {"parameters"}:
            allow_new_fields(operations[method]["responses"])
