import asyncio
import contextlib
import os
import resource
import signal
import uuid

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
import hypothesis
import pytest

pytest.register_assert_rewrite("support")

from support.real import ROOT_TOKEN, RealCluster  # noqa: E402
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


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One cluster for all the tests that neither break nor reconfigure it."""
    with RealCluster(tmp_path_factory.mktemp("shared")) as cluster:
        asyncio.run(cluster.start_all())
        yield cluster


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    """The same, with authentication."""
    with RealCluster(tmp_path_factory.mktemp("secured"), root_token=ROOT_TOKEN) as cluster:
        asyncio.run(cluster.start_all())
        yield cluster


@pytest.fixture
def room():
    """A room that no other test uses."""
    return uuid.uuid4().hex


@pytest.fixture
async def tokens(secured, room):
    """They are good for this test's rooms only, so no other test's backlog reaches it."""
    return await secured.mint("alice", "bob", "carol", "dave", grants=[f"room:*{room}"])


@pytest.fixture
def doc():
    """A document that no other test uses."""
    return "test", uuid.uuid4().hex


@pytest.fixture
async def client(shared):
    async with shared.client() as client:
        yield client


@pytest.fixture
async def channel(shared):
    async with grpc.aio.insecure_channel(shared.address("n2")) as channel:
        yield channel


@pytest.fixture
def launch(tmp_path):
    """Starts a cluster of the test's own."""
    with contextlib.ExitStack() as stack:

        async def start(*flags, size=3, root_token=None):
            cluster = stack.enter_context(RealCluster(tmp_path, size, flags, root_token))
            await cluster.start_all()
            return cluster

        yield start
