import io
import sys
import threading

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.run import progress


class Screen(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


class Terminal(Screen):
    def isatty(self):
        return True


class Notebook(Screen):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_a_long_job_shows_its_share_and_then_clears_the_line(kind, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := kind())
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0.1)
    with progress.progress_bar("Job") as report, progress.progress_bar("Inner") as inner:
        report(1, 4)
        for _ in range(2):
            screen.written.clear()
            screen.written.wait(60)
    *_, shown, cleared = filter(None, screen.getvalue().split("\r"))
    assert inner is None
    assert shown.startswith("Job [#####               ]  25%, ")
    assert cleared == " " * len(shown)


@pytest.mark.parametrize(
    ("kind", "silent_seconds", "asked", "shown"),
    [
        (Terminal, 0, {}, True),
        (Terminal, 600, {}, False),
        (Screen, 0, {}, False),
        (Terminal, 0, {"progress": False}, False),
    ],
)
def test_a_fit_shows_progress_only_if_long_and_watched(kind, silent_seconds, asked, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := kind())
    monkeypatch.setattr(progress, "_SILENT_SECONDS", silent_seconds)
    X = np.random.default_rng(0).normal(size=(50, 5))
    js.SparseLinearRegressor(2).fit(X, X[:, 0], **asked)
    assert ("Fitting" in screen.getvalue()) == shown
