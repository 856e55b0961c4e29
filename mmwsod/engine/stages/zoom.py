"""The stage that chooses the resolution from the sizes of the images and of their objects."""

import math
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from mmengine import Config
from scipy import ndimage
from torch import Tensor

from mmwsod.datasets.items import boxes_of
from mmwsod.datasets.pipelines import find_steps, inner_datasets, nested_configs, type_name, without
from mmwsod.engine.stages.base import STAGES, NestingStage, Run
from mmwsod.engine.stages.class_maps import ClassMapStage
from mmwsod.engine.stages.select import is_own_selector, selector_recipe
from mmwsod.errors import UserError
from mmwsod.formats.files import read_json, write_json
from mmwsod.formats.labels import PRESENT
from mmwsod.progress import say

_ZOOMABLE = (
    *("LoadView", "TimmBackbone", "MaskProposals", "SelectiveSearch", "ClassMapPrior", "MaskPrior"),
    *("CellDetector", "AffinityNeck"),
)
_SIZES = "object_sizes.json"
_PROBE_CLASSES, _PROBE_IMAGES = 10, 200
_BLOB_OVER_BOX = 3  # A class map's blob is blurred, and often holds several objects.


def set_zoom(cfg: Config, zoom: int) -> None:
    """Set it on every part of the selector and, unless it is a stock one, of the detector."""
    ours = type_name(cfg.model) == "CellDetector" or is_own_selector(cfg)
    for part in nested_configs([value for key, value in cfg.items() if ours or key == "selector"]):
        if type_name(part) in _ZOOMABLE:
            part.pop("zoom", None)  # Left out at 1, so that the cache's keys are those of any other run.
            if zoom != 1:
                part["zoom"] = zoom


@STAGES.register_module()
class ZoomStage(NestingStage):
    """Doubles the resolution, and reads images in tiles, if objects are small and the images have the pixels.

    Object sizes come from class maps that are trained on a sample or, with no selector, from the boxes. The
    choice is written into ``config.py``.

    Args:
        zoom: A whole number here is used as it is.
        min_spare: The median image's sides must be this many times those that the selector reads.
        max_share: And the median object must cover less than this share of its image.
    """

    name = "zoom"

    def __init__(self, zoom: int | None = None, min_spare: float = 1.5, max_share: float = 0.085) -> None:
        if zoom is not None and not (isinstance(zoom, int) and zoom >= 1):
            raise UserError(f"ZoomStage's zoom is {zoom!r}, but must be None or a whole number from 1.")
        self.zoom = zoom
        self.min_spare = min_spare
        self.max_share = max_share

    def inner_recipe(self, run: Run) -> Config | None:
        set_zoom(run.cfg, 1)
        if not run.cfg.get("selector") and not is_own_selector(run.cfg):
            self.zoom = self.zoom or self._zoom_for_boxes(run)
            return None
        cfg = selector_recipe(run, or_itself=True)
        dataset = max(inner_datasets(cfg.train_dataloader.dataset), key=run.count_images)
        items = run.items(dataset)
        if self.zoom is None and not (cfg.model.roi_head.get("prior") and self._has_the_pixels(run, dataset)):
            self.zoom = 1
        if self.zoom is not None:
            return None
        indices = _probe_sample(np.stack([item["tags"] for item in items]))
        if isinstance(dataset.get("indices"), list | tuple):
            indices = [dataset.indices[index] for index in indices]
        cfg.train_dataloader.dataset = {**dataset, "indices": indices}
        for part in (cfg.train_dataloader.dataset, *inner_datasets(cfg.test_dataloader.dataset)):
            part["pipeline"] = without(part["pipeline"], "LoadRegionProposals")
        cfg.stages = [
            dict(type="FeatureStage"),
            dict(type="PriorStage", epochs=1, min_images=16 * len(indices)),
            dict(type="ObjectSizeStage"),
        ]
        return Config(cfg.to_dict(), format_python_code=False)

    def _has_the_pixels(self, run: Run, dataset: Any) -> bool:
        shapes = [shape for view in find_steps(dataset.pipeline, "LoadView") for shape in view.get("shapes", ())]
        pixels = median(item["height"] * item["width"] for item in run.items(dataset))
        return bool(shapes) and pixels >= self.min_spare**2 * math.prod(shapes[0])

    def _zoom_for_boxes(self, run: Run) -> int:
        dataset = max(inner_datasets(run.cfg.train_dataloader.dataset), key=run.count_images)
        images = [boxes_of(item) for item in run.items(dataset) if "instances" in item]
        shares = [share for image in images for share in image.area_shares()]
        small = shares and median(shares) < self.max_share / _BLOB_OVER_BOX
        return 2 if small and self._has_the_pixels(run, dataset) else 1

    def configure(self, run: Run) -> None:
        if (zoom := self.zoom) is None:
            shares = read_json(run.work_dir / self.name / _SIZES)
            zoom = 2 if shares and median(shares) < self.max_share else 1
        for cfg in (run.cfg, run.recipe):
            set_zoom(cfg, zoom)
        say(f"{run.label}: {'whole images' if zoom == 1 else f'{zoom} times the resolution, in tiles'}")


def _probe_sample(tags: np.ndarray) -> list[int]:
    """Images of the commonest classes in equal numbers, and a few of any kind as negatives."""
    order = np.random.default_rng(0).permutation(len(tags))
    present = tags[order] == PRESENT
    groups = [order[present[:, label]] for label in np.argsort(-present.sum(0), kind="stable")[:_PROBE_CLASSES]]
    groups.append(order[~present.any(1)])
    return sorted({int(index) for group in groups for index in group[: _PROBE_IMAGES // len(groups)]})


@STAGES.register_module()
class ObjectSizeStage(ClassMapStage):
    """For ``ZoomStage``: the share of the image in the blob at the peak of each tag's class map."""

    name = "sizes"

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / _SIZES]

    def read(self, run: Run, maps: Tensor) -> list[float]:
        labelled = ((ndimage.label(one > 0.5)[0], one.argmax()) for one in maps.numpy())
        return [float((blobs == blobs.flat[peak]).mean()) for blobs, peak in labelled]

    def write(self, run: Run, results: dict[str, Any]) -> None:
        write_json(self.outputs(run)[0], [share for shares in results.values() for share in shares])
