"""Work that is too long for one turn of the loop is a generator, which yields between its steps."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]

STEP_ITEMS = 1000  # Keys, rooms or rows: a few milliseconds.


def finish(steps: Steps[T]) -> T:
    """Take all the steps now."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: T = end.value
        return result


def in_one_step(work: Callable[[], T]) -> Steps[T]:
    yield from ()
    return work()


def pieces(items: Iterable[T], size: int = STEP_ITEMS) -> Iterator[list[T]]:
    remaining = iter(items)
    while piece := list(itertools.islice(remaining, size)):
        yield piece
