"""Clocks, processes and tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


def seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The median. A GPU is waited for."""
    times = []
    for _ in range(repeats):
        _wait_for_the_gpu()
        start = time.perf_counter()
        work(*arguments)
        _wait_for_the_gpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _wait_for_the_gpu() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def run(*arguments: Any, **environment: str) -> str:
    """What a new Python process prints."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def command(*arguments: Any, **environment: str) -> float:
    """Seconds for ``mmwsod`` with these arguments, its start-up included."""
    program = "import sys; sys.path.pop(0); from mmwsod.cli import main; sys.exit(main())"
    return seconds(lambda: run("-c", program, *arguments, **environment))


def header(*titles: str) -> None:
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells: Any) -> None:
    shown = (f"{cell:.{2 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)
