"""Running a model over a data loader outside a ``Runner``, with the images shared among the ranks."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import dist
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import Runner

from mmwsod.datasets.pipelines import nested_configs
from mmwsod.device import current_device, frozen_batch_size
from mmwsod.models.weights import load_model, load_weights
from mmwsod.parallel import alike_batches, model_map
from mmwsod.progress import progress_bar


def trained_model(config: Any, weights: str | Path) -> Any:
    """Ready to predict."""
    model = revert_sync_batchnorm(MODELS.build(config))
    load_weights(model, load_model(weights)[0], weights, "the config's model")
    return model.to(current_device()).eval()


def read_images(
    label: str, loader_cfg: Any, model: Any, read: Callable[[Any, Any], Iterable[Any]], threads: bool = False
) -> dict[str, Any]:
    """What ``read(inputs, samples)`` gives for each image, by path in sorted order. Every rank gets them all.

    A batch holds images of one shape, so no result depends on its company. ``threads`` says that ``read`` keeps
    no state, and may run on every core of a CPU at once.
    """
    loader, device = Runner.build_dataloader({**loader_cfg, "collate_fn": list}), current_device()
    cached = any("features_folder" in part for part in nested_configs(loader_cfg))
    size = max(loader_cfg.get("batch_size", 1), frozen_batch_size(device) * cached)
    batches = alike_batches(
        itertools.chain.from_iterable(loader), lambda item: item["data_samples"].img_shape, size
    )

    @torch.no_grad()
    def read_batch(items: list[Any]) -> dict[str, Any]:
        batch = model.data_preprocessor(pseudo_collate(items))
        paths = [sample.img_path for sample in batch["data_samples"]]
        return dict(zip(paths, read(batch["inputs"], batch["data_samples"]), strict=True))

    results: dict[str, Any] = {}
    in_threads = threads and device.type == "cpu"
    with progress_bar(label, len(loader.sampler)) as bar:
        for some in model_map(read_batch, batches, device) if in_threads else map(read_batch, batches):
            results |= some
            bar.update(len(some))
    merged = {path: one for share in dist.all_gather_object(results) for path, one in share.items()}
    return {path: merged[path] for path in sorted(merged)}
