import os
import resource
import signal

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import hypothesis
import pytest

pytest.register_assert_rewrite("support")

from support.sim import SimCluster  # noqa: E402

# One test holds 1,000 connections, and many systems allow a process 1,024 files by default.
soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, 8192)), hard_limit))

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("seeded"), max_examples=5000
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def simulate(tmp_path):
    """Makes simulated clusters. Unless `formed` is false they are running, led by n1."""
    clusters = []

    def make(size=3, formed=True, **options):
        cluster = SimCluster(tmp_path / str(len(clusters)), size, **options)
        clusters.append(cluster)
        if formed:
            cluster.start(*cluster.names)
            cluster.elect("n1")
            cluster.settle()
        return cluster

    yield make
    for cluster in clusters:
        cluster.close()
