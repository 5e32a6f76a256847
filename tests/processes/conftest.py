import asyncio
import contextlib
import uuid

import grpc
import pytest

from support.real import ROOT_TOKEN, RealCluster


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
