"""Test-time augmentation for detectors that score proposals."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseTTAModel

from mmwsod.errors import UserError


@MODELS.register_module()
class ProposalTTAModel(BaseTTAModel):
    """Averages each proposal's scores and box over the views, then runs NMS once.

    mmdet's ``DetTTAModel`` pools finished detections instead, which is not what the papers report.
    """

    def test_step(self, data: dict[str, Any]) -> list[DetDataSample]:
        views = []
        for inputs, samples in zip(data["inputs"], data["data_samples"], strict=True):
            batch = self.module.data_preprocessor(dict(inputs=inputs, data_samples=samples))
            views.append(self.module.score_proposals(batch["inputs"], batch["data_samples"]))
        return self.module.add_detections(self.merge_preds(list(zip(*views, strict=True))), batch["data_samples"])

    def merge_preds(self, images: list[Any]) -> list[Any]:
        """For each image, the mean of its views' boxes and of their scores."""
        if any(len({len(boxes) for boxes, _ in views}) > 1 for views in images):
            raise UserError("Every view of tta_pipeline must keep every proposal, so none may crop.")
        return [tuple(torch.stack(parts).mean(0) for parts in zip(*views, strict=True)) for views in images]


@MODELS.register_module()
class CellTTAModel(ProposalTTAModel):
    """For ``CellDetector``: the cells of all views go through one NMS, and vote together.

    A cell may choose another object in another view, so averaging cell by cell gains less.
    """

    def merge_preds(self, images: list[Any]) -> list[Any]:
        return [tuple(torch.cat(parts) for parts in zip(*views, strict=True)) for views in images]
