"""What the scenarios ask of a system."""

import abc
import asyncio
import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import NamedTuple, Self

from raftcast.cli.layout import LocalNode

VALUE = "x" * 256
CALL_SECONDS = 120
PREFIX_TOPICS = [f"service-{number:04}" for number in range(1000)]


class Running(NamedTuple):
    """Each system takes clients on the `grpc` address, whatever its protocol."""

    nodes: list[LocalNode]
    pids: list[int]
    token: str = ""


class System(abc.ABC):
    """An instance is one client, with a connection of its own to one node."""

    name: str
    durability: str

    @staticmethod
    @abc.abstractmethod
    def version() -> str: ...

    @staticmethod
    @abc.abstractmethod
    def cluster(folder: Path) -> contextlib.AbstractAsyncContextManager[Running]: ...

    @classmethod
    @abc.abstractmethod
    async def connect(cls, cluster: Running, node: int) -> Self: ...

    @abc.abstractmethod
    async def write(self, topic: str) -> object:
        """Return once the system has acknowledged it."""

    async def read(self, topic: str) -> object:
        """It must see every write acknowledged before it."""
        raise NotImplementedError

    async def prepare_room(self, topic: str) -> None:
        """So that a message to it is stored."""
        return

    async def send(self, topic: str) -> object:
        return await self.write(topic)

    async def store_keys(self, topic: str, count: int) -> None:
        raise NotImplementedError

    async def load_keys(self, topic: str) -> Sized:
        """Every key and its value, as a program would use them."""
        raise NotImplementedError

    async def prepare_queue(self, queue: str) -> None:
        return

    async def add_task(self, queue: str) -> object:
        raise NotImplementedError

    async def work(self, queue: str, count_done: Callable[[], None]) -> None:
        """For ever, take one task, and finish it. Wait for the system to confirm each."""
        raise NotImplementedError

    def lock(self, name: str) -> contextlib.AbstractAsyncContextManager[object]:
        raise NotImplementedError

    @abc.abstractmethod
    async def watch(self, topic: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        """Subscribe. What it returns runs for ever, and passes on each event's number, from 1."""

    async def watch_prefix(self, prefix: str) -> Callable[[Callable[[int], None]], Awaitable[None]]:
        """The same for all topics that start so. It passes on what `number_among` gives."""
        raise NotImplementedError

    @abc.abstractmethod
    async def leader(self) -> str: ...

    @abc.abstractmethod
    async def close(self) -> None: ...


def number_among(topic: str, version: int) -> int:
    """From 0, for writes that go round PREFIX_TOPICS."""
    return (version - 1) * len(PREFIX_TOPICS) + int(topic[-4:])


def program_version(program: str, package: str) -> str:
    if not shutil.which(program):
        raise SystemExit(f"The benchmark compares with {program}: install {package}.")
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0].split()[-1]


def module_command(module: str, *arguments: object) -> list[str]:
    """Runs one of the benchmark's modules as a program."""
    path = f"PYTHONPATH={Path(__file__).parents[1]}"
    return ["env", path, sys.executable, "-m", module, *map(str, arguments)]


@contextlib.contextmanager
def spawned(commands: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    with contextlib.ExitStack() as stack:
        pids = []
        for command in commands:
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            pids.append(process.pid)
        yield pids


async def keep_trying(attempt: Callable[[], Awaitable[object]], *errors: type[Exception]) -> None:
    """For a cluster that is still starting."""
    deadline = time.monotonic() + 60
    while True:
        try:
            await attempt()
            return
        except errors:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def clients_on_all(system: type[System], cluster: Running) -> AsyncIterator[list[System]]:
    """One for each node, already connected."""
    clients = [await system.connect(cluster, node) for node in range(len(cluster.nodes))]
    try:
        for client in clients:
            await client.write("warm-up")
        yield clients
    finally:
        for client in clients:
            await client.close()
