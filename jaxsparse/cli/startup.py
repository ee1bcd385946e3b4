"""Process-wide settings that shorten a command. JAX reads them as it loads, so they come first."""

import atexit
import contextlib
import gc
import os


def keep_compiled_code() -> None:
    """Turn on JAX's cache of compiled code, unless the user has set it up or it cannot be written."""
    from platformdirs import user_cache_path

    # XLA reports every load from the cache as an error.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = user_cache_path("jaxsparse")
        with contextlib.suppress(OSError):
            # The cache holds code that will be run, so it is the user's alone.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


def collect_garbage_seldom() -> None:
    """Imports and table rows make millions of objects and little garbage; at exit none needs finding."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
