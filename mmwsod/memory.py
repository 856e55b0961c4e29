"""Settings of the C allocator and of Python's collector, whose defaults cost time or memory here."""

import atexit
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so a model on a CPU faults their pages in again at
    every layer, for up to half of its time. From now on this process keeps up to 1 GB of them."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_TRIM_THRESHOLD, 2**30)


def release_freed_memory() -> None:
    """Between two kinds of work: what the first one freed has the wrong sizes to serve the second."""
    gc.collect()  # A runner, with its model and data, is freed only as a cycle.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def spare_the_collector() -> None:
    """Until exit, it passes over every object that exists now."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # Or compiled extensions report their own objects as leaks.


@contextmanager
def heavy_imports() -> Iterator[None]:
    """For a program's start. The stack makes millions of objects that last, and the collector would search them
    again and again for cycles."""
    modules, enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            spare_the_collector()
        if enabled:
            gc.enable()
