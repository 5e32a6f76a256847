"""What every benchmark's processes share. Import it first: gRPC reads its variables on import."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import resource
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import uvloop

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

T = TypeVar("T")

WORKERS = 2
TIME_LIMIT_SECONDS = 600

# It gets its share of the work, and a function to call once it has subscribed.
Work = Callable[[Any, Callable[[], None]], Awaitable[T]]


def run(main: Coroutine[Any, Any, T], seconds: float = TIME_LIMIT_SECONDS) -> T:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65_536), hard_limit))
    return uvloop.run(asyncio.wait_for(main, seconds))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="raftcast-bench-") as folder:
        yield Path(folder)


@contextlib.asynccontextmanager
async def in_workers(
    work: Work[T], items: Sequence[Any]
) -> AsyncIterator[Callable[[], Awaitable[list[T]]]]:
    """Share the items among processes. Once all are ready, give a way to wait for the results."""
    context, pipes = multiprocessing.get_context("spawn"), []
    with contextlib.ExitStack() as stack:
        for number in range(WORKERS):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(work, items[number::WORKERS], theirs))
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            theirs.close()
            pipes.append(ours)

        async def collect() -> list[T]:
            return [await asyncio.to_thread(pipe.recv) for pipe in pipes]

        await collect()
        yield collect


def _work(work: Work[T], items: Sequence[Any], parent: Connection) -> None:
    def ready() -> None:
        gc.freeze()  # Or the collector's walks over thousands of clients would be measured.
        parent.send(None)

    async def serve() -> None:
        parent.send(await work(items, ready))
        await asyncio.Event().wait()  # Closing its connections would disturb the others.

    run(serve())
