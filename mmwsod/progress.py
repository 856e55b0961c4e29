"""The one look of progress bars."""

import os
import sys
import threading

from tqdm import tqdm

_FORMAT = (
    "{desc:<24} {percentage:3.0f}%|{bar:16}| {n_fmt}/{total_fmt} [{elapsed} so far, {remaining} left, {rate_fmt}]"
)


class _Bar(tqdm):
    # tqdm's own lock spans processes. Making it settles how they are started, and mmengine then warns.
    _lock = threading.RLock()


def _is_quiet() -> bool:
    return os.environ.get("RANK", "0") != "0"


def say(message: str) -> None:
    """A line on the main process's stderr."""
    if not _is_quiet():
        print(message, file=sys.stderr)


def progress_bar(label: str, total: int, unit: str = "image", done: int = 0, shown: bool = True) -> tqdm:
    """A bar on the main process's stderr. It writes seldom when that is a log file."""
    return _Bar(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        bar_format=_FORMAT,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        disable=_is_quiet() or not shown,
    )
