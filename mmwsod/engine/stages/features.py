"""The stage that runs a frozen backbone once per image and view."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS, TRANSFORMS
from torch import Tensor

from mmwsod.datasets.pipelines import find_steps, flat_steps, type_name
from mmwsod.datasets.views import View, save_features
from mmwsod.device import current_device
from mmwsod.engine.stages.base import STAGES, CacheStage, Run
from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_folder, is_cached, with_file_digests
from mmwsod.ops.precision import fast_dtype
from mmwsod.parallel import alike_batches, model_map

# Part of the cache key: raise it when the same settings come to give other features.
_REVISION = 3
_NEED_NO_PIXELS = ("LoadAnnotations", "LoadRegionProposals", "LoadView", "PackWeakInputs", "TestTimeAug")


@STAGES.register_module()
class FeatureStage(CacheStage):
    """Caches a frozen backbone's features, and has later stages read them in place of pixels.

    It is left out when the backbone is not frozen. The weights that later stages save are the same
    with or without it, and any head can train from it if the pipeline loads images by ``LoadView``.

    Args:
        batch_size: Images per pass on a GPU. A CPU gains nothing from batches.
    """

    name = "features"

    def __init__(self, batch_size: int = 16) -> None:
        self.batch_size = batch_size
        self._built: Any = None

    def applies(self, run: Run) -> bool:
        return bool(_detector(run).backbone.get("frozen"))

    def missing(self, run: Run) -> Sequence[Any]:
        folder, jobs = features_folder(_detector(run)), {}
        for dataset in run.datasets():
            for step in flat_steps(dataset.pipeline):
                if type_name(step) not in _NEED_NO_PIXELS:
                    raise UserError(
                        f"FeatureStage cannot cache a pipeline with {type_name(step)}. Use only "
                        f"{', '.join(_NEED_NO_PIXELS)}, or remove FeatureStage from stages."
                    )
            for loader in map(TRANSFORMS.build, find_steps(dataset.pipeline, "LoadView")):
                for image in (item["img_path"] for item in run.items(dataset)):
                    for view in loader.possible_views(image):
                        if not is_cached(path := view.features_path(folder, image)):
                            jobs[path] = view, image, path
        return list(jobs.values())

    def bytes_needed(self, run: Run) -> int:
        if not (jobs := self.missing(run)):
            return 0
        view, image, _ = jobs[0]
        size = sum(2 * level.numel() for level in self._backbone(run)([view.render(image)]))
        return size * sum(math.prod(job[0].shape) for job in jobs) // math.prod(view.shape)

    def _backbone(self, run: Run) -> Callable[[list[np.ndarray]], Sequence[Tensor]]:
        self._built = self._built or frozen_backbone(_detector(run))
        return self._built

    def work(self, run: Run, jobs: Sequence[Any]) -> Iterator[Any]:
        backbone, self._built = self._backbone(run), None

        def fill(batch: list[tuple[View, str, Path]]) -> list[Path]:
            levels = backbone([view.render(image) for view, image, _ in batch])
            paths = [path for *_, path in batch]
            for path, *its_levels in zip(paths, *(level.half().cpu() for level in levels), strict=True):
                save_features(path, its_levels)
            return paths

        size = 1 if (device := current_device()).type == "cpu" else self.batch_size
        batches = alike_batches(jobs, lambda job: job[0].final_shape, size)
        return itertools.chain.from_iterable(model_map(fill, batches, device))

    def configure(self, run: Run) -> None:
        detector, folder = _detector(run), features_folder(_detector(run))
        for dataset in run.datasets():
            for step in find_steps(dataset.pipeline, "LoadView"):
                step["features_folder"] = str(folder)
        divisor = detector.data_preprocessor.get("pad_size_divisor", 1)
        detector.data_preprocessor = dict(type="CachedFeaturePreprocessor", pad_size_divisor=divisor)
        detector.backbone = dict(type="CachedBackbone")


def _detector(run: Run) -> Any:
    return run.cfg.model.get("module", run.cfg.model)  # Test-time augmentation wraps it.


def frozen_backbone(detector: Any) -> Callable[[list[np.ndarray]], Sequence[Tensor]]:
    """A function from BGR images of one shape to the levels that a detector config's backbone makes of them."""
    preprocessor = MODELS.build(detector.data_preprocessor).to(current_device())
    backbone = MODELS.build(detector.backbone).to(current_device()).eval()

    def levels(images: list[np.ndarray]) -> Sequence[Tensor]:
        inputs = [torch.from_numpy(image).permute(2, 0, 1) for image in images]
        return backbone(preprocessor(dict(inputs=inputs, data_samples=None))["inputs"])

    return levels


def features_folder(detector: Any, kind: str = "features") -> Path:
    """Where the cache keeps what is made with a detector config's backbone."""
    if detector.data_preprocessor.get("batch_augments"):
        raise UserError("FeatureStage cannot cache model.data_preprocessor.batch_augments. Remove one of the two.")
    settings = dict(
        backbone=with_file_digests(detector.backbone),
        preprocessor=detector.data_preprocessor,
        precision=fast_dtype(current_device()),
        revision=_REVISION,
    )
    return cache_folder(kind, settings)
