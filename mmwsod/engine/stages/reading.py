"""Running a model over a data loader outside a ``Runner``, with the images shared among the ranks."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmengine import dist
from mmengine.runner import Runner

from mmwsod.progress import progress_bar


@torch.no_grad()
def read_images(
    label: str, loader_cfg: Any, model: Any, read: Callable[[Any, Any], Iterable[Any]]
) -> dict[str, Any]:
    """What ``read(inputs, samples)`` gives for each image, by path in sorted order. Every rank gets them all."""
    loader = Runner.build_dataloader(loader_cfg)
    results: dict[str, Any] = {}
    with progress_bar(label, len(loader), "batch") as bar:
        for batch in map(model.data_preprocessor, loader):
            paths = [sample.img_path for sample in batch["data_samples"]]
            results.update(zip(paths, read(batch["inputs"], batch["data_samples"]), strict=True))
            bar.update()
    merged = {path: one for share in dist.all_gather_object(results) for path, one in share.items()}
    return {path: merged[path] for path in sorted(merged)}
