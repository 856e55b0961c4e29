"""Work on many images at once. Threads suffice: decoding, torch and our numba kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_MODEL_THREADS = 8  # Each holds a model's activations.
_MAX_WAITING_KINDS = 8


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


def model_map(
    function: Callable[[Item], Result], items: Iterable[Item], device: "torch.device"
) -> Iterator[Result]:
    """:func:`ordered_map` for a model's work.

    On a CPU, an image on each core beats all cores on one image by a third. A GPU is kept busy by one thread
    while the others decode and save.
    """
    import torch  # The file formats use this module, and must load quickly.

    threads = torch.get_num_threads()
    workers = min(threads if device.type == "cpu" else cores_per_process(), _MAX_MODEL_THREADS)
    torch.set_num_threads(max(1, threads // workers))
    try:
        yield from ordered_map(function, items, workers)
    finally:
        torch.set_num_threads(threads)


def alike_batches(items: Iterable[Item], key: Callable[[Item], Hashable], size: int) -> Iterator[list[Item]]:
    """Lists of up to ``size`` items that have the same key, each as soon as it is full.

    Only a few kinds wait at a time, since items may be large.
    """
    waiting: dict[Hashable, list[Item]] = {}
    for item in items:
        waiting.setdefault(kind := key(item), []).append(item)
        if len(waiting[kind]) == size:
            yield waiting.pop(kind)
        elif len(waiting) > _MAX_WAITING_KINDS:
            yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()
