"""The detector around ``CMILRoIHead``."""

from typing import Any

from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor

from mmwsod.models.samples import to_original


@MODELS.register_module()
class CMIL(BaseDetector):
    """A backbone, an optional neck and a head that scores given proposals. It trains from tags."""

    def __init__(
        self,
        backbone: dict[str, Any],
        roi_head: dict[str, Any],
        neck: dict[str, Any] | None = None,
        test_cfg: dict[str, Any] | None = None,
        data_preprocessor: Any = None,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else None
        self.roi_head = MODELS.build(roi_head, default_args=dict(test_cfg=test_cfg))

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        levels = self.backbone(batch_inputs)
        return levels if self.neck is None else self.neck(levels)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Tensor]:
        return self.roi_head.loss(self.extract_feat(batch_inputs), batch_data_samples)

    def _forward(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> list[tuple[Tensor, Tensor]]:
        return self.roi_head.score_proposals(self.extract_feat(batch_inputs), batch_data_samples)

    def score_proposals(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> list[tuple[Tensor, Tensor]]:
        """For each image, boxes (N, 4) in the original's pixels and their scores (N, C), before NMS."""
        scored = zip(self._forward(batch_inputs, batch_data_samples), batch_data_samples, strict=True)
        return [(to_original(boxes, sample), scores) for (boxes, scores), sample in scored]

    def class_maps(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> list[Tensor] | None:
        """For each image, maps (K, H, W) of its tags' classes, if the head has a prior that makes them."""
        if not hasattr(self.roi_head.prior, "class_maps"):
            return None
        return self.roi_head.class_maps(self.extract_feat(batch_inputs), batch_data_samples)

    def predict(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> list[DetDataSample]:
        return self.add_detections(self.score_proposals(batch_inputs, batch_data_samples), batch_data_samples)

    def add_detections(
        self, scored: list[tuple[Tensor, Tensor]], samples: list[DetDataSample]
    ) -> list[DetDataSample]:
        found = [self.roi_head.detections(*pair, sample) for pair, sample in zip(scored, samples, strict=True)]
        return self.add_pred_to_datasample(samples, found)
