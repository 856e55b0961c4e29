"""The stage that chooses where the mask model is prompted."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import TASK_UTILS
from torch import Tensor

from mmwsod.datasets.pipelines import find_steps, type_name
from mmwsod.engine.stages.base import STAGES, Run
from mmwsod.engine.stages.class_maps import ClassMapStage
from mmwsod.formats.cache import file_digest
from mmwsod.formats.prompts import write_prompts
from mmwsod.ops.masks import spread_prompts
from mmwsod.proposals.sam import model_folder


@STAGES.register_module()
class PromptStage(ClassMapStage):
    """Points on the class maps of each training image's tags, for ``MaskProposals``.

    An image gets at most ``base`` + ``per_tag`` times its tags points, up to ``limit``, all times the zoom.
    """

    name = "prompts"

    def __init__(self, base: int = 4, per_tag: int = 6, limit: int = 24) -> None:
        self.base = base
        self.per_tag = per_tag
        self.limit = limit

    def applies(self, run: Run) -> bool:
        return bool(_mask_sources(run) and run.cfg.model.roi_head.get("prior"))

    def declare(self, run: Run) -> None:
        super().declare(run)
        model_folder(TASK_UTILS.build(_mask_sources(run)[0]).model_name)  # Fails now, not after the features.

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / "prompts.json"]

    def read(self, run: Run, maps: Tensor) -> np.ndarray:
        count = _mask_sources(run)[0].get("zoom", 1) * min(self.base + self.per_tag * len(maps), self.limit)
        return spread_prompts(maps, max(count, len(maps))).double().round(decimals=4).numpy()

    def write(self, run: Run, results: dict[str, Any]) -> None:
        points: dict[str, list[list[float]]] = {}
        for path, its_points in results.items():
            known = points.setdefault(file_digest(path), [])  # Copies of an image may have other tags.
            known += [point for point in its_points.tolist() if point not in known]
        write_prompts(self.outputs(run)[0], points)

    def configure(self, run: Run) -> None:
        for source in _mask_sources(run):
            source["prompts"] = str(self.outputs(run)[0])


def _mask_sources(run: Run) -> list[Any]:
    steps = (step for dataset in run.datasets() for step in find_steps(dataset.pipeline, "LoadRegionProposals"))
    return [step.source for step in steps if type_name(step.source) == "MaskProposals"]
