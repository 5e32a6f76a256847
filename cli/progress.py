"""Progress bars, which show only on a terminal and leave nothing behind."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import DownloadColumn, Progress, ProgressColumn


def progress_bars(*more_columns: ProgressColumn) -> Progress:
    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # Rich 13 ends even a disabled bar with a line.
    return Progress(
        *Progress.get_default_columns(),
        *more_columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=console.quiet,
    )


@contextlib.contextmanager
def byte_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the bytes done and their total."""
    with progress_bars(DownloadColumn(binary_units=True)) as progress:
        bar = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)
