"""Reports of progress, and a bar that shows them on a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Progress = Callable[[int, int], None]
"""Called on the host with the work done and the work in all."""


def part_of(progress: Progress | None, start: float, end: float) -> Progress | None:
    """For the part of a job between these shares of it. The whole is reported in hundredths."""
    if progress is None:
        return None
    return lambda done, total: progress(round(100 * (start + (end - start) * done / total)), 100)


@contextlib.contextmanager
def progress_bar(title: str, progress: Progress | bool = True) -> Iterator[Progress | None]:
    """A bar on standard error, if that is a terminal; else None. A function given as `progress` stands in."""
    if progress is not True or sys.stderr is None or not sys.stderr.isatty():
        yield progress if callable(progress) else None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
