"""Reports of progress, and a line that shows them on a terminal or in a notebook."""

import contextlib
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

Progress = Callable[[int, int], None]
"""Called on the host with the work done and the work in all."""

_SILENT_SECONDS, _REDRAW_SECONDS, _BAR = 2.0, 0.25, 20
_showing = threading.Lock()


def part_of(progress: Progress | None, start: float, end: float) -> Progress | None:
    """For the part of a job between these shares of it. The whole is reported in hundredths."""
    if progress is None:
        return None
    return lambda done, total: progress(round(100 * (start + (end - start) * done / total)), 100)


@contextlib.contextmanager
def progress_bar(title: str, progress: Progress | bool | None = True) -> Iterator[Progress | None]:
    """A bar on standard error, from the third second on, if someone is watching; else None.

    A function given as `progress` stands in. Of jobs that run within or beside each other, the first has it.
    """
    if progress is not True or not _is_watched(sys.stderr) or not _showing.acquire(blocking=False):
        yield progress if callable(progress) else None
        return
    bar = _Bar(title, sys.stderr)
    try:
        bar.start()
        yield bar.report
    finally:
        _showing.release()
        bar.ended.set()
        bar.join()


def _is_watched(stream: TextIO | None) -> bool:
    # Workers share their parent's terminal, and would write over each other.
    if stream is None or multiprocessing.parent_process():
        return False
    return type(stream).__module__.startswith("ipykernel") or stream.isatty()


class _Bar(threading.Thread):
    """It draws itself, so that its clock goes on while XLA compiles. Notebooks take no cursor codes."""

    def __init__(self, title: str, stream: TextIO) -> None:
        super().__init__(daemon=True)
        self.title, self.stream, self.share, self.ended = title, stream, 0.0, threading.Event()

    def report(self, done: int, total: int) -> None:
        self.share = done / total

    def run(self) -> None:
        began, line = time.monotonic(), ""
        while not self.ended.wait(_REDRAW_SECONDS if line else _SILENT_SECONDS):
            filled, seconds = "#" * round(_BAR * self.share), time.monotonic() - began
            line = f"{self.title} [{filled:{_BAR}}] {self.share:4.0%}, {seconds:.0f} s"
            print(f"\r{line}\r", end="", file=self.stream, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=self.stream, flush=True)
