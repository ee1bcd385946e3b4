"""Sharing a CPU's cores between XLA, BLAS and our own threads."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

_limiting = threading.Lock()
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pools() -> ThreadpoolController:
    # JAX borrows SciPy's LAPACK; it has to be loaded to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """On our small matrices, BLAS's threads only contend with XLA's.

    The limit is the whole process's, and only the thread that set it can lift it. So a block that starts
    while another lasts leaves it alone.
    """
    with contextlib.ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_pools().limit(limits=1, user_api="blas"))
        yield


def stop_if_abandoned() -> None:
    """Long work calls this now and then: a thread of `side_by_side` does not see Ctrl-C."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


def interruptibly(work: Callable[[], T]) -> T:
    """`work()` in a thread of its own. Python acts on Ctrl-C only once a call into XLA has returned."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result()


def side_by_side(
    work: Callable[[T], U],
    items: Sequence[T],
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Iterator[U]:
    """`work` on each item, under this thread's JAX settings; results come in order.

    XLA runs the small operations of a training loop on one core, so on a CPU each core takes an item.
    """
    x64, device = jax.config.jax_enable_x64, jax.config.jax_default_device  # type: ignore[attr-defined]
    mesh = jax.sharding.get_mesh()
    workers = workers or (cores() if jax.default_backend() == "cpu" else 1)
    abandoned = threading.Event()

    def in_context(item: T) -> U:
        _abandoned.set(abandoned)
        with jax.enable_x64(x64), jax.default_device(device), jax.set_mesh(None if mesh.empty else mesh):
            return work(item)

    with one_blas_thread():
        pool = ThreadPoolExecutor(workers)
        try:
            results = pool.map(in_context, items) if min(workers, len(items)) > 1 else map(work, items)
            for done, result in enumerate(results, start=1):
                if progress:
                    progress(done, len(items))
                yield result
        finally:
            abandoned.set()
            pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)
