"""Process-wide settings that shorten a command."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Imports and table rows make millions of objects and little garbage; at exit none needs finding."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
