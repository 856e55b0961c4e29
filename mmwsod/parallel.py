"""Work on many images at once. Threads suffice: decoding, torch and our numba kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_MODEL_THREADS = 8  # Each holds a model's activations.


def cores_per_process() -> int:
    """This process's share of the cores, when torchrun has started several on the machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int = 0) -> Iterator[Result]:
    """``map`` on every core. Unlike ``Executor.map``, it holds only a few results at a time."""
    workers = workers or cores_per_process()
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def model_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """:func:`ordered_map` for a model's work. An image on each core beats all cores on one image by a third."""
    import torch  # The file formats use this module, and must load quickly.

    threads = torch.get_num_threads()
    workers = min(threads, _MAX_MODEL_THREADS)
    torch.set_num_threads(threads // workers)
    try:
        yield from ordered_map(function, items, workers)
    finally:
        torch.set_num_threads(threads)
