"""Test-time augmentation for detectors that score proposals."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseTTAModel

from mmwsod.errors import UserError, refuse_unknown_keys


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

    Args:
        tta_cfg: Changes to the detector's ``test_cfg``, which the stages that mine boxes do not see.
    """

    def __init__(self, module: Any, tta_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(module)
        refuse_unknown_keys("tta_model.tta_cfg", tta_cfg, self.module.bbox_head.test_cfg)
        self.module.bbox_head.test_cfg |= tta_cfg or {}

    def merge_preds(self, images: list[Any]) -> list[Any]:
        return [tuple(torch.cat(parts) for parts in zip(*views, strict=True)) for views in images]
