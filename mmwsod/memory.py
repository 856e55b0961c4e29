"""Keeping freed memory for the next tensor."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so a model on a CPU faults their pages in again at
    every layer, for up to half of its time. From now on this process keeps up to 1 GB of them."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_TRIM_THRESHOLD, 2**30)
