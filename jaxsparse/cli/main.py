"""The `jaxsparse` program.

Commands import JAX, pandas and scikit-learn inside their functions, so that `--help` stays quick.
"""

import contextlib
import functools
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

import jaxsparse
from jaxsparse.cli import startup
from jaxsparse.cli.export import export
from jaxsparse.cli.fit import fit
from jaxsparse.cli.identify import identify
from jaxsparse.cli.predict import predict
from jaxsparse.cli.show import show
from jaxsparse.cli.simulate import simulate
from jaxsparse.cli.sweep import sweep
from jaxsparse.cli.terminal import note

BAD_INPUT, _INTERRUPTED = 2, 130


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextlib.contextmanager
def _notes_shown() -> Iterator[None]:
    """Show the package's log and warnings as plain lines on standard error."""
    log, handler = logging.getLogger("jaxsparse"), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            yield
    finally:
        log.removeHandler(handler)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"there is not enough memory for this. {error}"
    return " ".join(str(error).splitlines())


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Turn bad input into one message and exit status 2."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            with _notes_shown():
                command(**options)
                sys.stdout.flush()
        except BrokenPipeError:  # Typer ends quietly when the reader of a pipe has gone.
            raise
        except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
            if os.environ.get("JAXSPARSE_TRACEBACK"):
                raise
            note(f"Error: {_cause(error)}")
            raise typer.Exit(BAD_INPUT) from error

    return run


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxsparse {jaxsparse.__version__}")
        raise typer.Exit


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train models with exactly the number of connections you ask for."""


for _command in (fit, predict, sweep, identify, simulate, show, export):
    app.command()(_guarded(_command))


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    startup.collect_garbage_seldom()
    try:
        app(prog_name="jaxsparse")
    except SystemExit as ended:
        if ended.code == _INTERRUPTED:
            # Python would wait for the threads that are still compiling.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
