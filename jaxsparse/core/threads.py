"""Sharing a CPU's cores between XLA, BLAS and our own threads."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), contextlib.ExitStack(), 0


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

    The limit is the whole process's, so where blocks overlap, the last to end lifts it.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
