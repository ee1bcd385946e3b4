import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info

from jaxsparse.core.threads import one_blas_thread, side_by_side, stop_if_abandoned


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_blocks_that_overlap_on_two_threads_give_the_threads_back():
    before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        assert 1 in blas_threads()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


def test_ctrl_c_returns_at_once_and_the_other_threads_stop():
    started, released, stopped = threading.Event(), threading.Event(), threading.Event()

    def work(item):
        if item == 0:
            return started.wait(60)
        started.set()
        released.wait(60)
        with pytest.raises(CancelledError):
            stop_if_abandoned()
        return stopped.set()

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(side_by_side(work, [0, 1], workers=2, progress=interrupt))
    assert not stopped.is_set()
    released.set()
    assert stopped.wait(60)
