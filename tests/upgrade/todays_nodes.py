"""A pytest plugin that makes the last release's tests start their nodes with today's code."""

import os
import types

from raftcast.cli import local_cluster

local_cluster.sys = types.SimpleNamespace(executable=os.environ["TODAYS_PYTHON"])
